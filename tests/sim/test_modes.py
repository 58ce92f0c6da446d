"""Modes in whole markets: training, the log, detectors, events, resuming and the audit."""

import tomllib
from dataclasses import dataclass

import numpy as np
import pytest
from fedmarket.agents import STAY_OUT, Choice, Device, MarketError, Mechanism, Strategy
from fedmarket.agents.beliefs.detection import FlagRecord
from fedmarket.agents.devices.privacy import epsilon_of
from fedmarket.agents.game.effort import HONEST, Effort
from fedmarket.agents.game.environment import Measurement
from fedmarket.agents.game.outcome import Outcome
from fedmarket.agents.mechanisms import EqualShare
from fedmarket.agents.strategies import BestResponse
from fedmarket.federated import Detector
from fedmarket.sim import Market, MarketWarning, ScenarioError, audit, load_scenario, run
from markets import (
    EVERYTHING,
    SQRT,
    assert_same_tables,
    assert_sound,
    by_round,
    cheats,
    four,
    game_of,
    last,
    stepped,
    trained,
)

PRIVATE = {"open": {"rho": 8}, "private": {"rho": 0.05}}
PRICE = {"name": "posted_price", "price": 0.02}


def in_one_mode(mode, **changes):
    """Everyone gives everything, and believes a curve, which saves calibrating."""
    group = {
        "devices.all.modes": {"only": mode} if mode else "none",
        "devices.all.strategy": EVERYTHING,
    }
    return run(trained(group | changes, mechanism="equal_share", curve=SQRT, rounds=1))


def tempted(detector, overrides=None, **keys):
    modes = {"honest": {}, "plain": {"forgery": "plain"}, "delta": {"forgery": "delta"}}
    group = {"cost": 0.01, "capacity": 60, "payoff": "none"}
    devices = {"honest": group | {"count": 5}, "tempted": group | {"count": 2, "modes": modes}}
    return trained(overrides, devices=devices, mechanism=PRICE, detector=detector, **keys)


@dataclass(frozen=True)
class FlagsAll(Detector):
    def score(self, uploads, validate, random):
        return uploads.share * 0 - 1


def test_each_key_changes_the_training_and_a_plain_mode_does_not():
    def accuracy(mode, **changes):
        return in_one_mode(mode, **changes).rounds["accuracy"][0]

    plain = accuracy(None)
    assert accuracy({"cost_factor": 0.5}) == plain
    assert accuracy({"rho": 1e9, "clip": 100}) == pytest.approx(plain, abs=0.03)
    assert accuracy({"rho": 0.001}) + 0.1 < accuracy({"rho": 8}) < accuracy({"rho": 8, "clip": 4})
    assert accuracy({"local_steps": 2}) == accuracy(None, **{"devices.all.local_steps": 2}) < plain
    assert accuracy({"care": 0.1}) < plain - 0.2
    assert accuracy({"forgery": "delta"}) == 0


def test_care_multiplies_the_chance_of_a_true_label():
    quality = {"devices.all.quality": [1, 0.5] * 3, "devices.all.capacity": 200}
    trainer = Market(trained(quality, curve=SQRT)).core.state.source.trainer
    before, care = trainer.labels, np.array([1, 1, 0.6, 0.6, 0.6, 0.6])
    with trainer.with_care(np.arange(6), care):
        is_true = trainer.learner.data.y_train.numpy() == trainer.samples.y_train
    shares = [is_true[share].mean() for share in trainer.shares.values()]
    np.testing.assert_allclose(shares, 0.1 + 0.9 * care * ([1, 0.5] * 3), atol=0.09)
    assert (trainer.learner.data.y_train.numpy() == before).all()


@pytest.mark.parametrize("training", [{}, {"partition": "dirichlet"}, {"continues": True}], ids=str)
def test_beliefs_know_what_each_mode_does(training):
    modes = {"plain": {}, "noisy": {"rho": 0.02}, "clipped": {"rho": 50}, "sloppy": {"care": 0.2}}
    quick = {"communication_rounds": 5, "model": "logistic", "calibration_federations": 8}
    quick |= {"plateau_rounds": 10} if "continues" in training else {}
    scenario = trained({"devices.all.modes": modes}, mechanism="equal_share")
    market = Market(load_scenario(scenario, {"training": quick | training}))
    start, rows = market.snapshot(), []
    for mode in modes:
        with market.open_round() as opened:
            opened.choose(dict.fromkeys(range(6), Choice(100, mode)))
        rows.append([market.history[-1][name] for name in ("accuracy", "expected_accuracy")])
        market.restore(start)
    real, expected = np.transpose(rows)
    assert np.ptp(real) > 0.4
    assert (expected.argmax(), expected.argmin()) == (real.argmax(), real.argmin())
    if "continues" not in training:  # there it knows where a mode leads, but not how slowly
        np.testing.assert_allclose(expected, real, atol=0.17)


def test_the_privacy_spent_adds_up_over_rounds_in_which_data_was_used():
    modes = PRIVATE | {"forged": {"rho": 8, "forgery": "plain"}, "bare": {}}
    market = Market(cheats(0, 0, {"devices.all.modes": modes}))
    turns = ["private", "forged", "private", "bare"], ["open", "forged", "private", "private"]
    for names, amounts in zip(turns, ([5, 5, 5, 5], [5, 5, 0, 5]), strict=True):
        with market.open_round() as opened:
            opened.choose(dict(enumerate(map(Choice, amounts, names))))
            assert opened.modes == names
    assert [each.rho for each in market.agents_by_type[Device]] == [8, 0, 0, 0.05]
    spent = epsilon_of(np.array([8.05, 0, 0.05, np.inf]))
    np.testing.assert_allclose([each.epsilon for each in market.agents_by_type[Device]], spent)


def test_rounds_before_privacy_came_have_spent_all_of_it():
    newcomer = {"count": 1, "cost": 0.001, "capacity": 9, "modes": {"only": {"rho": 0.5}}}
    changes = {"all": {"modes": {"honest": {"rho": 0.5}}}, "new": newcomer}
    plain, events = cheats(1, 0), {"events": [{"round": 3, "devices": changes}]}
    market = stepped(plain, 2)
    market.settings = load_scenario(plain, events)
    for result in run(market), run(load_scenario(plain, events)):
        np.testing.assert_allclose(last(result, "epsilon"), [np.inf] * 4 + [4.377178], rtol=1e-6)


def test_a_mechanism_sees_nothing_of_a_mode_but_its_privacy_and_steps():
    seen = []

    class Nosy(Mechanism):
        def post(self, reports, context):
            seen.append(reports.modes.table.take(reports.modes.entry))
            assert not reports.modes.mode.any()
            return {}

        def rule(self, terms, own, contribution, totals, accuracy):
            seen.append(now := own.modes.table)
            assert (set(now.name), set(now.cost_factor), set(now.fixed_cost)) == ({""}, {1}, {0})
            return accuracy, 0.01 * own.rho * own.clip * own.local_steps * (contribution > 0)

    face = {"rho": 2, "clip": 3, "local_steps": 5, "fixed_cost": 0.001}
    modes = {"honest": face, "forged": face, "sloppy": face | {"care": 0.5, "cost_factor": 0.1}}
    result = run(cheats(0, 0, {"devices.all.modes": modes}, mechanism=Nosy()))
    assert set(last(result, "mode")) == {"forged"}
    np.testing.assert_allclose(last(result, "payment"), 0.3)
    assert all((each.care == 1).all() and (each.worth == 1).all() for each in seen)
    assert not any(each.forges.any() for each in seen)


@pytest.mark.parametrize("falls_back", [True, False])
@pytest.mark.parametrize("mechanism", ["penalty", "cost_sharing", "realfm", PRICE], ids=str)
def test_a_foreseen_flag_never_pays(mechanism, falls_back):
    """One device is flagged, and the accuracy is held, so that nothing else differs."""
    detector = {"name": "spot_check", "chance": 0.5, "fine": 0.01}
    game = game_of(
        four(mechanism, overrides={"devices.all.falls_back": falls_back}, detector=detector)
    )
    choice = np.array([10.0, 300, 900, 5000])
    for accuracy, row in np.ndindex(3, 4):
        measured = (
            Measurement.plain(0.1 + 0.4 * accuracy, 4, flagged=np.arange(4) == each)
            for each in (-1, row)
        )
        effort = Effort(game.truth, choice, HONEST)
        spared, flagged = (Outcome(game, effort, each).settlement for each in measured)
        assert flagged.utility[row] <= spared.utility[row] - 0.01 + 1e-9
        assert flagged.payment[row] == pytest.approx(min(spared.payment[row], 0) - 0.01)


def test_honest_devices_stay_away_from_a_detector_that_would_fine_them():
    def joined(**keys):
        scenario = trained(mechanism=PRICE, detector=FlagsAll(**keys), curve=SQRT, rounds=1)
        return last(run(scenario)) > 0

    assert joined().all()
    assert not joined(fine=0.1).any()


def test_chances_are_learned_from_all_records_and_fade_back():
    record = FlagRecord(0.1).after(8, 8).after(8, 8)
    assert record.chance == pytest.approx((0.4 + 15.2) / (4 + 15.2))
    for _ in range(60):
        record = record.after(0, 0)
    assert record.chance == pytest.approx(0.1, abs=0.01)


def test_a_cheat_that_calibration_misjudged_is_given_up_and_tried_again():
    @dataclass(frozen=True)
    class SuspectsCrowds(Detector):
        """It flags empty uploads only if there are two, and its trials have one."""

        def score(self, uploads, validate, random):
            is_empty = np.zeros(len(uploads.share), dtype=bool)
            for rows, updates in uploads.chunks():
                is_empty[rows] = ~updates.any(dim=1).numpy()
            return -1.0 * is_empty * (is_empty.sum() > 1)

    changes = {"devices.tempted.modes.delta": "none"}
    result = run(tempted(SuspectsCrowds(fine=1), changes, curve=SQRT, rounds=12))
    forges = (by_round(result, "mode")[:, -1] == "plain").astype(int)
    assert "101" in "".join(map(str, forges)).replace("00", "0").replace("00", "0")


@pytest.mark.parametrize(("detector", "mode"), [("cosine", "delta"), ("novelty", "honest")])
def test_a_cheat_takes_the_forgery_that_the_detector_misses(detector, mode):
    result = run(
        tempted({"name": detector, "fine": 1}, {"training.model": "mlp"}, curve=SQRT, rounds=2)
    )
    assert_sound(result)
    assert last(result, "mode").tolist() == [""] * 5 + [mode] * 2


def test_a_spot_check_keeps_a_forgery_out_of_training():
    changes = {"devices.tempted.modes": {"honest": "none"}, "detector.foreseen": False}
    caught = run(tempted({"name": "spot_check", "chance": 1}, changes, curve=SQRT, rounds=1))
    absent = run(tempted("none", {"devices.tempted.count": 0}, curve=SQRT, rounds=1))
    assert last(caught, "flagged").tolist() == [False] * 5 + [True] * 2
    assert caught.rounds["accuracy"][0] == absent.rounds["accuracy"][0]


def test_a_scripted_faker_is_checked_too_and_is_in_no_mode():
    result = run(cheats(0.5, 1, {"devices.all.strategy": ["faker"] + ["best_response"] * 3}))
    assert last(result, "mode").tolist() == ["", "honest", "honest", "honest"]
    np.testing.assert_allclose(last(result, "expected_utility"), [0.5, 1, 1, 1])
    np.testing.assert_allclose(last(result, "regret"), [0.5, 0, 0, 0])


def test_events_change_add_and_remove_modes():
    changes = [
        {"modes": {"forged": {"fixed_cost": 5}}},
        {"modes": {"sloppy": {"care": 0.5, "cost_factor": 0.5}}},
        {"modes": {"honest": "none", "sloppy": "none"}},
        {"modes": "none"},
    ]
    events = [{"round": at + 2, "devices": {"all": each}} for at, each in enumerate(changes)]
    scenario = cheats(0, 0, events=events, rounds=5)
    result = run(scenario)
    assert by_round(result, "mode")[:, 0].tolist() == ["forged", "honest", "sloppy", "", ""]
    assert by_round(result)[:, 0].tolist() == [0, 100, 100, 0, 100]
    assert_same_tables(result, run(load_scenario(scenario.document())))


def test_a_mode_that_comes_back_is_the_last_in_a_stored_scenario_too():
    back = [{"round": 2, "devices": {"all": {"modes": {"forged": {}}}}}]
    scenario = cheats(0, 0, {"devices.all.modes.forged": "none"}, events=back)
    for each in scenario, load_scenario(tomllib.loads(scenario.to_toml())):
        assert list(each.at(2).devices["all"].modes) == ["honest", "forged"]


def test_a_game_takes_a_mode_by_name_and_refuses_one_that_it_lacks():
    game = game_of(cheats(0, 0))
    for mode in "forged", 1, np.array(["forged"] * 4, dtype=object):
        assert game.in_modes(mode).mode.tolist() == [1] * 4
    with pytest.raises(MarketError, match="no mode 2"):
        game.in_modes(2)


def test_the_audit_by_training_finds_the_gain_from_another_mode():
    changes = {"devices.honest.count": 1, "devices.tempted.count": 1}
    changes["devices.tempted.strategy"] = EVERYTHING
    found = audit(run(tempted("none", changes, curve=SQRT, rounds=1)), train=True, replicates=4)
    gain = found.measured_gains[-1]
    assert (gain["mode"], gain["deviation_mode"], gain["deviation"]) == ("honest", "plain", 60)
    assert gain["gain"] == pytest.approx(0.6) == found.max_regret
    assert "claiming 60 in the mode plain" in str(found)


def test_flags_that_the_replicates_missed_still_widen_the_interval():
    changes = {"devices.honest.count": 1, "devices.tempted.count": 1}
    changes["devices.tempted.strategy"] = EVERYTHING
    detector = {"name": "spot_check", "chance": 0.02, "fine": 100}
    found = audit(run(tempted(detector, changes, curve=SQRT, rounds=1)), train=True, replicates=4)
    assert found.measured_regret > 0 == found.measured_regret_low == found.max_regret


def test_play_that_changes_only_its_modes_has_not_settled():
    class Alternates(Strategy):
        def choose(self, situation):
            return Choice(50, ["open", "private"][situation.streams.round % 2])

    changes = {"devices.all.strategy": Alternates(), "devices.all.modes": PRIVATE}
    for scenario in cheats(0, 0, changes, rounds=8), trained(changes, curve=SQRT, rounds=8):
        assert audit(run(scenario)).cycle_period == 2


def test_python_chooses_modes_by_name_and_a_bare_number_is_the_first():
    class Picky(Device):
        def step(self):
            self.choose(
                [self.best_choice(), self.best_response(), Choice(7, 1), STAY_OUT][self.number]
            )

    class Halves(BestResponse):
        def choose(self, situation):
            return super().choose(situation) / 2

    result = run(Market(cheats(0, 0), device_class=Picky))
    assert last(result, "mode").tolist() == ["forged", "honest", "forged", ""]
    assert last(result, "claimed").tolist() == [100, 100, 7, 0]
    assert set(last(run(cheats(0, 0, {"devices.all.strategy": Halves()})))) == {50}
    for mode, words in ("forgd", "did you mean 'forged'"), (2, "unknown mode 2"), (0.5, "a name"):
        with pytest.raises(MarketError, match=words):
            Market(cheats(0, 0)).open_round().choose({0: Choice(5, mode)})


def test_privacy_cost_comes_from_a_table_an_event_or_python(tmp_path):
    (tmp_path / "phones.csv").write_text("Cost;Privacy Cost\n0,01;0\n0,01;0,5\n")
    modes = {"open": {"rho": 8}, "private": {"rho": 1, "fixed_cost": 0.1}}
    group = {"file": str(tmp_path / "phones.csv"), "capacity": 100, "modes": modes}
    event = {"round": 3, "devices": {"all": {"privacy_cost": [0.5, 0]}}}
    market = stepped(cheats(0, 0, devices={"all": group}, events=[event]), 1)
    market.device(0).privacy_cost = 0.5
    assert by_round(run(market), "rho").tolist() == [[8, 1], [1, 1], [1, 8]]


def test_without_modes_the_new_names_are_still_the_users_own():
    own = {"mode": "x", "rho": 3.0}
    changes = {"devices.all.attributes": own, "log.variables": list(own)}
    result = run(trained(changes, detector=FlagsAll(), curve=SQRT, mechanism=PRICE, rounds=1))
    assert result.agents[list(own)].iloc[0].to_dict() == own
    assert last(result, "flagged").all()
    assert not last(result, "payment").any()


def test_a_detectors_own_default_fine_is_the_markets():
    class Stern(FlagsAll):
        fine: float = 3.0

    changes = {"devices.all.strategy": EVERYTHING}
    result = run(trained(changes, detector=Stern(), curve=SQRT, mechanism=PRICE, rounds=1))
    assert last(result, "payment").tolist() == [-3] * 6


def test_a_detector_need_not_take_the_new_keys_in_its_own_init():
    class Old(FlagsAll):
        def __init__(self, threshold=0.0, rounds=1):
            super().__init__(threshold, rounds)

    assert trained(detector={"name": Old, "rounds": 2}).detector.rounds == 2


def test_a_mechanism_cannot_remember_a_column_of_the_modes():
    class Keeps(EqualShare):
        def first_memory(self):
            return {"rho": 1.0}

    assert set(last(run(four(Keeps(), rounds=1)), "rho")) == {1}
    with pytest.raises(ScenarioError, match="cannot remember rho"):
        Market(cheats(0, 0, mechanism=Keeps()))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"devices.all.privacy_cost": 0.1}, "privacy_cost: needs modes that each have a rho"),
        ({"devices.all.privacy_cost": 0.1, "devices.all.modes": "none"}, "each have a rho"),
        ({"devices.all.privacy_cost": -1}, "privacy_cost: must be a number from 0"),
        ({"mechanism": {"name": "shared_pot", "by": "rho"}}, "by = 'rho' needs modes"),
        ({"devices.all.modes.honest.clip": 2}, "modes.honest: clip .* needs a rho"),
        ({"devices.all.modes.honest.rho": 0}, "modes.honest.rho: must be greater"),
        ({"devices.all.modes.honest.care": 1.5}, "modes.honest.care"),
        ({"devices.all.modes.honest.cares": 1}, "did you mean 'care'"),
        ({"devices.all.modes.forged.forgery": "copy"}, "'plain', 'noise' or 'delta'"),
        ({"devices.all.modes.forgd": "none"}, "did you mean 'forged'"),
        ({"devices.all.attributes.privacy_cost": 1}, "privacy_cost: is a key of the group"),
        ({"devices.all.modes": ["honest"]}, "modes: must be a table"),
        ({"devices.all.modes": {f"m{n}": {} for n in range(64)}}, "up to 64"),
        ({"detector": "spot_check", "detector.chance": 2}, "detector.chance"),
        ({"detector.fine": -1}, "detector.fine"),
        ({"detector.name": "spotcheck"}, "did you mean 'spot_check'"),
        ({"mechanism": "contract"}, "need a mechanism that buys samples"),
        ({"training.model": "realfm_cnn", "devices.all.modes": PRIVATE}, "BatchNorm"),
    ],
)
def test_what_cannot_work_is_refused_by_name(changes, words):
    with pytest.raises(ScenarioError, match=words):
        Market(cheats(0.1, 0, changes))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"devices.all.modes.honest.local_steps": 2}, "local_steps has no effect"),
        ({"devices.all.modes.honest.rho": 2}, "state the mode's worth"),
        ({"devices.all.modes.forged.cost_factor": 2}, "a forger collects nothing"),
        ({"devices.all.modes.forged": "none"}, "no mode or strategy forges"),
        ({"devices.all.attributes.privacy_costs": 1}, "did you mean privacy_cost"),
        ({"devices.all.strategy": "fixed"}, "does not choose among them"),
        ({"detector.foreseen": False, "detector.fine": 1}, "detector.fine has no effect"),
    ],
)
def test_a_key_that_does_nothing_gets_a_warning(changes, words):
    with pytest.warns(MarketWarning, match=words):
        Market(cheats(0.1, 0, changes))
