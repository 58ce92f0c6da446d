"""The mathematics of several servers and of rivals: known values, and brute force."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from competing import OUT, Small, firms, pots, profile_of, staying
from fedmarket import analysis
from fedmarket.agents import Choice, Mechanism, Menu, equilibrium
from fedmarket.agents.beliefs.expectation import Expectation
from fedmarket.agents.competition.breakaway import breakaways
from fedmarket.agents.competition.moves import Moves
from fedmarket.agents.competition.posting import TICK
from fedmarket.agents.competition.standing import Standing
from fedmarket.sim import Market, audit, load_scenario, run
from markets import NO_EXPLOITS, SQRT, assert_same_tables, by_round, four, game_of, last

KINDS = list(itertools.product((2, 3), (False, True), (False, True)))


@pytest.mark.parametrize("order", ["random", "sequential"])
@pytest.mark.parametrize("seed", range(3))
def test_six_devices_part_four_to_two_between_the_pots(seed, order):
    result = run(pots({"dynamics.order": order}, seed=seed, rounds=16))
    ends = sorted(zip(last(result, "server"), last(result), last(result, "utility"), strict=True))
    assert [each[0] for each in ends] == ["north"] * 4 + ["south"] * 2
    # Whole samples leave a rest a sample from the real numbers'.
    np.testing.assert_allclose([it[1] for it in ends], [300] * 4 + [100] * 2, atol=1)
    np.testing.assert_allclose([it[2] for it in ends], 1, atol=0.011)


def test_every_other_parting_of_the_six_leaves_a_regret():
    game = game_of(pots())
    for north in range(7):
        counts = np.array([north] * north + [6 - north] * (6 - north))
        server = 1 * (np.arange(6) >= north)
        amount = np.rint(np.array([1600, 400])[server] * (counts - 1) / counts**2).clip(min=1)
        standing = Standing(game, Moves.to(server, amount))
        regret = standing.best(np.arange(6))[1] - standing.utility
        assert (regret.max() < 1e-9) == (north == 4)


@pytest.mark.parametrize(("rivalry", "joins"), [(0.09549, True), (0.09550, False)])
def test_the_larger_firm_joins_up_to_a_rivalry_of_0_095492(rivalry, joins):
    result = run(firms({"devices.all.rivalry": rivalry}))
    assert last(result, "joined").tolist() == [joins, True]
    assert last(result, "utility_alone")[0] == pytest.approx(0.85 - rivalry * 0.75)
    assert (result.rounds["payments"] == 0).all()
    assert result.rounds["server_utility"].equals(result.rounds["accuracy"])


def test_a_rivalry_of_0_plays_as_no_rivalry_does():
    plain, stated = (run(four(overrides=it)) for it in ({}, {"devices.all.rivalry": 0}))
    assert (stated.agents.pop("rivalry_cost") == 0).all()
    assert_same_tables(stated, plain)


def _error(size, total, squares):
    """Donahue and Kleinberg's, with μ = 10 and σ² = 1. `squares` includes the member's own."""
    return 10 / total + (squares - size**2 + (total - size) ** 2) / total**2


class Means(Mechanism):
    """Each member gets its own error, as an accuracy of 0.9 − error / 10."""

    def options(self, terms, own):
        return Menu(own.capacity[None])

    def summands(self, terms, own, contribution):
        return {"squares": contribution**2}

    def rule(self, terms, own, contribution, totals, accuracy):
        total = np.maximum(totals["contribution"], 1)
        return np.minimum(0.9 - _error(contribution, total, totals["squares"]) / 10, accuracy), 0


class BelievedMeans(Expectation):
    """The same as a belief, which a consortium shares. Every member brings all that it has."""

    def summands(self, own, contribution):
        sizes = own.capacity + 0 * contribution
        return {"sizes": sizes, "squares": sizes**2}

    def accuracies(self, totals, own, given):
        each = 0.9 - _error(own.capacity, totals["sizes"], totals["squares"]) / 10
        return each, each


def means(sizes, mechanism, **keys):
    group = {"count": 3, "cost": 0, "capacity": sizes, "falls_back": False}
    document = {
        "rounds": 5,
        "devices": {"all": group | keys.pop("group", {})},
        "mechanism": mechanism,
        "servers": {name: {"entry": "consent", "payoff": "none"} for name in "abc"},
        "curve": {"form": "power_law", "a_opt": 0.9, "b": 1, "beta": 1},
    }
    return load_scenario(document | keys)


def _partition(servers):
    alone = [(at,) for at, name in enumerate(servers) if not name]
    together = {name: tuple(np.flatnonzero(servers == name).tolist()) for name in servers if name}
    return sorted([*alone, *together.values()])


def test_the_errors_of_5_5_and_25_together():
    scenario = means([5, 5, 25], Means(), group={"strategy": staying("a")})
    result = run(load_scenario(scenario, {"servers.a.entry": "open"}))
    errors = 10 * (0.9 - last(result, "accuracy"))
    np.testing.assert_allclose(errors, [1.551020, 1.551020, 0.408163], atol=1e-6)


@pytest.mark.parametrize(
    ("sizes", "stable"),
    [([5, 5, 25], [(0, 1), (2,)]), ([5, 5, 5], [(0, 1, 2)]), ([25, 25, 25], [(0,), (1,), (2,)])],
)
def test_just_donahue_and_kleinbergs_partition_is_stable(sizes, stable):
    for seed in range(4):
        assert _partition(last(run(means(sizes, Means(), seed=seed)), "server")) == stable
    game = game_of(means(sizes, "equal_share"))
    context = replace(game.games[0].context, expected_accuracy=BelievedMeans(np.zeros_like))
    game = game.with_games([replace(each, context=context) for each in game.games])
    groups = [it for size in (1, 2, 3) for it in itertools.combinations(range(3), size)]
    for server in map(np.array, [(0, 0, 0), (0, 0, 1), (0, 1, 0), (0, 1, 1), (0, 1, 2)]):
        at = game.at(moves := Moves.to(server, np.array(sizes, dtype=float)))
        found = breakaways(at, moves.amount, Standing(at, moves).utility, groups)
        is_blocked = any((each.gains > 1e-9).all() for each in found)
        assert is_blocked == (_partition(game.names(server)) != stable)


@pytest.mark.parametrize(("servers", "rivals", "consent"), KINDS)
def test_utilities_and_regrets_agree_with_brute_force(servers, rivals, consent):
    regrets = []
    for seed in range(8):
        market = Small.drawn(seed, servers, rivals, consent)
        dynamics = {"revision_rate": 0.5, "order": "simultaneous" if seed % 2 else "random"}
        result = run(market.scenario(rounds=5, seed=seed, dynamics=dynamics))
        for _, rows in result.agents.groupby("round"):
            profile, devices = profile_of(rows), range(len(rows))
            np.testing.assert_allclose(rows["utility"], market.utilities(profile), atol=1e-12)
            np.testing.assert_allclose(rows["expected_utility"], rows["utility"], atol=1e-12)
            alone = [market.after(profile, {at: OUT})[at] for at in devices]
            np.testing.assert_allclose(rows["utility_alone"], alone, atol=1e-12)
            regrets += [market.regret(profile, at) for at in devices]
            np.testing.assert_allclose(rows["regret"], regrets[-len(rows) :], atol=1e-9)
    assert 0.05 < np.mean(np.array(regrets) > 1e-6) < 0.95


@pytest.mark.parametrize(("servers", "rivals", "consent"), KINDS)
def test_each_turn_is_a_best_response_and_no_member_loses_by_a_newcomer(servers, rivals, consent):
    entries = 0
    for seed in range(12):
        market = Small.drawn(seed, servers, rivals, consent)
        market.servers["north"] = {"name": "posted_price", "price": 0.1}
        # Devices can only move to it once play has begun.
        late = {"mechanism": market.servers["north"]}
        late["entry"] = "consent" if "north" in market.consent else "open"
        others = replace(market, servers={k: v for k, v in market.servers.items() if k != "north"})
        events = [{"round": 2, "servers": {"north": late}}]
        scenario = others.scenario(rounds=4, seed=seed, events=events)
        result = run(load_scenario(scenario, {"dynamics.order": "sequential"}))
        profiles = [profile_of(rows) for _, rows in result.agents.groupby("round")]
        for old, new in itertools.pairwise(profiles):
            for at in range(len(old)):
                before, after = new[:at] + old[at:], new[: at + 1] + old[at + 1 :]
                gain = market.utilities(after) - market.utilities(before)
                assert gain[at] == pytest.approx(market.regret(before, at), abs=1e-9)
                if new[at][0] != old[at][0] and new[at][0] in market.consent:
                    assert all(
                        gain[j] > -1e-9 for j, it in enumerate(before) if it[0] == new[at][0]
                    )
                entries += new[at][0] != old[at][0]
    assert entries


@pytest.mark.parametrize(("servers", "rivals", "consent"), KINDS)
def test_an_equilibrium_that_is_found_is_one(servers, rivals, consent):
    found = 0
    for seed in range(8):
        market = Small.drawn(seed, servers, rivals, consent)
        if end := equilibrium(game_of(market.scenario()), Choice(1, server="south")):
            profile = profile_of({"server": end.server, "claimed": end.amount.clip(min=0)})
            assert max(market.regret(profile, at) for at in range(4)) < 1e-9
            found += 1
    assert found >= 5


@pytest.mark.parametrize(("servers", "rivals"), [(2, True), (3, False)])
def test_group_gains_and_breakaways_agree_with_brute_force(servers, rivals):
    for seed in range(3):
        market = Small.drawn(seed, servers, rivals, consent=False)
        result = run(market.scenario(rounds=4, seed=seed))
        found = audit(result, group=2, names=0, horizon=0)
        profile = profile_of(result.agents.tail(4))
        plots = market.group_gains(profile, (1, 2), market.servers, may_leave=True)
        assert found.max_group_gain == pytest.approx(max(map(sum, plots)), abs=1e-8)
        found = audit(result, group=4, names=0, horizon=0)
        own = list(market.group_gains(profile, (2, 3, 4), ["own"], may_leave=False))
        assert found.breakaway_gain == pytest.approx(max(0, *map(sum, own)), abs=1e-8)
        all_gain = any(each.min() > -1e-9 and each.sum() > 1e-8 for each in own)
        assert bool(found.breakaway and not found.breakaway.needs_side_payments) == all_gain


def test_free_riders_under_one_server_would_break_away_to_bind_themselves():
    found = audit(run(four("equal_share")), names=0, horizon=0)
    assert found.breakaway.devices == (0, 1, 2, 3) and not found.breakaway.needs_side_payments
    assert ("Would a group break away?", "yes") in [each[:2] for each in found.answers()]
    paid = audit(run(four({"name": "posted_price", "price": 1e-3})), names=0, horizon=0)
    assert (paid.breakaway_gain, paid.breakaway) == (0, None)


@pytest.mark.parametrize(
    "scenario",
    [
        four("penalty", overrides={"devices.all.capacity": 50}),
        pots({"devices.all.strategy": {"name": "fixed", "contribution": 500}}),
    ],
    ids=["a residual fine", "what each could have by staying out"],
)
def test_no_group_breaks_away_for_nothing(scenario):
    assert audit(run(scenario), names=0, horizon=0).breakaway_gain == 0


@pytest.mark.parametrize(
    "keys",
    [
        {"mechanism": "equal_share", "entry": "consent"},
        {"mechanism": "posted_price", "payoff_scale": 50},
    ],
)
def test_the_order_of_the_servers_favours_none(keys):
    winners = set()
    for seed in range(6):
        document = firms(seed=seed, rounds=2).document() | {"mechanism": "local"}
        document["devices"]["all"]["cost"] = 1e-4
        ab, ba = (run(document | {"servers": dict.fromkeys(it, keys)}) for it in ("ab", "ba"))
        assert ab.agents.equals(ba.agents)
        winners.add(last(ab, "server")[0])
    assert winners == {"a", "b"}


def test_a_local_server_is_credited_only_with_the_devices_that_stay_out():
    servers = {"a": {}, "b": {"mechanism": "local"}}
    assert run(firms({"servers": servers})).result()["b.server_utility"] == 0
    result = run(firms({"servers": servers, "devices.all.rivalry": [1, 0]})).result()
    assert result["b.server_utility"] == pytest.approx(0.85)


def test_a_newcomer_cannot_slip_past_consent_with_a_token_amount():
    result = run(pots({"servers.north.entry": "consent", "servers.south.entry": "consent"}))
    assert result.servers["participants"].max() == 1
    assert result.rounds["max_regret"].max() < 1e-9


@pytest.mark.parametrize("order", ["sequential", "simultaneous"])
def test_those_that_apply_at_once_need_each_others_consent(order):
    result = run(pots({"servers.north.entry": "consent", "dynamics.order": order}))
    assert result.servers.query("server == 'north'")["participants"].tolist() == [1] * 12


def test_one_saboteur_keeps_its_error_and_raises_the_others():
    modes = {"honest": {}, "noisy": {"sabotage": 1}}
    strategies = [{"name": "script", "actions": [{"contribution": 10, "mode": it}]} for it in modes]
    group = {"count": 4, "cost": 0, "capacity": 10, "modes": modes, "falls_back": False}
    group |= {"strategy": [strategies[1], *strategies[:1] * 3]}
    curve = {"form": "power_law", "a_opt": 0.9, "b": 1, "beta": 1}
    result = run(firms({"devices.all": group}, curve=curve))
    np.testing.assert_allclose(0.9 - last(result, "accuracy"), [0.025, 0.0875, 0.0875, 0.0875])
    np.testing.assert_allclose(last(result, "expected_utility"), last(result, "utility"))


@pytest.mark.parametrize(("rivalry", "mode"), [(0, "honest"), (0.1, "noisy")])
def test_only_rivals_sabotage(rivalry, mode):
    modes = {"honest": {}, "noisy": {"sabotage": 0.05}}
    keys = {"count": 4, "capacity": 100, "modes": modes, "rivalry": rivalry}
    assert set(last(run(firms({"devices.all": keys})), "mode")) == {mode}


def test_sectors_are_the_same_in_any_letter_case():
    group = {"count": 4, "capacity": [400, 100, 50, 10], "rivalry": 0.2}
    clean, typed = (
        run(firms({"devices.all": group | {"sector": each}}))
        for each in (["a", "a", "b", ""], ["A", "a ", "b", ""])
    )
    assert_same_tables(clean, typed)
    accuracy = last(clean, "accuracy")
    minded = [accuracy[1], accuracy[0], 0, accuracy[:3].mean()]
    np.testing.assert_allclose(last(clean, "rivalry_cost"), 0.2 * np.array(minded))


def priced(south, **keys):
    group = {"count": 4, "cost": [0.01, 0.012, 0.014, 0.016], "capacity": 50, "payoff": "none"}
    document = {
        "rounds": 8,
        "devices": {"all": group},
        "mechanism": "posted_price",
        "server": {"payoff_scale": 20},
        "servers": {"north": {}, "south": south},
        "dynamics": {"order": "sequential"},
        "curve": SQRT,
    }
    return load_scenario(document | keys)


def test_a_leader_does_as_well_as_any_fixed_price_against_another_server():
    scenario = priced({"mechanism": {"name": "shared_pot", "pot": 2}})
    tried = (
        run(load_scenario(scenario, {"servers.north.mechanism.price": price})).result()
        for price in np.linspace(0.01, 0.04, 16).tolist()
    )
    best = max(each["north.server_utility"] for each in tried)
    assert best > 0 and run(scenario).result()["north.server_utility"] >= best - 1e-6


def test_two_leaders_take_turns_and_outbid_each_other_by_ticks():
    result = run(priced({}))
    prices = result.servers.pivot(index="round", columns="server", values="price")
    changed = prices.diff().iloc[1:] != 0
    assert changed.sum(axis=1).max() == 1 and (changed["north"] != changed["north"].shift()).all()
    powers = np.log(prices.to_numpy()) / np.log1p(TICK)
    np.testing.assert_allclose(powers, np.rint(powers), atol=1e-9)
    assert (np.diff(prices.max(axis=1)) > 0).all()
    found = audit(result, **NO_EXPLOITS)
    assert (found.settled_at, found.cycle_period) == (None, None)
    assert "terms are still moving" in str(found.notes)
    assert "terms are still moving" in str(analysis.summary(result))


def test_a_leader_foresees_that_a_rival_needs_paying_to_join():
    keys = {"devices.all.rivalry": 0.5, "server.payoff_scale": 10}
    result = run(firms(keys, mechanism="posted_price"))
    gap = 0.85 - 0.5 * 0.75 - 0.5 * (0.95 - 2 / 500**0.5)
    assert last(result, "joined").all()
    assert result.result()["price"] == pytest.approx(gap / 400, rel=1e-3)


def test_logit_draws_among_all_servers_as_from_one_grid():
    strategy = {"name": "logit", "temperature": 0.5, "points": 2}
    group = {"count": 4000, "cost": 0, "capacity": 1, "payoff": "none", "strategy": strategy}
    prices = {"north": 0.2, "south": 0.8}
    servers = {it: {"mechanism": {"name": "posted_price", "price": prices[it]}} for it in prices}
    keys = {"devices.all": group, "servers": servers, "dynamics.order": "simultaneous"}
    rows = run(pots(keys, rounds=1)).agents
    weights = np.exp(np.array([0, 0.2, 0, 0.8]) / 0.5)
    shares = rows.groupby(["server", "claimed"]).size() / len(rows)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.025)


def test_a_bandit_tries_every_server_and_keeps_to_the_better():
    strategy = {"name": "bandit", "arms": 2, "exploration": 0}
    prices = {"north": 0.02, "south": 0.03}
    servers = {it: {"mechanism": {"name": "posted_price", "price": prices[it]}} for it in prices}
    where = by_round(run(pots({"devices.all.strategy": strategy, "servers": servers})), "server")
    assert ((where[:4] == "north").sum(axis=0) == 2).all() and (where[4:] == "south").all()


def test_a_misreporter_lies_where_that_pays():
    auction = {"name": "reputation_auction", "budget": 30, "start": 1}
    keys = {"servers.north.mechanism": auction, "devices.all.cost": [0.01 * k for k in range(1, 7)]}
    honest = run(pots(keys | {"devices.all.capacity": 100}, rounds=2))
    found = audit(honest, **NO_EXPLOITS)
    lying = Market(load_scenario(honest.held["scenario"], {"devices.all.strategy": "misreporter"}))
    lied = run(lying).agents
    assert (lied["reported_cost"] != lied["cost"]).any() == (found.misreport_gains["cost"] > 0)
