"""A reproduction's folder: figures, the numbers behind them, and the table of claims."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ...analysis.store.files import FolderError, write_whole
from ...analysis.store.folder import Folder


@dataclass(frozen=True)
class Claim:
    """One of a paper's claims, beside what we find."""

    claim: str
    paper: str
    ours: str
    settings: str
    verdict: str


def verdict(holds: object, otherwise: str = "does not hold") -> str:
    """The word for a claim that was tested."""
    return "holds" if holds else otherwise


class Output:
    """Where a reproduction writes."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def table(self, name: str, frame: pd.DataFrame) -> None:
        """Save NAME.csv. Text that a spreadsheet would take for a formula gets an apostrophe."""
        safe = frame.rename(columns=_as_text).map(_as_text)
        write_whole(
            self.path / f"{name}.csv", safe.to_csv(index=False, lineterminator="\n").encode()
        )

    def figure(self, name: str, figure: Figure, numbers: pd.DataFrame) -> None:
        """Save a figure as PNG and PDF, with its numbers."""
        figure.savefig(self.path / f"{name}.png", dpi=130)
        figure.savefig(self.path / f"{name}.pdf")
        self.table(name, numbers)

    def claims(self, claims: list[Claim]) -> str:
        """Save the claims as CSV and Markdown. Returns them as text for the terminal."""
        frame = pd.DataFrame([asdict(claim) for claim in claims])
        self.table("claims", frame)
        rows = [list(frame.columns), ["---"] * frame.shape[1], *frame.to_numpy().tolist()]
        escaped = str.maketrans({each: f"\\{each}" for each in "|<[\\`*"})
        lines = (f"| {' | '.join(cell.translate(escaped) for cell in row)} |\n" for row in rows)
        write_whole(self.path / "claims.md", "".join(lines).encode())
        return "\n".join(
            f"{each.claim}: {each.verdict}.\n  Paper: {each.paper}. Ours: {each.ours}."
            for each in claims
        )


@contextmanager
def output_folder(path: Path, settings: dict[str, Any], effort: dict[str, int]) -> Iterator[Output]:
    """A new folder, or one in which the same work was begun.

    `effort` may grow from one call to the next, as more epochs or seeds add to what is there.
    """
    folder = Folder(path)
    if not folder.holds_run():
        folder.require_vacant()
    with folder.locked():
        if folder.holds_run():
            before = folder.manifest()
            more = any(effort[key] > before.get("effort", {}).get(key, 0) for key in effort)
            less = any(effort[key] < before.get("effort", {}).get(key, 0) for key in effort)
            if before.get("settings") != settings or (
                before["status"] == "finished" and (less or not more)
            ):
                raise FolderError(
                    f"{path} already holds results, which are never overwritten; "
                    "choose another folder"
                )
        entries = {"kind": "reproduction", "settings": settings, "effort": effort}
        folder.write_manifest(entries | {"status": "running"})
        yield Output(path)
        folder.write_manifest(entries | {"status": "finished"})


def _as_text(cell: Any) -> Any:
    dangerous = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if dangerous else cell
