"""Which devices hold alike data, where there are too many to measure each."""

import numpy as np

from ...agents.base import Booleans, Floats, Integers


def likeness(label_counts: Integers, traits: Floats) -> Floats:
    """[devices, features]. Devices that lie near each other learn much the same alone.

    How uneven a mix of classes is counts for more than which classes it favours. `traits` are
    further features, on scales at which 1 is a large difference.
    """
    size = np.maximum(label_counts.sum(axis=1, keepdims=True), 1)
    mix = np.sqrt(label_counts / size)
    return np.hstack([np.sort(mix, axis=1), 0.3 * mix, 0.25 * np.log(size), traits])


def stand_ins(features: Floats, is_measured: Booleans, room: int) -> Integers:
    """For each device, the row of the nearest that is measured, which may be its own.

    Up to `room` more are chosen to be measured: each time, the one that is least like the others.
    """
    nearest, distance = np.zeros(len(features), dtype=np.int64), np.full(len(features), np.inf)

    def add(row: int) -> None:
        to_row = np.square(features - features[row]).sum(axis=1)
        to_row[row] = -1
        nearest[to_row < distance] = row
        np.minimum(distance, to_row, out=distance)

    for row in np.flatnonzero(is_measured).tolist():
        add(row)
    for _ in range(min(room, int((~is_measured).sum()))):
        add(int(distance.argmax()))
    return nearest
