import functools
import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from reference import cases

from hedgecast import HedgecastError, theory
from hedgecast.theory import absolute, static


def cubic(y, p):
    return abs(p - y) ** 3


def root(y, p):
    return abs(p - y) ** 0.5


def quartic(y, p):
    return abs(p - y) + ((2 * p - 1) ** 4 - 1) / 16


@functools.cache
def plain_absolute(left, losses):
    """The whole game tree in fractions, with no use of symmetry."""
    if left == 0:
        return Fraction(-min(losses))
    return max(
        (
            1
            + sum(
                plain_absolute(left - 1, tuple(L + (x != y) for L, x in zip(losses, advice, strict=True)))
                for y in (0, 1)
            )
        )
        / 2
        for advice in itertools.product((0, 1), repeat=len(losses))
    )


@pytest.mark.parametrize("case", cases("minimax_absolute"))
def test_absolute_values_are_exact(case):
    N, rounds = case["inputs"]["N"], case["inputs"]["T"]
    expected = [Fraction(text) for text in case["value"]["exact"]]
    assert [Fraction(theory.minimax_value("absolute", N, T)) for T in rounds] == expected
    assert [absolute.solve(N, T)(T, np.zeros(N)) for T in rounds] == expected


@pytest.mark.parametrize(("N", "T"), [(3, 9), (4, 5), (7, 3)])
def test_backward_induction_equals_the_full_tree(N, T):
    assert theory.minimax_value("absolute", N, T) == plain_absolute(T, (0,) * N)


def test_covers_formula():
    (case,) = cases("minimax_absolute_two")
    values = [theory.minimax_value("absolute", 2, T) for T in case["inputs"]["T"]]
    assert values == pytest.approx(case["value"], abs=case["abs_tol"])
    assert all(absolute.cover(T) == absolute.solve(2, T)(T, np.zeros(2)) for T in range(1, 41))
    assert absolute.cover(10_002) == pytest.approx(10_002 * math.comb(10_001, 5000) / 2**10_002, rel=1e-14)


def test_log_values():
    (case,) = cases("minimax_log")
    values = [theory.minimax_value("log", N, T) for N, T in case["inputs"]["N_T"]]
    assert values == pytest.approx(case["value"], abs=case["abs_tol"])


def test_squared_values():
    (case,) = cases("minimax_squared_two")
    values = [theory.minimax_value("squared", 2, T) for T in case["inputs"]["T"]]
    assert values == pytest.approx(case["value"], abs=case["abs_tol"])
    assert not values[-1].exact


@pytest.mark.parametrize("loss", ["absolute", "log"])
def test_static_values(loss):
    (case,) = cases("minimax_static")
    advice = np.transpose(case["inputs"]["experts_N_by_T"])
    padded = np.vstack([advice, np.full((100, 3), 0.3)])
    for table in (advice, padded):
        assert theory.minimax_value(loss, table) == pytest.approx(case["value"][loss], abs=case["abs_tol"])


@pytest.mark.parametrize("case", cases("random_adversary"))
def test_random_adversary(case):
    N, T = case["inputs"]["N"], case["inputs"]["T"]
    assert theory.random_adversary_bound(N, T) == pytest.approx(
        case["value"]["absolute"], abs=case["abs_tol"]
    )
    for loss, expected in case["value"].items():
        (bound,) = (bound for bound in theory.bounds(loss, N, T).lower if "random" in bound.theorem)
        assert bound == pytest.approx(expected, abs=case["abs_tol"])


@pytest.mark.parametrize("T", [7, 999_999, 10**6])
def test_random_adversary_against_scipy(T):
    from scipy.stats import binom

    k = np.arange(T)
    cdf = binom.cdf(k, T, 0.5)
    with np.errstate(divide="ignore"):
        logs = np.where(cdf < 0.5, np.log1p(-cdf), np.log(binom.sf(k, T, 0.5)))
    for N in (5, 10**12):
        assert theory.random_adversary_bound(N, T) == pytest.approx(T / 2 - np.exp(N * logs).sum(), abs=1e-6)


def test_random_adversary_for_given_experts_is_simulated_when_large(monkeypatch):
    advice = np.random.default_rng(0).random((12, 5))
    exact = theory.random_adversary_bound(advice)
    monkeypatch.setattr(static, "MOST_ROUNDS", 5)
    simulated = theory.random_adversary_bound(advice)
    assert exact.exact and not simulated.exact
    assert abs(simulated - exact) < 4 * simulated.error < 0.02


def own_absolute(y, p):
    return abs(y - p)


def own_log(y, p):
    return -math.log(p if y else 1 - p) if p != 1 - y else math.inf


@pytest.mark.parametrize(
    ("loss", "twin", "experts", "rounds", "most"),
    [
        (own_absolute, "absolute", 2, 2, 1e-6),
        (own_absolute, "absolute", 2, 9, 1e-6),
        (own_absolute, "absolute", 3, 4, 1e-6),
        (own_absolute, "absolute", 8, 3, 1e-6),
        (own_absolute, "absolute", [[0, 1, 0.3], [0.5, 0.5, 0.5], [0.2, 1, 0.9]], 3, 1e-6),
        (own_log, "log", 2, 4, 1e-3),
        (own_log, "log", [[0, 1, 0.3], [0.2, 1, 0.9]], 2, 1e-4),
    ],
)
def test_a_users_loss_has_the_known_value_within_its_error(loss, twin, experts, rounds, most):
    value = theory.minimax_value(loss, experts, rounds)
    assert abs(value - theory.minimax_value(twin, experts, rounds)) <= value.error < most
    assert not value.exact


@pytest.mark.parametrize(
    ("loss", "points"),
    [("zero-one", 2), ("pinball:0.75", 2), (cubic, 9), (root, 9), (lambda y, p: (p - 0.25 - y / 2) ** 2, 9)],
)
def test_the_grids_agree_with_a_search_of_the_whole_tree(loss, points):
    from hedgecast.losses import resolve

    costs, own = (resolve(loss)([[0], [1]], np.linspace(0, 1, n)) for n in (points, 1025))
    moves = [costs[:, pair] for pair in itertools.product(range(points), repeat=2)]

    def worth(totals, left):
        if not left:
            return -totals.min()
        stakes = np.array([[worth(totals + move[y], left - 1) for y in (0, 1)] for move in moves])
        return (own + stakes[..., None]).max(axis=1).min(axis=1).max()

    rounds = 3 if points == 2 else 2
    assert theory.minimax_value(loss, 2, rounds) == pytest.approx(worth(np.zeros(2), rounds), abs=2e-3)


GRID = [
    *(("absolute", N, T) for N in (1, 2, 3, 4, 7, 16) for T in (0, 1, 2, 3, 5, 8)),
    *(("log", N, T) for N in (1, 2, 5, 1000, 10**12) for T in (0, 1, 4, 50, 10**6)),
    *(("squared", 2, T) for T in (1, 2, 3, 6)),
    ("absolute", 2, 10**9),
    ("absolute", 3, 200),
    ("absolute", 5, 35),
    ("brier", 16, 4),
]


def test_the_value_lies_between_all_bounds():
    for game in GRID:
        value, (lower, upper) = theory.minimax_value(*game), theory.bounds(*game)
        assert max(lower) - 1e-9 <= value <= min(upper) + 1e-9, game
        assert (theory.lower_bound(*game), theory.upper_bound(*game)) == (max(lower), min(upper))
        assert all(bound.theorem for bound in (value, *lower, *upper))


def test_the_bounds_try_vovk_at_its_best_rate():
    N, T = 1000, 30
    rates = np.geomspace(2, 20, 300)
    c = np.array([theory.least_c("squared", eta) for eta in rates])
    best = (c * math.log(N + 1) + (c * rates - 1) * T / 4).min()
    bound = theory.upper_bound("squared", N, T)
    assert bound == pytest.approx(best, rel=1e-3) and bound < 0.95 * math.log(N) / 2
    assert any("Vovk" in bound.theorem for bound in theory.bounds("pinball:0.9", 10, 100).upper)


@pytest.mark.parametrize("loss", ["hellinger", "pinball:0.9", "squared", cubic, quartic, root, "zero-one"])
def test_bounds_are_ordered_for_any_loss(loss):
    from hedgecast.losses import resolve

    loss = resolve(loss)
    for N, T in [(1, 5), (2, 1), (3, 7), (100, 3), (10**12, 10**6)]:
        lower, upper = theory.bounds(loss, N, T)
        assert (N > 1) == (lower[0] > 0)
        assert lower[0] <= upper[0] + 1e-9


def test_general_bounds_recover_the_known_rates():
    half = theory.lower_bound("pinball:0.5", 10, 1000)
    assert half == pytest.approx(theory.lower_bound("absolute", 10, 1000) / 2)
    assert theory.lower_bound(root, 2, 1000) == pytest.approx((math.sqrt(0.5) - 0.5) * 1000)
    assert theory.lower_bound("zero-one", 2, 1000) == 500
    growth = theory.lower_bound(quartic, 2, 10**6) / theory.lower_bound(quartic, 2, 1000)
    assert growth == pytest.approx(10, rel=0.02)  # T^(1/3)


def test_tuned_bounds():
    (case,) = cases("tuning")
    upper = theory.bounds("absolute", case["inputs"]["N"], case["inputs"]["T"]).upper
    names = ["hoeffding_regret", "complement_regret", "vovk_regret", "wmc_regret"]
    assert upper[:4] == pytest.approx([case["value"][name] for name in names], abs=case["abs_tol"])


@pytest.mark.parametrize(
    "game",
    [
        ("absolute", 50, 500),
        ("absolute", 3, 10**9),
        ("squared", 2, 10**4),
        ("squared", 7, 5),
        ("hellinger", 10**12, 50),
    ],
)
def test_a_refusal_gives_the_bounds(game):
    with pytest.raises(HedgecastError) as refusal:
        theory.minimax_value(*game)
    assert f"at least {theory.lower_bound(*game):.6g}" in str(refusal.value)
    assert f"at most {theory.upper_bound(*game):.6g}" in str(refusal.value)


@pytest.mark.parametrize(
    ("game", "words"),
    [
        (("absolute", 0, 5), "experts must be"),
        (("absolute", 2.5, 5), "experts must be"),
        (("absolute", 2, -1), "rounds must be"),
        (("absolute", 2), "rounds must be"),
        (("absolute", 2, math.nan), "rounds must be"),
        (("absolute", [[0, 2]]), r"holds 2.0 at \[0, 1\]"),
        (("absolute", [0, 1]), "row per round"),
        (("absolute", [[0, 1]], 2), "covers 1 rounds"),
        (("absolute", [[0, 1]] * 40), "too large"),
        (("percentage", 2, 2), "no game"),
    ],
)
def test_bad_games_are_refused(game, words):
    with pytest.raises(HedgecastError, match=words):
        theory.minimax_value(*game)


def test_a_bound_keeps_its_theorem_when_pickled():
    bound = theory.upper_bound("log", 1e3, 1e6)
    assert pickle.loads(pickle.dumps(bound)).theorem == bound.theorem != ""
