"""Vovk's algorithm from the inside: when it can fail, and what it computes in each round."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgecast import losses
from hedgecast.compiled import Floats
from hedgecast.engine.checks import checked_prior
from hedgecast.losses import Loss, LossLike
from hedgecast.losses.analysis import binary
from hedgecast.losses.mixing import budgets, exact_least_c, hardest, positive
from hedgecast.rules import Vovk
from hedgecast.rules.vovk import choose
from hedgecast.theory.game import probabilities


class Round(NamedTuple):
    """One round of Vovk(c, eta). Its forecast must lie in [lo, hi]."""

    experts: tuple[float, ...]
    weights: tuple[float, ...]
    delta0: float
    delta1: float
    lo: float
    hi: float
    fails: bool

    def __str__(self) -> str:
        mix = " and ".join(
            f"{x:.6g} (weight {w:.6g})" for x, w in zip(self.experts, self.weights, strict=True)
        )
        return f"experts at {mix} call for a forecast of at least {self.lo:.9g} and at most {self.hi:.9g}"


@dataclass(frozen=True)
class Realizability:
    """True if Vovk(c, eta) never fails. Otherwise `witness` is a round on which it does."""

    least_c: float
    exact: bool
    witness: Round | None

    def __bool__(self) -> bool:
        return self.witness is None


def vovk_round(
    loss: LossLike, c: float, eta: float, experts: ArrayLike, weights: ArrayLike | None = None
) -> Round:
    """The budgets and the feasible interval for these experts' forecasts and weights (default: equal).

    >>> found = vovk_round("absolute", c=1, eta=1, experts=[0, 1])
    >>> round(found.lo, 5), round(found.hi, 5), found.fails
    (0.62011, 0.37989, True)
    """
    chosen, x = losses.resolve(loss), probabilities(experts, None)
    Vovk(c=c, eta=eta).constants(chosen, x.size)
    w = checked_prior(weights, x.size)
    return round_of(chosen, c, eta, x, w / w.sum())


def realizable(loss: LossLike, c: float, eta: float) -> Realizability:
    """Whether Vovk(c, eta) never fails, which is when c >= `least_c(loss, eta)`.

    >>> bool(realizable("squared", c=0.5, eta=2.0))
    True
    >>> witness = realizable("absolute", c=1.0, eta=1.0).witness
    >>> witness.experts, round(witness.lo, 3), round(witness.hi, 3)
    ((0.0, 1.0), 0.62, 0.38)
    """
    positive(c=c)
    chosen = losses.resolve(loss)
    exact = exact_least_c(chosen, eta)
    if exact is not None and c >= exact * (1 - 1e-12):
        return Realizability(exact, True, None)
    least, mixtures = hardest(chosen, eta)
    rounds = (round_of(chosen, c, eta, x, w) for x, w in zip(*mixtures, strict=True))
    worst = max(rounds, key=lambda found: (found.fails, found.lo - found.hi))
    return Realizability(exact or least, exact is not None, worst if exact or worst.fails else None)


def complement_trick(forecasts: ArrayLike) -> tuple[Floats, Vovk]:
    """The forecasts (T, N) with an expert who says 1 minus the first, and the rule to replay them with.

    Under absolute loss those two experts' losses sum to T, so T/2 is a valid budget, and
    regret <= sqrt(T ln(N+1) / 2) + log2(N+1) / 2.

    >>> complement_trick([[0.25], [1.0]])[0].tolist()
    [[0.25, 0.75], [1.0, 0.0]]
    """
    x = probabilities(forecasts, None, None)
    return np.column_stack([x, 1 - x[:, 0]]), Vovk(budget=max(len(x), 1) / 2)


def round_of(loss: Loss, c: float, eta: float, x: Floats, w: Floats) -> Round:
    """`vovk_round` for arguments that are already checked."""
    delta0, delta1 = (c * budgets(binary(loss, x), w, eta)).tolist()
    forecast, lo, hi = choose(delta0, delta1, c, loss, loss.parameter)
    loss.check()
    return Round(tuple(x.tolist()), tuple(w.tolist()), delta0, delta1, lo, hi, math.isnan(forecast))
