"""The results: open a run, and ask questions of it."""

from .folder import FolderError
from .runs import Run, load_run
from .sweeps import Sweep, load_sweep

__all__ = ["FolderError", "Run", "Sweep", "load_run", "load_sweep"]
