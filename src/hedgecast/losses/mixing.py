"""c(eta): the least c for which some forecast always matches a mixture of experts.

Experts x_i with weights w_i leave the forecaster a budget of -c ln sum_i w_i exp(-eta loss(y, x_i))
for each outcome y. The two sums range over the convex hull of the curve (e^(-eta l0), e^(-eta l1)),
so the hardest rounds have one expert, or two that span a dent in that curve.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.errors import SettingError
from hedgecast.losses import Loss, LossLike, resolve
from hedgecast.losses.analysis import analyze, binary, logistic, monotone

FAR, NEAR = 20.0, 12.0  # log odds: of the most lopsided weights tried, and of those they are compared with
DENTS = 8  # rounding makes any number of tiny ones


class Mixtures(NamedTuple):
    """Rounds of two experts, one per row."""

    experts: Floats
    weights: Floats


def least_c(loss: LossLike, eta: float) -> float:
    """The least c for which Vovk(c, eta) never fails. It is infinite if no c is enough.

    Exact for squared, log and absolute loss, and for a named loss at eta <= 1 / c. Otherwise
    numerical: to about 1e-6, unless the hardest round is a limit of ever more lopsided weights.

    >>> round(least_c("absolute", eta=1.0), 5), least_c("squared", eta=2.0)
    (1.31619, 0.5)
    """
    chosen = resolve(loss)
    exact = exact_least_c(chosen, eta)
    return hardest(chosen, eta)[0] if exact is None else exact


def exact_least_c(loss: Loss, eta: float) -> float | None:
    """c(eta), if it has a closed form."""
    positive(eta=eta)
    forms = loss.closed_forms()
    if forms and forms.c * eta <= 1:
        return 1 / eta
    return forms.least_c(eta) if forms and forms.least_c else None


def positive(**numbers: float) -> None:
    for name, number in numbers.items():
        if not (isinstance(number, int | float | np.number) and 0 < number < math.inf):
            raise SettingError(f"{name} must be a positive number, but got {number!r}.")


def require_monotone(loss: Loss) -> None:
    """Refuse a loss whose affordable forecasts need not form an interval."""
    if loss.classes or not (loss.closed_forms() or monotone(loss)):
        raise SettingError(
            f"Vovk's algorithm cannot use the loss {loss}: {analyze(loss).failed}. Try squared loss."
        )


def budgets(costs: Floats, weights: Floats, eta: float) -> Floats:
    """-ln sum_i w_i exp(-eta cost_i) over the last axis, accurate when tiny and when huge."""
    with np.errstate(divide="ignore", invalid="ignore"):
        lost = (weights * np.expm1(-eta * costs)).sum(axis=-1)
        large = -np.logaddexp.reduce(np.log(weights) - eta * costs, axis=-1)
        return np.where(lost > -0.5, -np.log1p(lost), large)


def hardest(loss: Loss, eta: float) -> tuple[float, Mixtures]:
    """c(eta) by search, and the rounds that come closest to needing it."""
    require_monotone(loss)
    p = np.concatenate([[0], logistic(NEAR, 20001), [1]])
    costs = binary(loss, p)
    if costs.min() < -1e-12 * abs(costs[:, 10001]).max():
        raise SettingError(f"The loss {loss} can be negative, so c(eta) means nothing. Add a constant to it.")
    corners = _hull(np.expm1(-eta * costs))
    dents = sorted((pair for pair in pairwise(corners) if pair[1] - pair[0] > 1), key=lambda d: d[0] - d[1])
    least, found = 1 / eta, [_mix(0.5, 0.5, np.zeros(1))]
    for low, high in p[np.array(dents[:DENTS], int)].reshape(-1, 2):
        odds = np.linspace(-FAR, FAR, 81)
        found.append(_mix(low, high, odds))
        needed = _needed(loss, eta, found[-1])
        best = int(needed.argmax())
        if best in (0, 80):  # the supremum is a limit, which can be approached as slowly as 1 / log odds
            far, near = needed[best], needed[abs(odds - np.sign(odds[best]) * NEAR).argmin()]
            least = max(least, math.inf if far > 2 * near else far + (far - near) * NEAR / (FAR - NEAR))
            continue
        for width in (0.5, 1e-2, 2e-4):
            odds = odds[best] + np.linspace(-width, width, 101)
            needed = _needed(loss, eta, _mix(low, high, odds))
            best = int(needed.argmax())
        found.append(_mix(low, high, odds[best : best + 1]))
        least = max(least, needed[best])
    return float(least), Mixtures(*map(np.concatenate, zip(*found, strict=True)))


def _mix(low: float, high: float, odds: Floats) -> Mixtures:
    return Mixtures(np.tile([low, high], (len(odds), 1)), 1 / (1 + np.exp(np.outer(odds, [1, -1]))))


def _needed(loss: Loss, eta: float, rounds: Mixtures) -> Floats:
    """For each round, the least c that leaves a forecast: min over p of max over y of loss / budget."""
    allowed = budgets(binary(loss, rounds.experts), rounds.weights, eta)
    low, high = rounds.experts.T
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(90):
            middle = (low + high) / 2
            shares = binary(loss, middle) / allowed
            above = shares[0] > shares[1]
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        return np.fmin(*(np.fmax(*(binary(loss, p) / allowed)) for p in (low, high)))


def _hull(curve: Floats) -> list[int]:
    """The positions of the corners on the outer side of the curve's convex hull."""
    x, y = curve.tolist()
    corners: list[int] = []
    for k in range(len(x)):
        while len(corners) > 1:
            i, j = corners[-2:]
            if (x[j] - x[i]) * (y[k] - y[j]) > (y[j] - y[i]) * (x[k] - x[j]):
                break
            corners.pop()
        corners.append(k)
    return corners
