"""`fedmarket consortium`, with real training."""

import copy
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import users_models as users
from consortia import COLUMNS, QUICK, enumerated_shapley, least_core_program, table
from fedmarket.analysis import load_consortium, plot_owners
from fedmarket.analysis.metrics.consortia import answers, metric_in_words
from fedmarket.analysis.report.consortium import consortium_findings
from fedmarket.sim import MarketWarning, ScenarioError, consortium, load_scenario, run
from fedmarket.sim.consortia.question import Effort, Question
from fedmarket.sim.consortia.training import CoalitionTrainer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.preprocessing import StandardScaler

SIZES = {"Ash": 600, "Birch": 120, "Cedar": 100, "Dogwood": 300}


def asked(rows, out=None, overrides=None, **more):
    keys = (COLUMNS if isinstance(rows, pd.DataFrame) else {}) | {"seeds": 4} | more
    return consortium(rows, out, overrides=QUICK | (overrides or {}), **keys)


def short_answers(found):
    return [answer for _, answer, _ in answers(found)]


@cache
def with_a_scrambler():
    rows = table(SIZES, columns=50, signs={"Dogwood": 0})
    return asked(rows, seeds=12, worth={"ash": 3, "*": 2})


def test_an_owner_with_scrambled_labels_gets_the_least_and_is_left_out():
    found = with_a_scrambler()
    owners = found.owners.set_index("name")
    assert owners["value"].idxmin() == "Dogwood"
    assert owners["left_out"].tolist() == owners["looks_random"].tolist() == [0, 0, 0, 1]
    assert (owners["federation"].tolist(), owners.loc["Dogwood", "payment"]) == ([1, 1, 1, 2], 0)
    assert owners.loc["Ash", "payment"] > 0
    assert "not counting that of Dogwood" in answers(found)[0][2]
    assert "advice is one federation of all but Dogwood" in answers(found)[4][2]
    assert "not shown to predict those of Dogwood" in answers(found)[4][2]


def test_values_and_payments_follow_from_the_scores():
    found = with_a_scrambler()
    owners = found.owners.set_index("name")
    scores = found.scores.groupby(["code", "name"], observed=True)["score"].mean()

    def score(name, members):
        return scores["".join("01"[each in members] for each in SIZES), name]

    def worth(members):
        gains = {it: score(it, members) - score(it, {it}) for it in members - {"Dogwood"}}
        return sum(owners["worth"][name] * gain for name, gain in gains.items())

    assert owners["worth"].tolist() == [3, 2, 2, 2]
    assert owners["alone"].tolist() == pytest.approx([score(it, {it}) for it in SIZES])
    assert owners["together"].tolist() == pytest.approx([score(it, SIZES) for it in SIZES])
    assert owners["value"].to_numpy() == pytest.approx(enumerated_shapley(worth, list(SIZES)))
    main = frozenset(SIZES) - {"Dogwood"}
    lost = worth(main) - owners["benefit"]["Ash"] - worth(main - {"Ash"})
    assert owners["effect"]["Ash"] == pytest.approx(lost)
    assert owners["effect"]["Dogwood"] == pytest.approx(worth(frozenset(SIZES)) - worth(main))

    members = owners[~owners["left_out"]]
    groups = np.array([[at >> bit & 1 for bit in range(3)] for at in range(8)], dtype=bool)
    worths = np.array([worth(frozenset(members.index[each])) for each in groups])
    least, furthest_along = least_core_program(groups, worths)
    gained = members["worth"] * (members["in_federation"] - members["alone"])
    shares = (gained + members["payment"]).to_numpy()
    toward = enumerated_shapley(worth, list(members.index)) - shares
    assert members["payment"].sum() == pytest.approx(0, abs=1e-8)
    assert shares.min() >= 0
    assert (worths - groups @ shares).max() == pytest.approx(least, abs=1e-7)
    assert furthest_along(toward) == pytest.approx(toward @ shares, abs=1e-7)


def test_two_copies_get_the_same_and_teach_each_other_nothing():
    rows = table({"a": 80, "b": 60, "c": 40})
    twin = rows[rows["owner"] == "b"].assign(owner="z").sample(frac=1, random_state=0)
    with pytest.warns(MarketWarning, match="most rows of 'b', 'z' are another owner's too"):
        found = asked(pd.concat([rows, twin]))
    owners = found.owners.set_index("name")[["alone", "together", "effect", "value"]]
    assert owners.loc["b"].tolist() == pytest.approx(owners.loc["z"].tolist(), abs=1e-12)
    assert owners["value"].abs().min() > 0
    assert found.coalitions.set_index("members").loc["b + z", "worth"] == 0


def test_owners_with_opposite_labels_form_two_federations():
    signs = {"c": -1, "d": -1}
    found = asked(table(dict.fromkeys("abcd", 60), columns=16, signs=signs, noise=0.1), seeds=10)
    assert found.owners["federation"].tolist() == [1, 1, 2, 2]
    assert found.owners.groupby("federation")["payment"].sum().tolist() == pytest.approx([0, 0])
    assert "2 federations (a and b; c and d)" in answers(found)[4][2]
    assert "lose" in short_answers(found)[1]
    assert answers(found)[2][0] == "Who helps or harms a federation of a and b?"


def test_where_nothing_can_be_learnt_no_answer_is_given():
    with pytest.warns(MarketWarning, match="better than chance"):
        found = asked(table(dict.fromkeys("abc", 60), signs=dict.fromkeys("abc", 0)), seeds=10)
    assert short_answers(found)[:5] == ["cannot tell"] * 5


def test_a_score_that_never_varies_is_not_sure_for_that():
    rows = table({"a": 30, "b": 30}, columns=1, noise=0)
    owners = (found := asked(rows.assign(x0=rows["x0"] + 10 * rows["y"]))).owners
    assert owners[["alone", "gain"]].to_numpy().tolist() == [[1, 0], [1, 0]]
    assert owners["gain_high"].tolist() == pytest.approx([0.1, 0.1])
    assert found.coalitions["worth_high"].tolist() == pytest.approx([0, 0, 0.1])
    assert "within ±0.100" in answers(found)[1][2]


def test_owners_go_by_name_and_the_order_of_rows_and_columns_changes_nothing():
    rows = table({"a": 50, "b": 40, "c": 30})
    renamed = rows.sample(frac=1, random_state=1).replace({"a": "Ward 2", "b": "ward 10", "c": "x"})
    first, second = (asked(each).owners for each in (rows, renamed))
    assert second["name"].tolist() == ["Ward 2", "ward 10", "x"]
    assert first["alone"].tolist() != first["together"].tolist()
    pd.testing.assert_frame_equal(
        asked(rows.sample(frac=1, random_state=2).iloc[:, ::-1]).owners, first, check_exact=True
    )


def trainer_for(rows, **keys):
    return Question({"file": rows} | COLUMNS, QUICK | keys, 1, Effort(4, 255), True).first


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_coalition_trains_as_a_plain_loop_does_on_its_own_rows_alone(task):
    rows = table({"a": 50, "b": 30, "c": 40}, cut=None if task == "regression" else 0)
    rows.loc[rows["owner"] == "c", "x0"] += 100  # which would show in anyone else's scaling
    metric = "r2" if task == "regression" else "auc"
    keys = {"training.task": task, "training.metric": metric, "training.learning_rate": 0.05}
    coalitions = trainer_for(rows, **keys)
    samples, held = coalitions.trainer.samples, coalitions.everyone.samples[:2]
    scaler = StandardScaler().fit(samples.x_train[known := np.concatenate(held)])
    y, shared = samples.predicted[0], copy.deepcopy(coalitions.trainer.learner.network)
    centre, spread = y[known].mean(), y.std()
    for each in shared.parameters():
        torch.nn.init.zeros_(each)

    def loss(network, own):
        outputs = network(torch.tensor(scaler.transform(samples.x_train[own])).float())
        if task == "regression":
            return (outputs[:, 0] - torch.tensor((y[own] - centre) / spread)).square().mean()
        return torch.nn.functional.cross_entropy(outputs, torch.tensor(y[own]))

    for _ in range(12):
        local = [copy.deepcopy(shared) for _ in held]
        for network, own in zip(local, held, strict=True):
            for _ in range(5):
                network.zero_grad()
                loss(network, own).backward()
                torch.optim.SGD(network.parameters(), 0.05).step()
        states = [(each.state_dict(), len(own)) for each, own in zip(local, held, strict=True)]
        shared.load_state_dict(
            {key: sum(it[key] * n for it, n in states) / len(known) for key in states[0][0]}
        )
    outputs = shared(torch.tensor(scaler.transform(samples.x_test)).float()).detach().numpy()
    scored = list(coalitions.scored(range(1, 8)))[0b011 - 1]
    for owner, own in enumerate(coalitions.tested[:2]):
        true = samples.predicted[1][own]
        if task == "regression":
            expected = r2_score(true, outputs[own, 0] * spread + centre)
        else:
            expected = roc_auc_score(true, outputs[own, 1] - outputs[own, 0])
        assert scored.own[owner] == pytest.approx(expected, abs=1e-4)


def test_a_large_owner_gives_nobody_more_steps():
    coalitions = trainer_for(table({"a": 9000, "b": 30}))
    rounds = [coalitions._federation(np.array(each)).rounds for each in ([1], [0, 1])]
    assert rounds == [23, 23]


def by_scikit_learn(x, y, owner, make, score, folds):
    """[alone or together, owners], by its own cross-validation."""
    names, found = sorted(set(owner)), []

    def scored(train, test):
        scaler = StandardScaler().fit(x[train])
        inputs = np.nan_to_num(scaler.transform(x))
        return score(make().fit(inputs[train], y[train]), inputs[test], y[test])

    for train, test in folds:
        tests = [test[owner[test] == name] for name in names]
        alone = [
            scored(train[owner[train] == it], own) for it, own in zip(names, tests, strict=True)
        ]
        found.append([alone, [scored(train, own) for own in tests]])
    return np.mean(found, axis=0)


def assert_within_intervals(owners, expected, most):
    for column, theirs in zip(("alone", "together"), expected, strict=True):
        assert (owners[f"{column}_low"] < theirs).all()
        assert (theirs < owners[f"{column}_high"]).all()
        assert np.median(np.abs(owners[column] - theirs)) < most


def test_regression_agrees_with_scikit_learn():
    rows = table({"a": 300, "b": 100, "c": 60}, columns=10, cut=None)
    found = consortium(rows, task="regression", seeds=10, **COLUMNS)
    x, y, owner = rows.filter(like="x").to_numpy(), rows["y"].to_numpy(), rows["owner"].to_numpy()
    fifths = owner + pd.qcut(y, 5, labels=False).astype(str)  # as our own splits go by
    folds = RepeatedStratifiedKFold(n_repeats=4, random_state=0).split(x, fifths)
    expected = by_scikit_learn(x, y, owner, LinearRegression, lambda it, *on: it.score(*on), folds)
    assert_within_intervals(found.owners, expected, 0.05)
    assert (found.manifest["metric"], found.manifest["model"]) == ("R²", "linear")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_heart_disease_agrees_with_scikit_learn(heart_disease):
    rows = pd.read_csv(heart_disease).drop(columns="id")
    rows = rows.assign(owner=rows.pop("dataset_location"), y=rows.pop("heart_disease_status") > 0)
    found = consortium(rows, **COLUMNS)
    x = pd.get_dummies(rows.drop(columns=["owner", "y"]), dummy_na=True).to_numpy(float)
    y, owner = rows["y"].to_numpy(), rows["owner"].to_numpy()
    folds = RepeatedStratifiedKFold(n_repeats=4, random_state=0).split(x, owner + y.astype(str))

    def auc(model, x, y):
        return roc_auc_score(y, model.decision_function(x))

    expected = by_scikit_learn(x, y, owner, LogisticRegression, auc, folds)
    assert found.manifest["metric"] == "AUC"
    assert_within_intervals(found.owners, expected, 0.03)


@pytest.mark.parametrize(
    ("sizes", "cut", "metric", "why"),
    [
        ({"a": 100, "b": 100}, 0, "accuracy", "no class is rare"),
        ({"a": 200, "b": 200}, 1.5, "auc", "the class 'True' is rare"),
        ({"a": 300, "b": 8, "c": 8}, 1.5, "balanced_accuracy", "is rare"),
    ],
)
def test_the_metric_suits_the_classes(sizes, cut, metric, why):
    question = Question({"file": table(sizes, cut=cut)} | COLUMNS, {}, 1, Effort(4, 255), True)
    assert (question.training["training.metric"], why in question.why_metric) == (metric, True)


def test_an_owner_with_one_class_is_scored_by_a_metric_that_it_has():
    rows = table({"a": 100, "b": 100, "c": 60})
    found = asked(rows := rows[(rows["owner"] != "c") | rows["y"]])
    assert "has 100% of the rows of c" in found.manifest["why_metric"]
    assert (found.manifest["metric"], found.owners["alone"][2]) == ("balanced accuracy", 1)
    with pytest.warns(MarketWarning, match="rows of 'c' are too few or too alike to measure AUC"):
        assert asked(rows, metric="auc").owners["gain"].isna().tolist() == [False, False, True]
    with pytest.raises(ScenarioError, match="no owner's own rows have any AUC"):
        asked(rows.assign(owner=rows["y"]), metric="auc")


def test_an_owner_with_a_handful_of_rows_decides_nothing_and_pays_nothing():
    with pytest.warns(MarketWarning, match="whether such an owner gains is unknown"):
        found = asked(table({"a": 300, "b": 300, "c": 8}, cut=None), task="regression")
    tiny = found.owners.iloc[2]
    assert (tiny["counts"], tiny["benefit"], tiny["payment"] >= 0) == (False, 0, True)
    assert short_answers(found)[0] == "cannot tell"
    assert "c *" in (printed := "\n".join(consortium_findings(found))) and "nan" not in printed


def test_owners_that_must_stay_apart_are_told_so():
    found = asked(table({"a": 200, "b": 200}, signs={"b": -1}), seeds=8)
    said = short_answers(found)
    assert [said[0], *said[4:]] == ["no", "nobody", "nobody", "no"]
    assert (found.owners["effect_high"] < 0).all()


def arrays(rows):
    return {
        name: (own.filter(like="x").to_numpy(), own["y"].to_numpy())
        for name, own in rows.groupby("owner")
    }


def test_a_given_test_set_is_used_and_its_size_shows_in_the_intervals():
    train = arrays(table({"a": 100, "b": 100}))
    test = arrays(table({"a": 1600, "b": 100}, seed=1, signs={"b": -1}))
    owners = asked((train, test), seeds=20).owners.set_index("name")
    assert owners["alone"]["b"] < 0.3 < 0.7 < owners["alone"]["a"]
    error = np.sqrt(owners["alone"] * (1 - owners["alone"]) / [1600, 100])
    assert ((owners["alone_high"] - owners["alone"]) / error).between(1.5, 3).all()


def test_a_test_set_with_no_owners_serves_for_all():
    train, test = arrays(table({"a": 100, "b": 20})), arrays(table({"all": 200}, seed=1))["all"]
    owners = (found := asked((train, test))).owners
    assert "measured on your test set" in metric_in_words(found)
    assert owners["together"].nunique() == 1 < owners["alone"].nunique()


def test_arrays_take_no_columns():
    with pytest.raises(ScenarioError, match="owner: is for a table"):
        asked(arrays(table({"a": 20, "b": 20})), **COLUMNS)


def test_a_language_model_of_your_own():
    passages = {"a": users.counting(60), "b": users.counting(20, seed=1)}
    keys = {"training.communication_rounds": 2, "training.learning_rate": 3}
    found = asked(passages, task="next_token", model=users.Bigrams, overrides=keys)
    assert found.manifest["metric"] == "likelihood"
    assert (found.owners["alone"] > 1 / 13).all()
    assert found.owners["gain"].abs().min() > 0


@pytest.mark.parametrize(
    ("keys", "recovers"),
    [
        ({"training.personalise": {"name": "finetune", "epochs": 30}}, True),
        ({"training.personalise": {"name": "ditto", "pull": 0.01}}, True),
        ({"training.algorithm": "median"}, False),
        ({"training.algorithm": "sparse_rewards"}, None),
    ],
)
def test_an_owner_is_scored_by_the_model_that_it_ends_with(keys, recovers):
    rows = table({"a": 100, "b": 100, "c": 60}, signs={"c": -1})
    plain, own = (list(trainer_for(rows, **it).scored([4, 7])) for it in ({}, keys))
    assert own[0].own[2] == pytest.approx(plain[0].own[2])
    assert np.isfinite(own[1].own).all()
    assert recovers in (None, own[1].own[2] > plain[1].own[2] + 0.3)


def test_beyond_the_budget_values_are_sampled_and_say_so():
    rows = table(dict.fromkeys("abcdef", 40) | {"g": 200}, columns=12)
    exact, sampled = (asked(rows, coalitions=each) for each in (127, 40))
    assert (exact.manifest["orders"], sampled.manifest["orders"]) == (0, 6)
    errors = sampled.owners["value_error"]
    assert (errors > 0).all() and not exact.owners["value_error"].any()
    assert ((sampled.owners["value"] - exact.owners["value"]).abs() < 4 * errors).all()
    assert sampled.owners["value"].sum() == pytest.approx(exact.owners["value"].sum())
    assert "groups were tried" in answers(sampled)[-1][2] or "luck" in answers(sampled)[-1][2]


@pytest.fixture
def file(tmp_path):
    table({"a": 120, "b": 40, "<i>c</i> $x$": 30}).to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


@pytest.fixture
def trained(monkeypatch):
    """The coalitions that get trained."""
    scored, seen = CoalitionTrainer.scored, []
    monkeypatch.setattr(
        CoalitionTrainer, "scored", lambda self, some: seen.extend(some) or scored(self, some)
    )
    return seen


def test_a_stop_and_damage_lose_only_their_own_part(file, tmp_path, trained):
    def stop(done, total):
        if done >= 14:
            raise KeyboardInterrupt

    whole, out = asked(file, **COLUMNS), tmp_path / "who"
    with pytest.raises(KeyboardInterrupt):
        asked(file, out, progress=stop, **COLUMNS)
    with pytest.raises(ValueError, match="no answer yet"):
        load_consortium(out)
    with pytest.raises(ValueError, match="never overwritten"):
        asked(file, out, **COLUMNS)
    part = next(out.glob("parts/*/*/scores.npz"))
    part.write_bytes(part.read_bytes()[:-40])
    (out / "manifest.json").unlink()
    trained.clear()
    resumed = asked(file, out, resume=True, **COLUMNS)
    assert len(trained) == 3 * 7
    for name in "owners", "coalitions", "splits", "scores":
        assert getattr(resumed, name).equals(getattr(whole, name))


def test_a_resume_takes_more_seeds_and_other_worths_but_no_other_training(file, tmp_path, trained):
    out = tmp_path / "who"
    asked(file, out, **COLUMNS)
    trained.clear()
    more = asked(file, out, resume=True, seeds=np.int64(5), worth="rows", **COLUMNS)
    assert len(trained) == 7
    assert more.owners.equals(asked(file, seeds=5, worth="rows", **COLUMNS).owners)
    assert load_scenario(out).devices["owners"].payoff_scale == (30, 120, 40)

    (out / "scenario.toml").write_text("# mine")
    with pytest.warns(MarketWarning, match="was edited"):
        asked(file, out, resume=True, **COLUMNS)
    assert (out / "scenario.toml").read_text() == "# mine"
    with pytest.raises(ValueError, match="training.metric: was accuracy, is now auc"):
        asked(file, out, resume=True, metric="auc", **COLUMNS)
    file.write_text(file.read_text().replace("True", "False", 1))
    with pytest.raises(ValueError, match="the dataset: was"):
        asked(file, out, resume=True, **COLUMNS)
    assert len(load_consortium(out).owners) == 3


def test_a_resume_refuses_a_network_with_other_weights(file, tmp_path):
    network = torch.nn.Linear(6, 2)
    asked(file, tmp_path / "who", model=network, **COLUMNS)
    torch.nn.init.ones_(network.weight)
    with pytest.raises(ValueError, match="the initial weights: was"):
        asked(file, tmp_path / "who", model=network, resume=True, **COLUMNS)


def test_the_command_prints_its_table_and_leads_on_to_a_market(file, cli, tmp_path):
    words = "consortium", file, "--owner", "Owner", "--label", "Y", "--seeds", 4
    done = cli(*words, "--worth", 5, "--worth", "A=7", "--set", "training.communication_rounds=5")
    assert done.exit_code == 0, done.output
    found = load_consortium(out := tmp_path / "runs/rows-consortium")
    assert found.owners["worth"].tolist() == [5, 7, 5]
    row = next(line for line in done.stdout.splitlines() if line.startswith("a "))
    assert row.split()[1:3] == ["120", f"{found.owners['alone'][1]:.3f}"]
    assert "The score is accuracy, since no class is rare" in done.stdout

    page = (out / "report.html").read_text(encoding="utf-8")
    assert ("<i>" in page, "&lt;i&gt;c" in page, page.count("<img")) == (False, True, 5)
    assert cli("report", out, "--out", "again.html").exit_code == 0
    assert (tmp_path / "again.html").read_text(encoding="utf-8") == page
    market = run(load_scenario(out / "scenario.toml", {"rounds": 1}))
    assert market.agents["name"].tolist() == found.owners["name"].tolist()


def test_every_column_is_in_the_manual():
    page = (Path(__file__).parents[2] / "docs/reference/consortium.md").read_text(encoding="utf-8")
    found, named = with_a_scrambler(), set(re.findall(r"`(\w+)`", page.split("## The folder")[1]))
    columns = {*found.owners, *found.coalitions, *found.splits, *found.scores}
    assert {re.sub("_(low|high)$", "", each) for each in columns} <= named


def test_a_plot_shows_the_tables_figures():
    found = with_a_scrambler()
    lines = plot_owners(found, "value").containers
    drawn = sorted((y, x) for it in lines for x, y in it.lines[0].get_xydata().tolist())
    assert [x for _, x in drawn] == found.owners["value"].tolist()
    with pytest.raises(ValueError, match="must be one of"):
        plot_owners(found, "rows")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label": None}, "label: is missing"),
        ({"owner": None, "ignore": "owner"}, "owner: the data set has none"),
        ({"owner": "ownr"}, "did you mean 'owner'"),
        ({"worth": {"a": 2}}, "worth: .* has none"),
        ({"worth": {"bb": 2, "*": 1}}, "did you mean 'b'"),
        ({"worth": {"a": 2, "A": 3, "*": 1}}, "a has two"),
        ({"worth": 0}, "0 for every owner"),
        ({"worth": float("nan")}, "no plain number"),
        ({"worth": "1,000"}, "no plain number"),
        ({"seeds": 1}, "seeds: must be a whole number from 4"),
        ({"coalitions": 10**6}, "to 4,095"),
        ({"metric": "r2"}, "not for training.task"),
        ({"resume": True}, "needs the folder"),
        ({"overrides": {"mechanism": "realfm"}}, "mechanism: is no setting of a consortium"),
        ({"overrides": {"training.continues": True}}, "training.continues: is no setting"),
        ({"overrides": {"training.model": "mlp"}, "model": "mlp"}, "given twice"),
    ],
)
def test_bad_input_is_refused_before_any_work(file, tmp_path, keys, message):
    out = None if "resume" in keys else tmp_path / "who"
    with pytest.raises(ScenarioError, match=message):
        asked(file, out, **COLUMNS | keys)
    assert not (tmp_path / "who").exists()


@pytest.mark.parametrize("owners", [1, 101])
def test_too_few_or_too_many_owners_are_refused(owners):
    with pytest.raises(ScenarioError, match=f"from 2 to 100 owners, and the data set has {owners}"):
        asked(table({f"o{each}": 20 for each in range(owners)}))


def test_a_training_that_diverges_gives_no_answer():
    rows = table({"a": 40, "b": 40}, cut=None)
    with pytest.raises(ScenarioError, match="diverged for 'a'; set training.learning_rate below"):
        asked(rows, task="regression", overrides={"training.learning_rate": 50})


@pytest.mark.slow
def test_workers_and_a_cluster_give_the_same_answer(file):
    from distributed import LocalCluster

    here = asked(file, workers=1, **COLUMNS)
    assert asked(file, workers=2, **COLUMNS).owners.equals(here.owners)
    local = {"n_workers": 1, "processes": False, "host": "127.0.0.1", "protocol": "tcp"}
    with LocalCluster(dashboard_address=None, **local) as cluster:
        assert asked(file, scheduler=cluster.scheduler_address, **COLUMNS).owners.equals(
            here.owners
        )
