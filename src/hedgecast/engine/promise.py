"""A promise made in advance: our summed loss is never more than a given share above the reference's.

It is kept around any rule, which learns and proposes as it would alone. A *bank* holds (1 + share) times
the reference's summed loss, less ours, over the rounds that have an outcome. Each forecast is moved from
the reference toward the proposal only as far as the bank could pay for its worst outcome, and that amount
is reserved until the outcome comes. So the bank is never negative. docs/promise.md has the proof.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np

from hedgecast import losses
from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.engine.banks import BANK, CORRECT, ISSUE, SETTLE, Banks, Events, Forecasts, compiled
from hedgecast.engine.rounds import Rounds, Target
from hedgecast.errors import SettingError
from hedgecast.losses.brier import ClassBrier
from hedgecast.losses.log import ClassLog

_LOSSES = (losses.Squared, losses.Absolute, losses.Pinball, losses.Brier, losses.Log, ClassBrier, ClassLog)
_SHARES = 1e-6, 100.0  # the least and the most that can be promised


@dataclass(frozen=True)
class Audit:
    """How a promise has been kept. Those of separate pools add up."""

    share: float
    each_series: bool
    banks: int
    worst_ratio: float | None  # of our summed loss to the reference's, at any time and in any bank
    loss: float  # ours, summed over the rounds under the promise, on the latest versions of the outcomes
    reference_loss: float
    rounds: int  # under the promise
    held_back: int  # of those, the rounds in which we did not issue the rule's proposal
    pending: int  # of those, the rounds that wait for an outcome
    reserved: float  # for the pending rounds, in units of the loss
    no_reference: int  # rounds outside the promise, since the reference gave no forecast
    corrected: int  # changes to an outcome after it was first known

    def __add__(self, other: "Audit") -> "Audit":
        ratios = [one.worst_ratio for one in (self, other) if one.worst_ratio is not None]
        summed = {field.name for field in fields(self)} - {"share", "each_series", "worst_ratio"}
        sums = {name: getattr(self, name) + getattr(other, name) for name in summed}
        return replace(self, **sums, worst_ratio=max(ratios, default=None))


@dataclass(frozen=True)
class Promise:
    """The terms. There is a bank for each pool, or with `each_series` for each stream."""

    share: float
    each_series: bool = False
    # Where only some values may be issued: what makes forecasts (T, K) so, and the rounds that must be whole.
    conform: Callable[[Floats], Floats] | None = None
    whole: Mask | None = None
    # For the forecasts that were issued earlier: the reference and the proposals (T, K) as they were then.
    earlier: tuple[Floats, Floats] | None = None

    @classmethod
    def of(cls, never_worse_than: Any, each_series: bool = False) -> "Promise | None":
        """The promise that the options ask for, if any.

        >>> Promise.of("5%") == Promise.of(0.05)
        True
        """
        if never_worse_than is not None:
            return cls(read_share(never_worse_than), bool(each_series))
        if each_series:
            raise SettingError(
                "--promise-each-series needs a promise. Add one, such as --never-worse-than 5%."
            )
        return None

    def check(self, target: Target) -> None:
        if type(target.loss) not in _LOSSES:
            raise SettingError(
                f"No promise can be made under the loss {target.loss}, because the worst that a forecast can cost "
                "is not known in advance. Use squared, absolute, pinball, brier or log loss, or drop "
                "--never-worse-than."
            )

    def opened(self, rounds: Rounds, earlier: Banks | None = None) -> Banks:
        """The banks for these rounds: a copy of any `earlier` ones, and empty ones for the rest."""
        banks = np.zeros(rounds.pool.size if self.each_series else rounds.pool.max(initial=0) + 1, BANK)
        if earlier is not None:
            banks[: earlier.size] = earlier
        return banks

    def keep(
        self,
        banks: Banks,
        rounds: Rounds,
        target: Target,
        proposals: Floats,
        issued: Floats | None = None,
        only: tuple[Mask, Mask] | None = None,
        give_up: bool = False,
    ) -> Floats:
        """The forecasts (T, K) to issue in place of the rule's `proposals`. This changes the banks.

        Forecasts that were `issued` earlier stand. A run that is resumed says in `only` which rounds to enter
        in the banks, and which to settle. With `give_up`, rounds without an outcome are settled too, at no loss.
        """
        self.check(target)
        count, proposals = len(proposals), self.conform(proposals) if self.conform else proposals
        standing = np.full(proposals.shape, np.nan) if issued is None else issued
        movable: Any = np.isnan(standing).all(axis=1)
        reference = self.reference(rounds, target, standing)
        if self.earlier:
            proposals = np.where(movable[:, None], proposals, self.earlier[1])
        issued = np.where(movable[:, None], proposals, standing)
        parts = ~np.isnan(issued)
        outside = (parts & np.isnan(reference)).any(axis=1)
        covered = parts.any(axis=1) & ~outside
        entered, settled = (np.ones(count, bool),) * 2 if only is None else only
        bank = (rounds.stream if self.each_series else rounds.pool[rounds.stream]).astype(np.int64)
        banks["no_reference"] += np.bincount(bank[entered & outside], minlength=banks.size)

        weight = np.ones(count) if rounds.weight is None else rounds.weight.astype(float)
        if target.kind == "quantile":
            weight /= np.maximum(parts.sum(axis=1), 1)
        whole = np.zeros(count, bool) if self.whole is None else self.whole
        arrays: tuple[Any, ...] = reference, proposals, issued, movable, whole, weight, target.parameters
        forecasts = Forecasts(*(np.require(array, requirements=["C", "W"]) for array in arrays))
        events = _events(rounds, bank, entered & covered, settled & covered, give_up)
        with np.errstate(all="ignore"):
            compiled(target.loss)(banks, events, forecasts, self.share)
        return forecasts.issued

    def reference(self, rounds: Rounds, target: Target, issued: Floats) -> Floats:
        """The forecasts (T, K) that the promise is made against, given those of ours that were `issued` earlier."""
        reference = reference_of(rounds, target)
        reference = self.conform(reference) if self.conform else reference
        if self.earlier is None:
            return reference
        return np.where(np.isnan(issued).all(axis=1, keepdims=True), reference, self.earlier[0])

    def audit(self, banks: Banks) -> Audit:
        ratios = banks["worst_ratio"][banks["theirs"] > 0]
        return Audit(
            self.share,
            self.each_series,
            banks=int(np.count_nonzero(banks["rounds"])),
            worst_ratio=float(ratios.max()) if ratios.size else None,
            loss=float(banks["ours_latest"].sum()),
            reference_loss=float(banks["theirs_latest"].sum()),
            reserved=float(banks["reserved"].clip(0).sum()),
            **{
                name: int(banks[name].sum())
                for name in ("rounds", "held_back", "pending", "no_reference", "corrected")
            },
        )


def reference_of(rounds: Rounds, target: Target) -> Floats:
    """The reference's forecasts (T, K), by default the plain mean. Sorting quantiles never adds to their loss."""
    reference = rounds.reference
    if reference is None:
        awake = _awake(rounds)
        with np.errstate(invalid="ignore"):
            reference = rounds.forecasts.sum(axis=2, where=awake) / awake.sum(axis=2)
    if target.kind == "quantile":
        ordered, reference = np.sort(reference, axis=1), reference.copy()
        reference[~np.isnan(reference)] = ordered[~np.isnan(ordered)]
    return reference


def explain(
    rounds: Rounds, target: Target, proposals: Floats, issued: Floats, weights: Floats, offsets: Floats
) -> None:
    """Change the weights (T, K, N) and offsets (T, K) that give the proposals into those that give `issued`.

    What was held back goes to the reference: in equal weights for the plain mean, to its own weight if it is
    an expert, and else to the offset.
    """
    rows = np.flatnonzero(((issued != proposals) & ~np.isnan(issued)).any(axis=1))
    forecasts, reference = rounds.forecasts[rows], reference_of(rounds, target)[rows]
    toward, moved = np.nan_to_num(proposals[rows] - reference), np.nan_to_num(issued[rows] - reference)
    size = (toward * toward).sum(axis=1)
    lam = np.divide((toward * moved).sum(axis=1), size, out=np.ones(rows.size), where=size > 0).clip(0, 1)
    if rounds.reference is None:
        awake = _awake(rounds)[rows]
        own = awake / np.maximum(awake.sum(axis=2, keepdims=True), 1)
    else:
        columns = np.moveaxis(rounds.forecasts, 2, 0)
        same = np.array([np.array_equal(column, rounds.reference, equal_nan=True) for column in columns])
        own = same / max(same.sum(), 1)
    weights[rows] = lam[:, None, None] * weights[rows] + (1 - lam[:, None, None]) * own
    terms = weights[rows] * forecasts
    left = issued[rows] - np.nansum(terms, axis=2)
    offsets[rows] = np.where(abs(left) <= 1e-14 * np.nansum(abs(terms), axis=2), 0.0, left)


def _awake(rounds: Rounds) -> Mask:
    given = ~np.isnan(rounds.forecasts)
    return given if rounds.confidence is None else given & (rounds.confidence[:, None] > 0)


def _events(rounds: Rounds, bank: Ints, entered: Mask, settled: Mask, give_up: bool) -> Events:
    first = rounds.first
    issues, arrivals = np.flatnonzero(entered), np.flatnonzero(settled & (give_up | ~np.isnan(first)))
    groups: list[tuple[Any, ...]] = [(SETTLE, arrivals, rounds.known[arrivals], first[arrivals], np.nan)]
    if (versions := rounds.versions) is not None:
        order = np.lexsort((versions.known, versions.round))
        round, known, value = versions.round[order], versions.known[order], versions.value[order]
        before = np.roll(value, 1)
        later = (np.diff(round, prepend=-1) == 0) & settled[round] & (value != before)
        groups.append((CORRECT, round[later], known[later], value[later], before[later]))
    groups.append((ISSUE, issues, rounds.origin[issues], np.nan, np.nan))
    kind, round, time, outcome, replaced = (
        np.concatenate(column)
        for column in zip(*(np.broadcast_arrays(*group) for group in groups), strict=True)
    )
    order = np.lexsort((time, bank[round]))  # It is stable, so outcomes stay before forecasts.
    return Events(kind[order], round[order], bank[round[order]], time[order], outcome[order], replaced[order])


def read_share(given: Any) -> float:
    """A share from 0.05, "0.05" or "5%". A bare 5 is refused: it would promise 500%."""
    share, most = np.nan, 1.0
    with suppress(ValueError):
        if isinstance(given, str) and given.strip().endswith("%"):
            share, most = round(float(given.strip()[:-1].replace(",", ".")) / 100, 14), _SHARES[1]
        elif isinstance(given, str):
            share, most = float(given), np.nextafter(1.0, 0.0)
        elif isinstance(given, Real) and not isinstance(given, bool):
            share = float(given)
    if not _SHARES[0] <= share <= most:
        raise SettingError(
            f"--never-worse-than takes a share above 0, written as 5% or as 0.05, but got {given!r}. "
            "It is how far our summed loss may exceed the reference's."
        )
    return share
