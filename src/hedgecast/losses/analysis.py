"""Which regret a loss allows, on binary outcomes and forecasts in [0, 1].

With l0(p) = loss(0, p) and l1(p) = loss(1, p), where l0' > 0 > l1',

    S = l0' l1'' - l1' l0''      R = (l0' l1'^2 - l1' l0'^2) / S      c = sup R

S has the sign of the curvature of the curve p -> (l0, l1), and that decides how the minimax
regret V grows (Haussler, Kivinen and Warmuth 1998).
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats
from hedgecast.errors import SettingError
from hedgecast.losses import Loss, LossLike, resolve

EPSILON = 2.0**-52
RESOLVED = 1e-4  # a curvature counts if its rounding error is below this, in units of the loss
STRETCH = 20  # this many points make an interval
MARGIN = 1.001  # a numerical c can come out slightly low

# Each verdict's regime, and the assumption that fails.
VERDICTS = {
    "mixable": ("log", None),
    "degenerate_point": ("sixth-root", "S > 0 fails: S is 0 at a point, so R is unbounded there"),
    "flat": ("sqrt", "S > 0 fails: S is 0 on an interval, where the loss has no curvature"),
    "nonconvex": ("sqrt", "S > 0 fails: S is negative somewhere, so regret may even grow linearly"),
    "unbounded_c": ("unknown", "c < infinity fails: S > 0, but R grows without limit near 0 or 1"),
    "invalid": ("unknown", "l0' > 0 > l1' fails: loss(0, p) must rise with p, and loss(1, p) must fall"),
    "not_finite": ("unknown", "the loss is not a finite number for both outcomes and all p between 0 and 1"),
    "inconclusive": ("unknown", "smoothness may fail: the curvature does not settle as the grid is refined"),
}
GROWTH = {
    "log": "V <= c ln N for every T, and no smaller constant holds for all N and T",
    "sixth-root": "V grows at least as T^(1/6) sqrt(ln N)",
    "sqrt": "V grows at least as sqrt(T ln N)",
    "unknown": "none of the three theorems applies",
}


def binary(loss: Loss, p: ArrayLike) -> Floats:
    """l0(p) and l1(p), stacked. A formula that is 0 ln 0 or the like at an end gets its limit there."""
    p = np.asarray(p, float)
    costs = np.array([loss(0.0, p), loss(1.0, p)], float)
    if np.isnan(costs).any():
        for y, beside in enumerate((1e-300, 1 - EPSILON / 2)):
            limit = np.where(p == y, loss(y, beside), np.where(p == 1 - y, math.inf, math.nan))
            costs[y] = np.where(np.isnan(costs[y]), limit, costs[y])
    return costs


def logistic(limit: float, points: int) -> Floats:
    """Probabilities whose log odds are equally spaced on [-limit, limit]."""
    return 1 / (1 + np.exp(-np.linspace(-limit, limit, points)))


@np.errstate(all="ignore")
def monotone(loss: Loss) -> bool:
    """Whether l0 never falls and l1 never rises, as far as a fine grid shows."""
    costs = binary(loss, logistic(12, 2401))
    noise = 8 * EPSILON * (abs(_unit(loss)) + abs(costs[:, 1:]))
    return bool((np.diff(costs) * [[1], [-1]] >= -noise).all())


@dataclass(frozen=True)
class Analysis:
    """What `analyze` found. If it is not `exact`, it is numerical evidence and no proof."""

    loss: Loss
    verdict: str  # a key of VERDICTS
    c: float  # infinite unless the verdict is "mixable"
    exact: bool
    floor: float = 0.0  # the size of the numbers whose rounding errors the loss's small values carry
    regime: str = field(init=False)  # "log", "sixth-root", "sqrt" or "unknown"
    failed: str | None = field(init=False)  # the assumption that fails, if one does

    def __post_init__(self) -> None:
        regime, failed = VERDICTS[self.verdict]
        vars(self).update(regime=regime, failed=failed)  # They are fields so that printing shows them.

    @property
    def growth(self) -> str:
        """What the regime says about the minimax regret V."""
        return GROWTH[self.regime]

    @property
    def safe_c(self) -> float:
        """c, with a margin for its error if it is numerical."""
        return self.c if self.exact else self.c * MARGIN

    @np.errstate(all="ignore")
    def S(self, p: ArrayLike) -> Any:
        """l0' l1'' - l1' l0'' at p, a number or an array."""
        p = _inside(p)
        if forms := self.loss.closed_forms():
            return _plain(forms.S(p))
        step = 4e-3 * np.minimum(p, 1 - p)
        costs = binary(self.loss, p[..., None] + step[..., None] * np.arange(-2, 3))
        first, second = costs @ [1, -8, 0, 8, -1] / 12, costs @ [-1, 16, -30, 16, -1] / 12
        bend = first[0] * second[1] - first[1] * second[0]
        noise = 8 * EPSILON * (abs(costs).max(axis=(0, -1)) + abs(_unit(self.loss))) * abs(first).sum(axis=0)
        return _plain(np.where(abs(bend) <= noise, 0.0, bend / step**3))

    @np.errstate(all="ignore")
    def R(self, p: ArrayLike) -> Any:
        """(l0' l1'^2 - l1' l0'^2) / S at p: infinite where S is 0, NaN where the loss is level."""
        p = _inside(p)
        if forms := self.loss.closed_forms():
            return _plain(forms.R(p))
        ratio, unit = np.full(p.shape, math.nan), _unit(self.loss)
        for share in (0.3, 0.03, 3e-3, 5e-4):  # the finest step that rounding allows has the last word
            step = share * np.minimum(p, 1 - p)
            costs = binary(self.loss, p[..., None] + step[..., None] * np.arange(-1, 2))
            kappa, error, resolved = (part[..., 0] for part in _curvature(costs, unit, self.floor))
            ratio = np.where(resolved, np.where(abs(kappa) <= error, math.inf, 1 / kappa), ratio)
        return _plain(ratio)


def analyze(loss: LossLike) -> Analysis:
    """S, R, c and the regime of a loss, given by name or as a function `loss(y, p)`.

    >>> squared = analyze("squared")
    >>> squared.S(0.3), squared.R(0.3), squared.c, squared.regime
    (4.0, 0.42, 0.5, 'log')
    >>> analyze("absolute").failed
    'S > 0 fails: S is 0 on an interval, where the loss has no curvature'
    """
    chosen = resolve(loss)
    if chosen.classes:
        raise SettingError(f"The theory is about binary outcomes, not classes. Use the loss {chosen.name!r}.")
    if forms := chosen.closed_forms():
        return Analysis(chosen, "mixable" if math.isfinite(forms.c) else "flat", forms.c, exact=True)
    # A loss such as |y - p|^8 has its largest R where it is tiny, yet computed to full precision. One such as
    # 1 - sqrt(p) has the rounding errors of 1 in its small values, and those must not be read as curvature.
    verdict, c = _classify(chosen, 0.0)
    floor = 0.0 if verdict in ("mixable", "not_finite") else _unit(chosen)
    if floor:
        verdict, c = _classify(chosen, floor)
    return Analysis(chosen, verdict, c, False, floor)


def _classify(loss: Loss, floor: float) -> tuple[str, float]:
    """Compare the least curvature on a grid, on a finer one, and on one that reaches nearer the ends."""
    scans = [binary(loss, logistic(*grid)) for grid in ((8, 401), (8, 1601), (12, 2401))]
    if not all(np.isfinite(costs).all() for costs in scans):
        return "not_finite", math.inf
    unit = _unit(loss)
    if not (unit > 0 and monotone(loss)):
        return "invalid", math.inf
    least = []
    for costs in scans:
        kappa, error, resolved = _curvature(costs, unit, floor)
        if (resolved & (kappa < -error)).any():
            return "nonconvex", math.inf
        if _stretch(abs(kappa[resolved]) <= error[resolved]):
            return "flat", math.inf
        least.append(kappa[resolved].min() if resolved.sum() >= STRETCH else math.nan)
    # Where only one of the two moves, the curve is straight, but the logarithm above cannot tell.
    level = np.diff(scans[0]) == 0
    if np.isnan(least).any() or _stretch(level[0] != level[1]):
        return "invalid" if level.any() else "inconclusive", math.inf
    coarse, fine, wide = least
    if fine < coarse / 2:
        return "degenerate_point", math.inf
    if wide < fine / 2:
        return "unbounded_c", math.inf
    return ("mixable", float(1 / wide)) if max(least) <= 1.01 * min(least) else ("inconclusive", math.inf)


def _curvature(costs: Floats, unit: float, floor: float) -> tuple[Floats, Floats, Any]:
    """1/R between neighbouring points, its rounding error, and where that error is small enough.

    1/R = d ln(l0' / -l1') / d(l0 - l1) needs no derivative in p. The definition of R is 0/0
    wherever the curve is traced with speed 0.
    """
    l0, l1 = costs
    with np.errstate(all="ignore"):
        rise, fall = np.diff(l0), -np.diff(l1)
        noise = EPSILON * ((floor + abs(l0[..., 1:])) / abs(rise) + (floor + abs(l1[..., :-1])) / abs(fall))
        width = (rise[..., 1:] + rise[..., :-1] + fall[..., 1:] + fall[..., :-1]) / 2
        kappa = np.diff(np.log(rise / fall)) / width
        error = 8 * (noise[..., 1:] + noise[..., :-1]) / width
    return kappa, error, np.isfinite(kappa) & (error > 0) & (error * unit < RESOLVED)


def _unit(loss: Loss) -> float:
    """The scale of the loss: how much l0 - l1 gains from p = 0.1 to 0.9."""
    l0, l1 = binary(loss, [0.1, 0.9])
    return float(np.diff(l0 - l1)[0])


def _stretch(flags: Any) -> bool:
    return len(flags) >= STRETCH and np.convolve(flags, np.ones(STRETCH), "valid").max() == STRETCH


def _inside(p: ArrayLike) -> Floats:
    points = np.asarray(p, float)
    if not ((points > 0) & (points < 1)).all():
        raise SettingError(f"S and R are defined for p strictly between 0 and 1, but got {points}.")
    return points


def _plain(values: Any) -> Any:
    return values if np.ndim(values) else float(values)
