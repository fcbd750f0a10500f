"""A table of the models as hubs print it: the weighted interval score (WIS), its three parts, and coverage.

With levels tau that pair up around the median, WIS is the mean over levels of twice the pinball loss. Overprediction
is what the lower quantiles and the median lie above the outcome, underprediction is what the upper ones lie below it,
and dispersion, the weighted width of the intervals, is the rest.
"""

from typing import Any

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.hindsight.skill import relative_skill
from hedgecast.losses import Pinball
from hedgecast.messages import strict

PARTS = ("dispersion", "overprediction", "underprediction")


def league(
    forecasts: dict[str, Floats], outcomes: Floats, levels: tuple[float, ...], baseline: str | None
) -> dict[str, Any]:
    """Each model's scores, the best first, from its quantiles (T, K), which are NaN where it gave none.

    A forecast is scored if it has all the levels that most forecasts have. Relative WIS is pairwise relative
    skill, divided by the baseline's if there is one.

    >>> table = league({"a": np.array([[1.0, 2.0, 5.0]])}, np.array([0.0]), (0.25, 0.5, 0.75), None)
    >>> [round(table["models"]["a"][key], 3) for key in ("wis", *PARTS)]
    [2.0, 0.667, 1.333, 0.0]
    """
    scored = ~np.isnan(outcomes)
    given = sum(np.count_nonzero(~np.isnan(one[scored]), axis=0) for one in forecasts.values())
    usual = 2 * np.array(given) > np.max(given)
    tau, y = np.array(levels)[usual], outcomes[scored, None]
    # Each level's share of the overprediction. The median is both a lower and an upper end.
    lower = (tau < 0.5) + (tau == 0.5) / 2
    pairs = [(i, j) for i, j in np.argwhere(np.isclose(tau[:, None] + tau, 1))[::-1] if i < j]
    symmetric = np.allclose(tau + tau[::-1], 1)

    models, losses = {}, []
    for name, all_levels in forecasts.items():
        quantiles = all_levels[scored][:, usual]
        wis = 2 * Pinball()(y, quantiles, tau).sum(axis=1) / max(tau.size, 1)
        present = ~np.isnan(quantiles).any(axis=1)
        if not present.any():
            continue
        errors = (quantiles - y)[present]
        over, under = 2 * (errors.clip(0) * lower).mean(), 2 * ((-errors).clip(0) * (1 - lower)).mean()
        score = wis[present].mean()
        parts = (max(score - over - under, 0.0), over, under) if symmetric else (None,) * 3
        coverage = {
            f"{100 * (tau[j] - tau[i]):.6g}": ((errors[:, i] <= 0) & (errors[:, j] >= 0)).mean()
            for i, j in pairs
        }
        models[name] = {"rounds": present.sum(), "wis": score, **dict(zip(PARTS, parts, strict=True))}
        models[name]["coverage"] = coverage
        losses.append(np.where(present, wis, np.nan))
    skill = dict(zip(models, relative_skill(np.transpose(losses)), strict=True)) if models else {}
    baseline = baseline if baseline in skill else None
    unit = 1.0 if baseline is None else skill[baseline]
    ranked = {
        name: {"relative_wis": skill[name] / unit, **models[name]}
        for name in sorted(skill, key=skill.__getitem__)
    }
    return strict({"baseline": baseline, "models": ranked})
