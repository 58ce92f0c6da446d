"""Loading a table of a million rows and 30 columns, against pandas with scikit-learn's encoders.

python benchmarks/tables.py [ROWS]

Each loader runs in a process of its own, whose peak memory includes the libraries. The peak is read
from /proc, so this needs Linux.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd


def write_tables(folder: Path, rows: int) -> list[Path]:
    """Numbers with all their digits, the same as Parquet, and a European file with categories."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 28))).add_prefix("x")
    table["outcome"] = np.where(table["x0"] > 0, "ill", "well")
    table["hospital"] = random.choice([f"Zürich {n}" for n in range(50)], rows)
    files = [folder / name for name in ("numbers.csv", "numbers.parquet", "mixed.csv")]
    table.to_csv(files[0], index=False)
    table.to_parquet(files[1])
    for column in table.columns[1:11]:
        table[column] = random.choice(list("abcde"), rows)
    table.loc[::7, "x20"] = np.nan
    table.round(3).to_csv(files[2], index=False, sep=";", decimal=",")
    return files


def with_fedmarket(file: Path) -> None:
    """Everything up to a market that is ready for round 1."""
    from fedmarket.sim import Market

    Market(
        {
            "mechanism": "equal_share",
            "curve": {"form": "sqrt", "a_opt": 0.9, "k": 1},
            "devices": {"all": {"owners": "all", "cost": 0.001}},
            "training": {"dataset": {"file": file, "label": "outcome", "owner": "hospital"}},
        }
    )


def without_arrow(file: Path) -> None:
    """As a CSV file is read whose rows differ in length."""
    from fedmarket.sim.scenario.tables.delimited import Delimited

    Delimited.regular_columns = lambda *arguments: None
    with_fedmarket(file)


def with_pandas(file: Path) -> None:
    """The usual script, which is told the file's separator and decimal mark."""
    import torch
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    marks = {"sep": ";", "decimal": ","} if file.stem == "mixed" else {}
    table = pd.read_parquet(file) if file.suffix == ".parquet" else pd.read_csv(file, **marks)
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(sparse_output=False),
    )
    torch.tensor(encoder.fit_transform(table.drop(columns=["outcome", "hospital"]))).float()


def measure(loader: str, file: Path) -> tuple[float, float]:
    """Seconds, and peak gigabytes."""
    start = time.perf_counter()
    said = subprocess.check_output([sys.executable, __file__, loader, file])
    return time.perf_counter() - start, int(said) * 1024 / 1e9


def main(rows: int) -> None:
    """Print a line for each file."""
    with tempfile.TemporaryDirectory() as folder:
        for file in write_tables(Path(folder), rows):
            ours, usual = measure("with_fedmarket", file), measure("with_pandas", file)
            print(
                f"{file.name:16}{file.stat().st_size / 1e6:5.0f} MB: {ours[0]:.1f} s and "
                f"{ours[1]:.2f} GB, which is {ours[0] / usual[0]:.2f}× the script's time and "
                f"{ours[1] / usual[1]:.2f}× its memory"
            )
            if file.suffix == ".csv":
                print(f"  {measure('without_arrow', file)[0] / ours[0]:.2f}× as long without Arrow")


if __name__ == "__main__" and len(sys.argv) == 3:
    globals()[sys.argv[1]](Path(sys.argv[2]))
    print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
elif __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
