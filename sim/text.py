"""Turning a user's file into text."""

from charset_normalizer import from_bytes


def decode(content: bytes) -> str:
    """Text from UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark."""
    return str(
        from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best() or ""
    )
