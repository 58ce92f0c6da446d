"""Outside agents play the same market that strategies do."""

import copy

import numpy as np
import pandas as pd
import pytest
from fedmarket.agents.base import MarketError
from fedmarket.sim import MarketWarning, ScenarioError, audit, load_scenario, parallel_env, run
from markets import by_round, cheats, four, timed, trained

tests = pytest.importorskip("pettingzoo.test")

PRICE = {"name": "posted_price", "price": 1e-4}
AUCTION = {"name": "auction", "budget": 25}
SEATINGS = {
    "devices": lambda: parallel_env(four("cost_sharing", rounds=3)),
    "server": lambda: parallel_env(four(PRICE, rounds=3), server={"price": (0, 1e-3)}),
    "both, with lies": lambda: parallel_env(
        four(AUCTION, rounds=3), [1, 3], server={"budget": (1, 100)}, reports=(0.2, 5)
    ),
    "modes": lambda: parallel_env(cheats(0.5, 1)),
    "turnover": lambda: parallel_env(four("equal_share", rounds=6, turnover={"rate": 0.4})),
    "training": lambda: parallel_env(trained(rounds=2), 0),
}


def seen(env, observations, agent):
    return dict(zip(env.observation_names(agent), observations[agent].tolist(), strict=True))


@pytest.mark.filterwarnings("error::UserWarning:pettingzoo")
@pytest.mark.parametrize("name", SEATINGS)
def test_pettingzoos_own_tests_pass(name):
    tests.parallel_api_test(SEATINGS[name]())
    tests.parallel_seed_test(SEATINGS[name])
    env = SEATINGS[name]()
    observations, _ = env.reset(seed=0)
    while env.agents:
        observations, *_ = env.step({it: env.action_space(it).sample() for it in env.agents})
        assert all(each in env.observation_space(it) for it, each in observations.items())


@pytest.mark.parametrize("scenario", [four("cost_sharing", rounds=3), trained(rounds=2)])
def test_a_seat_that_does_as_its_strategy_did_gets_the_same_run(scenario):
    played, env = run(scenario), parallel_env(scenario, 2)
    env.reset(seed=0)
    capacity = by_round(played, "capacity")[0, 2]
    choices = np.where(by_round(played, "joined"), by_round(played, "claimed"), -1)[:, 2]
    steps = [env.step({"device_2": [choice / capacity]}) for choice in choices]
    assert [each[1]["device_2"] for each in steps] == by_round(played, "utility")[:, 2].tolist()
    assert (env.agents, steps[-1][2], steps[-1][3]) == ([], {"device_2": False}, {"device_2": True})
    pd.testing.assert_frame_equal(run(env.market).rounds, played.rounds)


def test_the_servers_action_holds_in_the_same_round_for_seated_devices_too():
    env = parallel_env(four(PRICE, rounds=2), 0, server={"price": (0, 1e-3)}, maximum=1000)
    observations, _ = env.reset(seed=0)
    assert seen(env, observations, "device_0")["last_price"] == 0
    observations, rewards, _, _, infos = env.step({"server": [0.5], "device_0": [0.25]})
    last = seen(env, observations, "device_0")
    assert [last[it] for it in ("last_price", "last_claimed", "last_payment")] == pytest.approx(
        [5e-4, 250, 0.125]
    )
    assert (
        rewards["server"]
        == infos["server"]["server_utility"]
        == env.market.history[0]["server_utility"]
    )
    alone = parallel_env(four(PRICE, rounds=1), server={"mechanism.price": (0, 1e-3)})
    alone.reset()
    fixed = run(four(PRICE | {"price": 5e-4}, rounds=1)).result()["server_utility"]
    assert alone.step({"server": 0.5})[1] == {"server": fixed}


def test_a_report_holds_in_the_same_round():
    env = parallel_env(four(AUCTION, rounds=2), 3, reports=(0.5, 1))
    observations, _ = env.reset(seed=0)
    assert {"price", "most_allowed"}.isdisjoint(
        seen(env, observations, "device_3")
    )  # bids are sealed
    claims = [
        env.step({"device_3": {"contribution": [1], "report": [report]}})[4]["device_3"]["claimed"]
        for report in (0, 1)
    ]
    assert claims == [100_000, 0]


def test_a_seat_picks_its_mode_and_no_strategy_acts_for_it():
    env = parallel_env(cheats(0, 0, {"devices.all.strategy": "faker"}), 0)
    env.reset(seed=0)
    infos = [env.step({"device_0": {"contribution": [1], "mode": mode}})[4] for mode in (0, 1)]
    assert [each["device_0"]["contribution"] for each in infos] == [100, 0]
    assert [each["device_0"]["claimed"] for each in infos] == [100, 100]


def test_a_device_that_leaves_is_terminated():
    events = [{"round": 2, "devices": {"all": {"count": 3, "cost": 1e-4}}}]
    env = parallel_env(four("equal_share", rounds=3, seed=4, events=events), "all")
    env.reset(seed=0)
    terminated = env.step(dict.fromkeys(env.agents, 0))[2]
    assert [name for name in terminated if terminated[name]] == ["device_3"]


@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize("is_used", [False, True])
def test_copies_of_an_environment_play_different_markets(seed, is_used):
    def seeds():
        env = parallel_env(four("equal_share", rounds=1))
        if is_used:
            env.reset(seed=5)
            env.close()
        copies = [copy.deepcopy(env) for _ in range(4)]
        return [
            own.reset(None if episode or seed is None else seed + at) and own.market.settings.seed
            for at, own in enumerate(copies)
            for episode in range(4)
        ]

    first = seeds()
    assert len(set(first)) == 16
    assert seed is None or (first == seeds() and first[::4] == [0, 1, 2, 3])


def test_a_flat_action_means_what_a_dictionary_does():
    def played(action, **keys):
        env = parallel_env(cheats(0, 0), 0, reports=(0.5, 2), **keys)
        env.reset(seed=0)
        assert action in env.action_space("device_0")
        return env.step({"device_0": action})[4], env.market.device(0).reported_cost_factor

    for mode, entry in (0, -0.1), (1, 0.1), (1, 1):
        parts = {"contribution": np.float32([0.5]), "mode": mode, "report": np.float32([0.25])}
        assert played(np.float32([0.5, entry, -0.5]), flat=True) == played(parts)


def test_odd_actions_get_true_messages_and_a_round_can_be_shown():
    env = parallel_env(cheats(0, 0), 0)
    assert env.render() == "no round has been played"
    env.reset(seed=0)
    with pytest.raises(MarketError, match="mode needs one whole number from 0 to 1, not 0.7"):
        env.step({"device_0": {"contribution": 1, "mode": 0.7}})
    for action in {"contribution": 1, "mode": 7}, {"contribution": 10**400, "mode": 1}:
        with pytest.warns(MarketWarning, match="cut to its range"):
            info = env.step({"device_0": action})[4]["device_0"]
        assert (info["claimed"], info["contribution"]) == (100, 0)
    assert env.render().startswith("round 2, participants 4, total_claimed 400,")


def test_a_device_sees_the_terms_of_the_coming_round_alone():
    events = [{"round": 2, "mechanism": {"name": "auction", "budget": 1.5}}]
    env = parallel_env(timed({"server.deadline": 6}, events=events), [0, 3])
    names = "price", "least_allowed", "most_allowed", "most_in_time"
    first = seen(env, env.reset(seed=0)[0], "device_3")
    assert [first[name] for name in names] == pytest.approx([0.02, 0, 100, 50])
    second = env.step(dict.fromkeys(env.agents, 1))[0]
    assert [seen(env, second, name)["most_allowed"] for name in env.agents] == [100, -1]
    events = [{"round": 2, "mechanism": "equal_share"}]
    env = parallel_env(timed(events=events), 0)
    env.reset(seed=0)
    assert seen(env, env.step({"device_0": 1})[0], "device_0")["price"] == 0


def test_nobody_copies_a_seat_and_the_log_tells_it_apart(tmp_path):
    costly = {"devices.all.strategy": {"name": "fixed", "contribution": 5000}}
    env = parallel_env(four("equal_share", overrides=costly, rounds=6, imitation={"rate": 1}), 0)
    env.reset(seed=0)
    while env.agents:
        env.step({"device_0": 0})
    played = run(env.market, tmp_path)
    labels = played.agents.groupby(played.agents["device"] == 0)["strategy"].agg(set)
    assert labels.tolist() == [{"fixed"}, {"fedmarket.agents.strategies.rational:Outside"}]
    assert audit(tmp_path).rounds == 6


def test_the_log_can_be_had_when_the_last_seat_has_left():
    events = [{"round": 2, "devices": {"all": {"count": 3, "cost": 1e-4}}}]
    env = parallel_env(four("equal_share", rounds=3, events=events), 3)
    env.reset(seed=0)
    env.step({"device_3": 0})
    assert (env.agents, run(env.market).rounds["devices"].tolist()) == ([], [4, 3, 3])


def test_events_that_would_change_what_an_action_means_are_refused():
    events = [{"round": 2, "devices": {"all": {"modes": {"honest": "none"}}}}]
    with pytest.raises(ScenarioError, match="round 2 changes which modes all has"):
        parallel_env(cheats(0, 0, events=events), 0)
    with pytest.raises(ScenarioError, match="round 2 sets the mechanism too"):
        parallel_env(
            four(PRICE, events=[{"round": 2, "mechanism": "local"}]), server={"price": (0, 1)}
        )


def test_a_small_learner_comes_close_to_the_best_response():
    """It tries a little more and a little less, and moves toward what paid better."""
    scenario = four({"name": "shared_pot", "pot": 2}, rounds=40)
    others = {"name": "fixed", "contribution": 2000}
    env = parallel_env(load_scenario(scenario, {"devices.all.strategy": others}), 0, maximum=20_000)
    env.reset(seed=0)
    share, regrets = 0.9, []
    for step in 0.3 * 0.8 ** np.arange(20):
        less, more = (
            env.step({"device_0": np.clip(share + it, 0, 1)}) for it in (-step / 4, step / 4)
        )
        share += step * np.sign(more[1]["device_0"] - less[1]["device_0"])
        regrets.append(more[4]["device_0"]["regret"])
    assert regrets[0] > 0.3
    assert regrets[-1] < 1e-3 * more[1]["device_0"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"devices": [4]}, "no device 4"),
        ({"devices": "al"}, "did you mean 'all'?"),
        ({"devices": []}, "there is no seat"),
        ({"server": {"prize": (0, 1)}}, "did you mean 'price'?"),
        ({"server": {"price": (-1, 1)}}, "mechanism.price"),
        ({"server": {"price": (0, 1)}, "maximum": 5}, "are for devices' seats"),
        ({"maximum": 0}, "maximum must be"),
        ({"reports": (0, 2)}, "factors above 0"),
    ],
)
def test_a_bad_seating_is_refused(arguments, message):
    with pytest.raises(ScenarioError, match=message):
        parallel_env(four(PRICE), **arguments)


def test_a_bad_action_is_refused_and_the_episode_goes_on():
    env = parallel_env(four(PRICE), 0)
    with pytest.raises(MarketError, match="call reset"):
        env.step({"device_0": 0})
    env.reset(seed=0)
    bad = [{"device_0": each} for each in (np.nan, [0, 1], "x", {"mode": 1})]
    for actions in *bad, {}, 0.1, {"device_0": 0, "device_1": 0}:
        with pytest.raises(MarketError, match="device_"):
            env.step(actions)
    with pytest.warns(MarketWarning, match="cut to its range"):
        assert env.step({"device_0": 300})[4]["device_0"]["claimed"] == 100_000
    assert env.market.round == 1


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr("fedmarket.sim.rl.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"fedmarket\[rl\]"):
        parallel_env("penalty")
