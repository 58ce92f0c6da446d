"""The results: open a run, and ask questions of it."""

from .folder import FolderError
from .runs import Run, load_run

__all__ = ["FolderError", "Run", "load_run"]
