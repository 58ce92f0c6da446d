"""Results that the runs of one sweep, search or tournament work out only once between them."""

import hashlib
import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock

from ...analysis.store.files import write_whole

Result = TypeVar("Result")

MOST_BYTES, _LEAST_FILE = 2**27, 2**12
_written: Counter[Path | None] = Counter()


@dataclass(frozen=True)
class SharedResults:
    """A folder that only this call's own processes use, and that ends with the call."""

    folder: Path | None
    """None where nothing is shared."""
    setting: str
    """Tells apart all that results depend on, besides their questions."""

    def key(self, question: Any) -> str:
        """A digest of some arrays, numbers and text. Unequal questions have unequal ones."""
        digest = hashlib.blake2b(digest_size=16)
        for part in _parts([self.setting, question]):
            digest.update(part)
        return digest.hexdigest()

    def answer(self, question: Any, work: Callable[[], Result]) -> Result:
        """What `work` gives, unless a run has answered the same question already."""
        if self.folder is None:
            return work()
        self.folder.mkdir(parents=True, exist_ok=True)
        file = self.folder / self.key(question)
        if not file.exists():
            with FileLock(file.with_suffix(".lock")).acquire(poll_interval=0.005):
                if not file.exists():
                    write_whole(file, pickle.dumps(work()))
        return pickle.loads(file.read_bytes())

    def while_room(self, question: Any, work: Callable[[], Result]) -> Result:
        """`answer` for results that come without end. A process keeps only its first ones."""

        def counted() -> Result:
            result = work()
            _written[self.folder] += max(len(pickle.dumps(result)), _LEAST_FILE)
            return result

        return self.answer(question, counted) if _written[self.folder] < MOST_BYTES else work()


def _parts(value: Any) -> Iterator[bytes]:
    """Bytes that spell out a value. Anything but the plain kinds is an error, and not a guess."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield from (f"{value.dtype.str}{value.shape}".encode(), value.tobytes())
    elif value is None or isinstance(value, str | Real):
        yield f"{value!r};".encode()
    else:
        members = list(value.items() if isinstance(value, Mapping) else value)
        yield f"[{len(members)}".encode()
        for each in members:
            yield from _parts(each)
