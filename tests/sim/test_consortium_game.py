"""A consortium's values, splits, payments and intervals, on games whose truth is known."""

import numpy as np
import pytest
from consortia import LeastSquares, enumerated_shapley, game_of, known_game, table
from fedmarket.sim.consortia.coalitions import (
    as_code,
    as_masks,
    coalition_of,
    from_code,
    from_masks,
    members_of,
)
from fedmarket.sim.consortia.payments import settle
from fedmarket.sim.consortia.skills import Skills
from fedmarket.sim.consortia.splitting import choose
from fedmarket.sim.consortia.training import Scored
from fedmarket.sim.consortia.uncertainty import Uncertainty

UNEVEN = {"a": 300, "b": 150, "c": 80, "d": 100}


def covers(estimate, truth):
    return np.abs(estimate.mean - truth) <= estimate.margin


def test_a_coalition_of_a_hundred_keeps_its_members_in_every_form():
    coalition = coalition_of(np.array([0, 7, 8, 64, 99]))
    assert members_of(coalition) == [0, 7, 8, 64, 99]
    assert from_masks(as_masks([coalition, 1], 100)) == [coalition, 1]
    assert (as_code(0b011, 4), from_code("1100")) == ("1100", 0b011)


def test_three_players_with_an_empty_core():
    worths = {(0, 1): 0.8, (0, 2): 0.6, (1, 2): 0.6, (0, 1, 2): 0.9}
    game = known_game(lambda members: worths[tuple(members)] / len(members), 3)
    split = choose(game).split
    paid = settle(game, split)
    assert split == (0b111,)
    assert paid.fair_share == pytest.approx([0.333333, 0.333333, 0.233333], abs=1e-6)
    assert paid.shortfall == pytest.approx([0.066667] * 3, abs=1e-6)
    assert 0.3 + paid.payment.mean == pytest.approx([0.366667, 0.366667, 0.166667], abs=1e-6)


def saturating(data):
    """Each member gains by the others' data, less and less."""
    return lambda members: 0.3 * np.tanh((data[members].sum() - data) / data.sum() * 3)


@pytest.mark.parametrize("seed", range(5))
def test_values_agree_with_enumeration_whatever_each_gain_is_worth(seed):
    data, worth = np.random.default_rng(seed).random((2, 5))
    gains = saturating(data)

    def worth_of(members):
        return (gains(list(members)) * worth)[list(members)].sum() if len(members) > 1 else 0

    values, error = known_game(gains, 5, worth=worth).shapley(0b11111)
    assert values.mean(axis=0) == pytest.approx(enumerated_shapley(worth_of, range(5)))
    assert not error.any()


def test_sampled_values_add_up_and_their_errors_cover_the_exact_ones():
    hits, errors = [], []
    for seed in range(12):
        gains = saturating(np.random.default_rng(seed).exponential(size=9))
        exact = known_game(gains, 9, coalitions=511).shapley(511)[0].mean(axis=0)
        game = known_game(gains, 9, coalitions=50, seeds=10)
        values, of_sampling = game.shapley(511)
        assert values.sum(axis=1) == pytest.approx(exact.sum())
        hits.append(covers(game.uncertainty.estimate(values, of_sampling), exact))
        errors.append((values.mean(axis=0) - exact) / np.sqrt(of_sampling / 10))
    assert np.mean(hits) >= 0.9
    assert 0.7 < np.std(errors) < 1.4


def test_a_sampled_search_finds_two_camps_and_the_owner_that_harms_both():
    camp = np.array([0, 1] * 6 + [2])

    def score(seed, members):
        friends = (camp[members][:, None] == camp).sum(axis=0)
        own = 0.5 + 0.1 * np.log1p(friends) - 0.03 * (len(members) - friends)
        own -= 0.1 * (12 in members) * (camp < 2)
        return Scored(own, np.full(13, np.nan))

    game = game_of(score, 13)
    camps = [coalition_of(np.flatnonzero(camp == each)) for each in (0, 1)]
    assert choose(game).split == tuple(camps)
    assert len(game.family) < 300


def test_an_owner_with_a_score_on_some_seeds_has_the_mean_of_those():
    def score(seed, members):
        own = 0.5 + (len(members) - 1) * np.array([0.1, 0.01 * seed, 0.3])
        own[1] = own[1] if seed % 2 else np.nan
        own[2] = own[2] if seed == 0 else np.nan
        return Scored(own, np.full(3, np.nan))

    game = game_of(score, 3, seeds=8)
    assert game.has_score.tolist() == [True, True, False]
    assert game.gains(0b111).mean(axis=0) == pytest.approx([0.2, 0.08, 0])


def test_an_owner_that_only_cancels_anothers_harm_does_not_help():
    offset = np.array([0, 0, 1.0, -1.0])

    def gains(members):
        return 0.01 * len(members) - 0.3 * np.abs(offset[members].mean() - offset)

    game = known_game(gains, 4)
    assert choose(game).main == 0b0011
    assert game.effects(0b1111).mean(axis=0)[2] > 0
    assert np.sign(game.effects(0b0011).mean(axis=0)).tolist() == [1, 1, -1, -1]


@pytest.mark.parametrize(("help_", "split"), [(0.0, 0b011), (0.1, 0b111)])
def test_labels_that_look_random_keep_out_only_an_owner_that_does_not_help(help_, split):
    def score(seed, members):
        own = 0.5 + (len(members) > 1) * (np.array([0.1, 0.1, 0.3]) + help_ * (2 in members))
        return Scored(own, np.array([0.8, 0.8, 0]) + 0.01 * (-1) ** seed)

    game = game_of(score, 3)
    assert game.counts.tolist() == [True, True, False]
    assert choose(game).split == (split,)


def test_hard_cases_are_not_taken_for_random_labels():
    wobble = np.tile([[-0.2], [0.2]], (10, 1))
    skills = np.array([0.8, 0.6, 0.6, 0.19, 0.02]) + wobble
    assert Skills(skills, skills, Uncertainty(0.25)).looks_random.tolist() == [0, 0, 0, 0, 1]
    assert Skills(0.1 * skills + wobble, wobble, Uncertainty(0.25)).shows_none


def test_replicas_vary_as_the_mean_would():
    by_seed, uncertainty = np.random.default_rng(0).normal(size=(20, 3)), Uncertainty(0.25)
    again = uncertainty.from_replicas(by_seed.mean(axis=0), uncertainty.replicas(by_seed, 0.4))
    assert again.margin == pytest.approx(uncertainty.estimate(by_seed, 0.4).margin)


def test_the_intervals_cover_what_the_models_do_on_endless_rows():
    """Student's interval over the seeds alone would not."""
    hits = {name: [] for name in ("alone", "gain", "value", "effect", "payment", "seeds alone")}
    for seed in range(40):
        rows = table({"a": 300, "b": 100, "c": 50}, seed, columns=12)
        game, true = LeastSquares(rows).games(seeds=10)
        estimate = game.uncertainty.estimate
        figures = {
            "gain": lambda it: it.scores(7) - it.alone,
            "value": lambda it: it.shapley(7)[0],
            "effect": lambda it: it.effects(0b011),
        }
        for name, of in figures.items():
            hits[name].append(covers(estimate(of(game)), of(true).mean(axis=0)))
        for name, kind in ("alone", game.uncertainty.for_scores), ("seeds alone", Uncertainty(0)):
            hits[name].append(covers(kind.estimate(game.alone), true.alone.mean(axis=0)))
        hits["payment"].append(covers(settle(game, (7,)).payment, settle(true, (7,)).payment.mean))
    coverage = {name: np.mean(each) for name, each in hits.items()}
    assert coverage.pop("seeds alone") < 0.85
    assert min(coverage.values()) >= 0.93, coverage


def advice(signs, tables=12):
    games = (
        game_of(LeastSquares(table(UNEVEN, seed, 10, signs)), 4, seeds=10) for seed in range(tables)
    )
    return [(game, choose(game)) for game in games]


def test_luck_alone_seldom_parts_owners_that_are_alike():
    choices = [choice for _, choice in advice({})]
    assert sum(each.split == (0b1111,) for each in choices) >= 11
    assert sum(each.rivals[0] == (0b1111,) for each in choices) < 9


@pytest.mark.parametrize("sign", [0, -1])
def test_an_owner_with_scrambled_or_swapped_labels_is_mostly_last_and_left_out(sign):
    found = advice({"b": sign})
    assert sum(choice.split == (0b1101,) for _, choice in found) >= 10
    assert sum(game.shapley(15)[0].mean(axis=0).argmin() == 1 for game, _ in found) >= 10
    assert not any(
        game.skills.looks_random[[0, 2, 3] if sign == 0 else ...].any() for game, _ in found
    )
