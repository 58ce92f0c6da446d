"""The CUDA tests, then the benchmark, on a GPU. Needs torch, torchvision, scikit-learn and pytest.

python benchmarks/gpu.py
"""

import os
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest
import torch

ROOT = Path(__file__).resolve().parents[1]

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("torch finds no GPU.")
    # The checkout stands in for the package, which GPU machines often cannot install.
    package = sys.modules["fedmarket"] = ModuleType("fedmarket")
    package.__path__ = [str(ROOT)]
    sys.path.insert(0, str(ROOT / "tests"))
    tests = str(ROOT / "tests/federated/test_hardware.py")
    alone = ["--noconftest", "-c", os.devnull, "-p", "no:cacheprovider", "--import-mode=importlib"]
    failed = pytest.main(["-q", "--rootdir", str(ROOT), *alone, tests])
    benchmark = [sys.executable, str(ROOT / "benchmarks/fedavg.py"), "--hardware", "cuda"]
    sys.exit(subprocess.call(benchmark) or failed)
