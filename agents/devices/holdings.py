"""What is known of the data that devices hold, and of the tests by which they judge a model."""

from dataclasses import dataclass

from ..base import Arrays, Floats


@dataclass(frozen=True, kw_only=True)
class Holdings(Arrays):
    """Every array has one entry per device, along its first axis."""

    label_mix: Floats
    """p, as [devices, classes]: the part of its samples that truly is of each class."""
    kept_labels: Floats
    """q: the chance that a label is true, and not drawn at random from all the classes.

    It is below 0 where labels are wrong more often than random ones would be.
    """
    test_mix: Floats
    """How much each class counts in the accuracy that it cares for, as [devices, classes]."""
    test_ease: Floats
    """The odds that a model is right on its own test rows, over those for others of that mix."""
    test_ceiling: Floats
    """The highest accuracy that its test can vouch for."""
