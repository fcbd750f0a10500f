"""Whether an expert's error has grown, or has only had a wild day or a bad spell.

The evidence is a Bayes factor for a tripled error against an unchanged one. Both sides average over the same
models of the errors: with light or heavy tails, with or without a bias, and from independent to very persistent.
While the errors follow such a model the factor is an e-value, so it may be looked at every day.
"""

from math import lgamma

import numpy as np

from hedgecast.compiled import Floats

WINDOWS = (5, 7, 10, 14, 21, 28)  # periods ago that a change may have begun
BASELINE = 180  # periods before that
FEWEST = 14
EVIDENCE = 7.0  # the logarithm of the Bayes factor that is believed
WILD = 6  # usual errors, beyond which one day adds nothing to the growth

# Each parameter of the models has an axis of its own, and the last axis is for the periods.
_PERSISTENCE = np.reshape([0, 0.4, 0.6, 0.75, 0.85, 0.95], (-1, 1, 1, 1, 1))
_BIAS = np.reshape([0, 1], (-1, 1, 1, 1))  # in usual errors
_FREEDOM = np.reshape([1, 2, 4, 8, 50], (-1, 1, 1))
_SPREAD = np.geomspace(0.15, 1.8, 16).reshape(-1, 1)
# The logarithm of Student's density at 0, but for a constant.
_PEAK = np.vectorize(lambda n: lgamma((n + 1) / 2) - lgamma(n / 2))(_FREEDOM) - np.log(_FREEDOM) / 2


@np.errstate(all="ignore")  # An expert may have no errors to divide by.
def grown(errors: Floats) -> dict[int, tuple[int, float]]:
    """The experts whose errors (periods, experts) have clearly doubled, each with the window and the factor."""
    suspects: dict[int, list[tuple[int, float]]] = {}
    for window in WINDOWS:
        before, since = errors[:-window][-BASELINE:], errors[-window:]
        days, told = np.isfinite(before).sum(axis=0), np.isfinite(since).sum(axis=0)
        level = np.nansum(before, axis=0) / days
        growth = np.nansum(np.minimum(since, WILD * level), axis=0) / told / level
        lasting = 2 * (since > level).sum(axis=0) > told
        for i in np.flatnonzero((growth >= 2) & lasting & (days >= max(window, FEWEST))):
            others = np.delete(growth, i)
            others = others[np.isfinite(others)]
            if not others.size or growth[i] >= 1.5 * np.median(others):  # Else the series has become harder.
                suspects.setdefault(int(i), []).append((window, float(np.nanmean(since[:, i]) / level[i])))
    found = {}
    for expert, candidates in suspects.items():
        evidence = _evidence(errors[:, expert], [window for window, _ in candidates])
        if evidence.max() >= EVIDENCE:
            found[expert] = candidates[evidence.argmax()]
    return found


def _evidence(errors: Floats, windows: list[int]) -> Floats:
    """For each window, the logarithm of the Bayes factor for errors that tripled so many periods ago."""
    given = np.isfinite(errors) & (errors > 0)  # Exact hits, as among counts, say nothing of the scale.
    lengths = np.array([given[-window:].sum() for window in windows])
    errors, longest = errors[given], lengths.max()
    if not longest or len(errors) - longest < FEWEST // 2:
        return np.zeros(len(windows))
    errors = errors / errors[:-longest].mean()

    def expected(errors: Floats) -> Floats:
        return np.asarray(_BIAS + _PERSISTENCE * (errors[:-1] - _BIAS))

    usual = errors[:-longest]
    scale = _SPREAD * np.abs(usual[1:] - expected(usual)).mean(axis=-1, keepdims=True).clip(min=0.01)

    def likelihoods(errors: Floats) -> Floats:
        """The log density (models, periods) of each error given the one before. Its sign is not known."""
        misses = (errors[1:] + sign * expected(errors) for sign in (-1, 1))
        density = sum((1 + (miss / scale) ** 2 / _FREEDOM) ** (-(_FREEDOM + 1) / 2) for miss in misses)
        return np.asarray(np.log(density / scale) + _PEAK).reshape(-1, len(errors) - 1)

    unchanged = likelihoods(errors)
    gains = likelihoods(errors[-longest - 1 :] / 3) - np.log(3) - unchanged[:, -longest:]
    fit = unchanged.sum(axis=1, keepdims=True)
    tripled = fit + gains @ (np.arange(longest, 0, -1)[:, None] <= lengths)
    return np.asarray(np.logaddexp.reduce(tripled) - np.logaddexp.reduce(fit))
