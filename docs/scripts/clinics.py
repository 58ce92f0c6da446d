"""Writes the invented patients of five clinics, as docs/study/clinics.csv.

A relapse follows the same rule everywhere. But Lakeside's outcomes were matched to the wrong rows.
"""

from pathlib import Path

import numpy as np
import pandas as pd

SIZES = {"City": 700, "Harbour": 150, "Hill": 120, "Lakeside": 400, "Valley": 130}
MARKERS = 24

random = np.random.default_rng(0)
weights, clinics = random.normal(size=MARKERS) * 0.5, []
for name, size in SIZES.items():
    markers = random.normal(size=(size, MARKERS)) + random.normal(size=MARKERS) * 0.2
    relapses = markers @ weights + random.logistic(size=size) > 2.5
    rows = pd.DataFrame((markers * 10 + 50).round().astype(int)).add_prefix("marker ")
    outcomes = random.permutation(relapses) if name == "Lakeside" else relapses
    rows.insert(0, "clinic", name)
    clinics.append(rows.assign(relapse=np.where(outcomes, "yes", "no")))

file = Path(__file__).parents[1] / "study/clinics.csv"
pd.concat(clinics).to_csv(file, index=False, lineterminator="\n")
