"""Pairwise relative skill: a ranking of experts who did not all forecast the same rounds.

Two experts are compared by the ratio of their summed losses on the rounds that both forecast. An expert's
relative skill is the geometric mean of its ratios to everyone with whom it shares a round, itself included.
Lower is better, and 1 is average. Forecast hubs rank their teams in this way.
"""

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats, Mask

MOST_EXPERTS = 1000  # With more, the table of all pairs would be larger than most jobs.
HUGE = 1e200  # stands for an infinite loss, which would give NaN when multiplied by an absence


def relative_skill(losses: ArrayLike) -> Floats:
    """Each expert's relative skill, from losses of shape (rounds, experts) that are NaN where it was absent.

    >>> relative_skill([[1, 4, np.nan], [50, np.nan, np.nan]]).tolist()
    [0.5, 2.0, nan]
    """
    given = np.asarray(losses, float).T
    present = ~np.isnan(given)
    return skill_from_pairs(pair_sums(given, present), present.any(axis=1))


def pair_sums(losses: Floats, present: Mask) -> Floats:
    """Entry (i, j) is expert i's summed loss on the rounds that j forecast too. Both arguments are (N, T)."""
    present = np.ascontiguousarray(present)
    own = np.fmin(losses, HUGE) * present  # Where absences are scattered, this is far quicker than np.where.
    # Consecutive rounds often have the same experts, and summing those first shortens the product.
    starts = np.flatnonzero(np.append(True, (present[:, 1:] != present[:, :-1]).any(axis=0)))
    if 8 * starts.size < own.shape[1]:
        own, present = np.add.reduceat(own, starts, axis=1), present[:, starts]
    return own @ present.T.astype(float)


def skill_from_pairs(pairs: Floats | None, present: Mask) -> Floats:
    """Relative skill from `pair_sums`, or from one column of summed losses if nobody was ever absent.

    It is NaN for an expert who was never `present`, and for all if there are no sums or one is negative.
    """
    if pairs is None or (pairs < 0).any():
        return np.full(present.size, np.nan)
    # A sum of zero or infinity counts as a hundred times beyond all others, so that ratios stay finite.
    usual = pairs[(pairs > 0) & (pairs < HUGE)]
    low, high = (usual.min(), usual.max()) if usual.size else (1.0, 1.0)
    logs = np.log(np.fmin(pairs, 100 * high).clip(low / 100))
    if pairs.shape[1] == 1:
        return np.where(present, np.exp(logs[:, 0] - logs.mean()), np.nan)
    met = (pairs > 0) | (pairs.T > 0) | np.eye(present.size, dtype=bool)
    return np.where(present, np.exp((logs - logs.T).mean(axis=1, where=met)), np.nan)
