"""The audit of a promise from the output alone, and the adversary that tests it. Neither uses hedgecast."""

import warnings

import numpy as np


def losses(loss, levels, y, p):
    """Each round's loss for forecasts (T, K); NaN without an outcome or a forecast.

    `levels` are quantile levels under pinball loss, and else the classes if there are several.
    """
    y = np.asarray(y, float)[:, None]
    happened = (
        y if levels is None or loss == "pinball" else np.where(np.isnan(y), np.nan, y == np.array(levels))
    )
    if loss == "log":
        p = p.clip(2.0**-50, 1 - 2.0**-50)
        each = -happened * np.log(p) - (0 if levels else (1 - happened) * np.log(1 - p))
    elif loss == "pinball":
        each = np.maximum(np.array(levels) * (y - p), (np.array(levels) - 1) * (y - p))
    else:
        each = abs(happened - p) ** (1 if loss == "absolute" else 2)
    parts = (~np.isnan(each)).sum(axis=1)
    return np.where(parts, np.nansum(each, axis=1), np.nan) / (
        np.maximum(parts, 1) if loss == "pinball" else 1
    )


def plain_mean(forecasts):
    """The mean (T, K) of forecasts (T, K, N), with crossed quantiles left as they are."""
    with warnings.catch_warnings(action="ignore"):
        return np.nanmean(forecasts, axis=2)


def running_ratios(ours, theirs, known, group=None):
    """Our summed loss over the reference's, in each group, after each time at which outcomes became known."""
    scored, ratios = ~np.isnan(ours + theirs), []
    group = np.zeros(len(ours)) if group is None else np.asarray(group)
    for one in np.unique(group[scored]):
        rows = np.flatnonzero(scored & (group == one))
        rows = rows[np.argsort(known[rows], kind="stable")]
        ends = np.append(known[rows][1:] != known[rows][:-1], True)
        mine, other = ours[rows].cumsum()[ends], theirs[rows].cumsum()[ends]
        ratios += np.divide(mine, other, out=np.where(mine > 0, np.inf, 0.0), where=other > 0).tolist()
    return np.array(ratios)


def audit(share, ours, theirs, known, group=None):
    """Assert that the promise held at every time, in each group and in all. Returns the groups' highest ratio."""
    worst = running_ratios(ours, theirs, known, group).max(initial=0)
    assert worst <= 1 + share, f"The ratio reached {worst}."
    assert running_ratios(ours, theirs, known).max(initial=0) <= 1 + share
    return worst


def worst_outcome(share, loss, levels, issued, reference):
    """The outcome that adds most to our loss less 1 + share times the reference's, found by search."""

    def excess(y):
        ours, theirs = (losses(loss, levels, y, np.tile(p, (len(y), 1))) for p in (issued, reference))
        return ours - (1 + share) * theirs

    if loss in ("brier", "log") and levels:
        return float(excess(np.array(levels, float)).argmax())
    reach = 2 * abs(issued - reference).max() / share
    low, high = (0, 1) if loss in ("brier", "log") else (reference.min() - reach, reference.max() + reach)
    for _ in range(6):
        grid = np.linspace(low, high, 101)
        best = excess(grid).argmax()
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, 100)]
    finalists = np.append(reference, grid[best])
    return float(finalists[excess(finalists).argmax()])
