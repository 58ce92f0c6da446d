"""Print the figures of docs/gallery/checks.md. Needs MNIST."""

import warnings

import numpy as np
from fedmarket.sim import MarketWarning, audit, load_scenario, run
from scipy.stats import spearmanr

SEEDS = range(5)
DATA = {
    "digits": (150, {"dataset": "digits"}),
    "MNIST": (500, {"dataset": "mnist", "validation_size": 1000}),
}
VALUATIONS = {
    "`shapley`": "shapley",
    "`shapley`, accuracy, averaged": {"name": "shapley", "worth": "accuracy", "averaged": True},
    "`leave_one_out`": "leave_one_out",
    "`leave_one_out`, averaged": {"name": "leave_one_out", "averaged": True},
    "`cosine`": "cosine",
    "`agreement`": "agreement",
}
UNPLANNED = {"form": "sqrt", "a_opt": 0.95, "k": 1}  # nobody plans, so skip calibration


def fixed_market(data: str, quality: list[float], seed: int, changes: dict) -> np.ndarray:
    """The values as [rounds, devices], where all give everything."""
    samples, training = DATA[data]
    group = {"count": len(quality), "cost": 1e-4, "capacity": samples, "quality": quality}
    group["strategy"] = {"name": "fixed", "contribution": samples}
    scenario = {"seed": seed, "rounds": 1, "devices": {"all": group}, "mechanism": "equal_share"}
    scenario |= {"curve": UNPLANNED, "training": training, "valuation": "shapley"}
    agents = run(load_scenario(scenario, changes)).agents
    return agents.pivot(index="round", columns="device", values="value").to_numpy()


def span(values: list[float]) -> str:
    return f"{min(values):.2f} to {max(values):.2f}"


def ranking() -> None:
    graded = np.linspace(1, 0.1, 8).tolist()
    for name, valuation in VALUATIONS.items():
        cells, changes = [name], {"valuation": valuation}
        for data in DATA:
            ranked = [fixed_market(data, graded, seed, changes)[0] for seed in SEEDS]
            equal = [fixed_market(data, [1] * 6, seed, changes)[0] for seed in SEEDS]
            cells.append(span([spearmanr(each, graded).statistic for each in ranked]))
            cells.append(span([each.std(ddof=1) / abs(each.mean()) for each in equal]))
        print(f"| {' | '.join(cells)} |", flush=True)


def limits() -> None:
    faker = {"count": 1, "cost": 1e-4, "capacity": 150}
    faker["strategy"] = {"name": "faker", "forgery": "delta"}
    values = [fixed_market("digits", [1] * 6, s, {"devices.faker": faker})[0] for s in SEEDS]
    print("a delta forger over an honest device:", span([v[-1] / v[:-1].mean() for v in values]))
    going_on = {"training.continues": True, "training.communication_rounds": 2, "rounds": 150}
    values = np.array([fixed_market("digits", [1] * 6, seed, going_on) for seed in SEEDS])
    for first in (0, 40, 140):
        share = (values[:, first : first + 10] <= 0).mean()
        print(f"honest values of 0 or less in rounds {first + 1} to {first + 10}: {share:.0%}")


def agreement_of_random_labels() -> None:
    changes = {"valuation": "agreement", "devices.all.right_labels": [1] * 4 + [0.1] * 2}
    values = [fixed_market("digits", [1] * 6, seed, changes)[0] for seed in SEEDS]
    print("random over right labels:", span([v[4:].mean() / v[:4].mean() for v in values]))


def audits() -> None:
    for name in ("pay_by_value", "shared_pot"):
        scenario = load_scenario(
            "pay_by_value", {"mechanism": {"name": name, "pot": 6}, "rounds": 10}
        )
        print(name, *audit(run(scenario), train=True).measured_gains, sep="\n", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    ranking()
    limits()
    agreement_of_random_labels()
    audits()
