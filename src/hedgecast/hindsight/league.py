"""A table of the models as hubs print it: the weighted interval score (WIS), its three parts, and coverage.

With levels tau that pair up around the median, WIS is the mean over levels of twice the pinball loss. Overprediction
is what the lower quantiles and the median lie above the outcome, underprediction is what the upper ones lie below it,
and dispersion, the weighted width of the intervals, is the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgecast.compiled import Floats, Ints
from hedgecast.hindsight.coverage import central_intervals
from hedgecast.hindsight.skill import relative_skill
from hedgecast.hindsight.summary import Summary
from hedgecast.losses import Pinball
from hedgecast.messages import strict

PARTS = ("dispersion", "overprediction", "underprediction")


@dataclass(frozen=True, eq=False)
class League:
    forecasts: dict[str, Floats]  # each model's quantiles (T, K), with NaN where it gave none
    ours: str  # the ensemble's name among them
    baseline: str | None

    def scores(
        self, outcomes: Floats, levels: tuple[float, ...], rows: Ints | slice = slice(None)
    ) -> Summary:
        """Each model's scores on some rounds, the best first.

        A forecast is scored if it has all the levels that most forecasts have. Relative WIS is pairwise relative
        skill, divided by the baseline's if there is one.

        >>> table = League({"a": np.array([[1.0, 2.0, 5.0]])}, "a", None).scores(np.zeros(1), (0.25, 0.5, 0.75))
        >>> [round(table["models"]["a"][key], 3) for key in ("wis", *PARTS)]
        [2.0, 0.667, 1.333, 0.0]
        """
        known = np.arange(outcomes.size)[rows]
        known = known[~np.isnan(outcomes[known])]
        quantiles = np.array([one[known] for one in self.forecasts.values()])
        given = np.count_nonzero(~np.isnan(quantiles), axis=(0, 1))
        usual = 2 * given > given.max()
        errors, tau = quantiles[..., usual] - outcomes[known, None], np.array(levels)[usual]
        losses = 2 * Pinball()(0.0, errors, tau).mean(axis=2)
        skill = dict(zip(self.forecasts, relative_skill(losses.T), strict=True))
        entries = zip(self.forecasts, _entries(errors, tau, losses), strict=True)
        models = {name: entry for name, entry in entries if entry["rounds"]}
        baseline = self.baseline if self.baseline in models else None
        unit = 1.0 if baseline is None else skill[baseline]
        order = sorted(models, key=skill.__getitem__)
        ranked = {name: {"relative_wis": skill[name] / unit, **models[name]} for name in order}
        return strict({"baseline": baseline, "models": ranked})


def _entries(errors: Floats, tau: Floats, losses: Floats) -> Iterator[Summary]:
    """Each model's entry, from its quantiles less the outcomes (N, T, K) and its WIS in each round (N, T)."""
    present = ~np.isnan(losses)
    rounds, ends = present.sum(axis=1), central_intervals(tau.tolist())

    def mean(values: NDArray[Any]) -> Floats:
        return np.sum(values, axis=1, where=present, dtype=float) / np.maximum(rounds, 1)

    # Each level's share of the overprediction. The median is both a lower and an upper end.
    lower = (np.sign(0.5 - tau) + 1) / 2
    wis, over = mean(losses), 2 * mean(np.einsum("ntk,k->nt", errors.clip(0), lower / tau.size))
    under = 2 * mean(np.einsum("ntk,k->nt", (-errors).clip(0), (1 - lower) / tau.size))
    parts = np.column_stack([(wis - over - under).clip(0), over, under])
    if 2 * len(ends) + (0.5 in tau) < tau.size:  # The levels do not pair up.
        parts[:] = np.nan
    inside = {
        f"{100 * level:.6g}": mean((errors[..., low] <= 0) & (errors[..., high] >= 0)).tolist()
        for level, (low, high) in ends.items()
    }
    for i, own in enumerate(parts.tolist()):
        coverage = {interval: shares[i] for interval, shares in inside.items()}
        yield {"rounds": rounds[i], "wis": wis[i], **dict(zip(PARTS, own, strict=True)), "coverage": coverage}
