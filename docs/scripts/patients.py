"""Writes the invented patients of the worked study, as docs/study/patients.csv.

Each hospital has its own size and its own sort of patient, so no one of them sees every diagnosis.
"""

from pathlib import Path

import numpy as np
import pandas as pd

DIAGNOSES = ["asthma", "copd", "embolism", "heart failure", "influenza", "pneumonia"]
MEASURES = {
    "age": (58, 11, [-2, 1, 0, 1.6, -1, 0]),
    "temperature": (37.4, 0.45, [-1, -0.5, 0, -1, 2.5, 2]),
    "pulse": (92, 9, [0, -0.5, 2.5, 0.5, -1, 0.5]),
    "oxygen": (92, 1.8, [1, -2, -1, 0, 2, -1]),
    "peak flow": (380, 45, [-2.5, -2, 1, 0.5, 1, 0]),
    "crp": (60, 14, [-1, 0, 0, -1, 0, 2.5]),
    "bnp": (400, 90, [-1, 0, 1, 3, -1, -0.5]),
}
"""A mean, a standard deviation, and how many of those each diagnosis lies from the mean."""
SMOKING = [0.2, 0.9, 0.35, 0.4, 0.25, 0.35]

random = np.random.default_rng(0)
hospitals = []
for number in range(1, 41):
    size = random.integers(30, 90)
    diagnosis = random.choice(6, size, p=random.dirichlet(np.full(6, 0.5)))
    rows = {"hospital": f"Hospital {number:02}"}
    for name, (mean, sd, shifts) in MEASURES.items():
        values = mean + sd * random.normal(np.array(shifts)[diagnosis])
        rows[name] = np.clip(values, 0, 100 if name in ("oxygen", "age") else None)
    rows["smoker"] = np.where(random.random(size) < np.array(SMOKING)[diagnosis], "yes", "no")
    rows["diagnosis"] = np.array(DIAGNOSES)[diagnosis]
    hospitals.append(pd.DataFrame(rows))

patients = pd.concat(hospitals, ignore_index=True)
patients.loc[random.random(len(patients)) < 0.1, "bnp"] = np.nan
whole = [name for name in MEASURES if name != "temperature"]
patients = patients.round({"temperature": 1} | dict.fromkeys(whole, 0))
patients = patients.astype(dict.fromkeys(whole, "Int64")).rename_axis("id")
patients.to_csv(Path(__file__).parents[1] / "study/patients.csv", lineterminator="\n")
