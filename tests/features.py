"""One table of the market's features, for the tests that go through all of them."""

import itertools

from fedmarket.sim import ScenarioError, load_scenario
from fedmarket.sim.engine.lifecycle import check_start
from markets import QUICK, patients

GROUP = {"count": 2, "cost": 0.004, "capacity": 12}
CURVE = {"form": "sqrt", "a_opt": 0.9, "k": 0.2}
MARKET = {
    "rounds": 3,
    "devices": {"a": GROUP, "b": GROUP},
    "mechanism": {"name": "posted_price", "price": 0.006},
}
TRAINED = MARKET | {"training": QUICK | {"communication_rounds": 2, "calibration_federations": 4}}
ON_A_CURVE = MARKET | {"rounds": 4, "curve": CURVE}
_MODE = "devices.a.modes.x."
_STEPS = [
    {"contribution": 9, "reports": {"cost": 1.2}},
    {"newcomer": True, "reports": {"capacity": 0.5}},
]

FEATURES = {
    "share": {"population": 4, "devices.a.share": 0.5},
    "owners": {"devices.a.owners": ["Süd 0", "Süd 1"], "devices.b.owners": ["Süd 2", "Süd 3"]},
    "right labels": {"devices.a.right_labels": 0.6},
    "no fallback": {"devices.a.falls_back": False},
    "own tests": {"devices.a.tests_on": "own"},
    "speed": {"devices.a.speed": [5, 50]},
    "latency": {"devices.a.latency": 0.5},
    "availability": {"devices.a.availability": 0.7},
    "grim trigger": {"devices.a.strategy": {"name": "grim_trigger", "contribution": 8}},
    "clipping": {_MODE + "rho": 2, _MODE + "clip": 0.5},
    "privacy cost": {_MODE + "rho": 2, "devices.a.privacy_cost": 0.001},
    "steps by mode": {_MODE + "local_steps": 2},
    "chance by mode": {_MODE + "chance": 0.5},
    "timing by mode": {_MODE + "speed": 30, _MODE + "latency": 0.1},
    "careless mode": {_MODE + "care": 0.5, _MODE + "cost_factor": 0.2},
    "forging mode": {_MODE + "forgery": "delta", _MODE + "fixed_cost": 0.01},
    "worth by mode": {_MODE + "worth": 0.5, "curve": CURVE},
    "second mode": {"devices.a.modes.plain.cost_factor": 1.1},
    "deadline": {"server.deadline": 3},
    "cohort": {"server.cohort": 3},
    "time cost": {"server.time_cost": 0.01},
    "unbiased weights": {"server.unbiased_weights": True},
    "pot": {"mechanism": {"name": "shared_pot", "pot": 0.3}},
    "pot by privacy": {"mechanism": {"name": "shared_pot", "pot": 0.3, "by": "rho"}}
    | {_MODE + "rho": 2, "devices.b.modes.x.rho": 1},
    "pay by value": {"mechanism": {"name": "pay_by_value", "pot": 0.3}},
    "reputation": {
        "mechanism": {"name": "reputation_auction", "budget": 0.3, "start": 0.8, "recency": 1}
    },
    "stackelberg": {
        "mechanism": {"name": "auction", "budget": 0.1},
        "stackelberg": {"parameter": "budget", "low": 0.1, "high": 0.3},
    },
    "contract": {
        "mechanism": {"name": "contract", "returns": 0.5},
        **{f"devices.{name}.payoff": "none" for name in "ab"},
    },
    "deliver": {"mechanism": {"name": "realfm", "deliver": True}},
    "shapley": {
        "valuation": {"name": "shapley", "worth": "accuracy", "tolerance": 0, "permutations": 16}
    },
    "leave one out": {"valuation": {"name": "leave_one_out", "averaged": True}},
    "spot check": {"detector": {"name": "spot_check", "chance": 0.5, "fine": 0.1}},
    "novelty": {"detector": {"name": "novelty", "foreseen": True}},
    "scale": {"training.scale": "features"},
    "loss": {"training.loss": "torch.nn.functional:multi_margin_loss"},
    "metric": {"training.metric": "balanced_accuracy"},
    "auc": {"training.metric": "auc"},
    "macro f1": {"training.metric": "macro_f1"},
    "regression": {"training.task": "regression", "training.dataset": "diabetes"}
    | {"training.metric": "r2", "training.loss": "squared_error", "training.learning_rate": 0.02},
    "next token": {"training.task": "next_token", "training.metric": "likelihood"}
    | {"training.loss": "cross_entropy", "training.scale": "auto"}
    | {"training.dataset": "users_models:counting", "training.model": "users_models:Bigrams"},
    "continues": {"training.continues": True, "training.plateau_rounds": 4},
    "by class": {"training.beliefs": "by_class", "training.calibration_federations": 4},
    "variables": {"devices.b.strategy": "grim_trigger", "log.variables": ["triggered"]},
    "faker": {"devices.b.strategy": ["faker", "best_response"]},
    "imitation": {"devices.b.strategy": ["bandit", "logit"], "imitation": {"rate": 1}},
    "principal": {"devices.a.principal": "ring"},
    "split": {"devices.b.names": [2, 1]},
    "copies": {"devices.a.names": [1, 2], "devices.a.copies": True},
    "planner": {"device.2.strategy": {"name": "planner", "horizon": 1}},
    "script": {"device.0.strategy": {"name": "script", "actions": _STEPS, "repeat": True}},
    "banzhaf": {"valuation": {"name": "banzhaf"}},
    "duplicates": {"detector": {"name": "duplicates"}},
    "median": {"training.algorithm": "median"},
    "sparse rewards": {"training.algorithm": "sparse_rewards"},
    "finetune": {"training.personalise": "finetune"},
    "ditto": {"training.personalise": "ditto"},
    "agreement": {"valuation": {"name": "agreement"}},
    "servers": {"servers.north.payoff_scale": 2, "servers.south.entry": "open"},
    "consent": {"servers.west.entry": "consent", "servers.south.entry": "open"},
    "rivalry": {"devices.a.rivalry": 0.4, "devices.a.sector": "x", "devices.b.sector": ["x", ""]},
    "sabotage": {_MODE + "sabotage": 0.05},
    "turnover": {"turnover.rate": 0.3},
}


def table_of_owners(folder):
    """The data set that the feature "owners" needs."""
    patients((30, 30, 30, 30)).to_csv(folder / "p.csv", index=False)
    return {"file": folder / "p.csv", "label": "outcome", "owner": "hospital", "ignore": ["id"]}


def owned(changes, table):
    """Data with owners for the task that some changes set."""
    by_task = {
        "regression": table | {"label": "age"},
        "next_token": "users_models:counting_by_owner",
    }
    return by_task.get(changes.get("training.task"), table)


def changes_for(names):
    """The keys that these features set, or None if two set one key differently."""
    changes = {}
    for key, value in (each for name in names for each in FEATURES[name].items()):
        if changes.setdefault(key, value) != value:
            return None
    return changes


def scenario_with(names, table=None, base=TRAINED):
    """Raises `ScenarioError` if the market refuses these features together."""
    changes = changes_for(names)
    if "owners" in names:
        changes["training.dataset"] = owned(changes, table)
    check_start(scenario := load_scenario(base, changes))
    return scenario


def refusal(names, table=None, base=TRAINED):
    """The message with which these features are refused together, or None."""
    try:
        scenario_with(names, table, base)
    except ScenarioError as error:
        return str(error).removeprefix("scenario: ")
    return None


def pairs(names=FEATURES):
    """Those that a scenario can state: their features set no key differently."""
    return [pair for pair in itertools.combinations(names, 2) if changes_for(pair)]


def packs(unmet, fits, random):
    """Lists of features in which each of the `unmet` pairs meets. `fits` says which can."""
    unmet = {frozenset(pair) for pair in unmet}
    names = sorted(set().union(*unmet))
    while unmet:
        pack = list(random.choice(sorted(map(sorted, unmet))))
        for name in random.sample(names, len(names)):
            is_needed = {frozenset((name, each)) for each in pack} & unmet
            if name not in pack and is_needed and fits([*pack, name]):
                pack.append(name)
        unmet -= set(map(frozenset, itertools.combinations(pack, 2)))
        yield sorted(pack, key=list(FEATURES).index)
