"""Checksums: how every folder of results tells a damaged file from a sound one.

A small file carries its own **seal**: the SHA-256 of its bytes, with zeros in the seal's place. So
no crash can part a file from its checksum. Only runs hold results that cannot be worked out again.
A resume repairs each run by playing it, and then writes anew all that sums runs up.
"""

import hashlib
import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .files import DamageError, write_whole

_MARK = b"fedmarket-sha256:"
BLANK_SEAL = f"{_MARK.decode()}{'0' * 64}"
"""Put this into a file, after any of a user's text, and `write_sealed` fills it in."""


def digest(content: bytes) -> str:
    """The checksum of some bytes."""
    return hashlib.sha256(content).hexdigest()


def digests_of(files: dict[str, bytes]) -> dict[str, str]:
    """The checksums of some input files, by name."""
    return {name: digest(content) for name, content in files.items()}


def checksum(file: Path) -> int:
    """The CRC-32 of a file of any size."""
    found = 0
    with file.open("rb") as source:
        while block := source.read(2**20):
            found = zlib.crc32(block, found)
    return found


def digest_of_files(home: Path, files: Iterable[Path]) -> str:
    """A digest that changes when one of these files is lost, added or changed."""
    listed = sorted((file.relative_to(home).as_posix(), checksum(file)) for file in files)
    return digest(json.dumps(listed).encode())


def write_sealed(file: Path, content: bytes) -> None:
    """Write content that holds `BLANK_SEAL`."""
    before, _, after = content.rpartition(BLANK_SEAL.encode())
    write_whole(file, before + _MARK + _seal(content) + after)


def read_sealed(file: Path, required: bool = True) -> bytes:
    """A file's bytes, or `DamageError`. Formats 1 and 2 had no seals, so none is `required`."""
    try:
        content = file.read_bytes()
    except FileNotFoundError:
        raise DamageError(f"{file} is missing") from None
    before, mark, rest = content.rpartition(_MARK)
    is_sound = _seal(before + BLANK_SEAL.encode() + rest[64:]) == rest[:64]
    if not is_sound and (mark or required):
        raise DamageError(f"{file} is damaged, or was edited: it fails its checksum")
    return content


def write_json(file: Path, entries: dict[str, Any]) -> None:
    """Write a JSON file, with its checksum under the key `seal`."""
    unsealed = {key: each for key, each in entries.items() if key != "seal"}
    write_sealed(file, f"{json.dumps(unsealed | {'seal': BLANK_SEAL}, indent=2)}\n".encode())


def read_json(file: Path, required: bool = True) -> dict[str, Any]:
    """Undo `write_json`."""
    entries = json.loads(read_sealed(file, required))
    entries.pop("seal", None)
    return entries


def _seal(content: bytes) -> bytes:
    """Git may change the line endings of a folder that it keeps."""
    return digest(content.replace(b"\r\n", b"\n")).encode()
