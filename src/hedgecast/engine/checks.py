"""Refuse bad numbers at the edge, so that the loop need not."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats, Mask
from hedgecast.engine.rounds import Rounds
from hedgecast.errors import InputError, RoundError, SettingError
from hedgecast.losses import LossLike
from hedgecast.rules.target import Target

SUM_TOLERANCE = 0.005  # for each class: probabilities rounded to two decimals


def numbers(values: ArrayLike, what: str) -> Floats:
    try:
        if isinstance(values, np.ma.MaskedArray):  # asarray would drop the mask
            return np.asarray(np.ma.filled(values.astype(float), np.nan))
        return np.asarray(values, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"The {what} are not an array of numbers: {error}. Use NaN for a missing one, in rows of equal length."
        ) from None


def arrays(
    forecasts: ArrayLike, outcomes: ArrayLike, loss: LossLike | None, quantiles: Sequence[float] | None
) -> tuple[Floats, Floats, Target]:
    """A user's forecasts as (rounds, parts, experts), the outcomes, and what they are."""
    x, y = numbers(forecasts, "forecasts"), numbers(outcomes, "outcomes")
    y = y[:, 0] if y.shape[1:] == (1,) else y  # a frame of one column
    if x.ndim not in ((2, 3) if quantiles is None else (3,)) or y.shape != x.shape[:1] or 0 in x.shape[1:]:
        raise InputError(
            f"Forecasts of shape {x.shape} do not fit outcomes of shape {y.shape}. Give (rounds, experts) "
            "and (rounds,), or forecasts of (rounds, experts, levels) for quantiles and classes."
        )
    target = Target.for_arrays(loss, x.shape[2] if x.ndim == 3 else None, quantiles)
    return np.atleast_3d(x).transpose(0, 2, 1), y, target


def checked_prior(prior: ArrayLike | None, experts: int) -> Floats:
    if prior is None:
        return np.ones(experts)
    given = numbers(prior, "prior weights")
    if given.shape != (experts,) or not (np.isfinite(given).all() and given.min() >= 0 and given.max() > 0):
        raise SettingError(
            f"The prior needs {experts} finite numbers, one for each expert, none negative and not all 0, "
            f"but got {given.tolist()}."
        )
    return given


def checked_reference(reference: ArrayLike, forecasts: Floats, target: Target) -> Floats:
    """The reference's forecasts (T, K), given as such or as an expert's position."""
    count, parts, experts = forecasts.shape
    if isinstance(reference, int | np.integer) and -experts <= reference < experts:
        return forecasts[:, :, reference]
    given = np.empty(0) if isinstance(reference, str) else numbers(reference, "reference's forecasts")
    if given.shape not in ((count, parts), (count,) if parts == 1 else None):
        raise SettingError(
            f"The reference must be an expert's position from 0 to {experts - 1}, or have a forecast for each of "
            f"the {count} rounds, in the shape of the predictions."
        )
    try:
        refuse_infinite(given.reshape(count, parts, 1))
        check_forecasts(given.reshape(count, parts, 1), target)
    except RoundError as error:
        raise RoundError(error.cause, error.cure, error.round, "the reference") from None
    return given.reshape(count, parts)


def refuse_infinite(forecasts: Floats, first: int = 0) -> None:
    cure = "Leave the cell empty if the expert has no forecast."
    _refuse(np.isinf(forecasts), forecasts, "A forecast is {}", cure, first)


def check_outcomes(outcomes: Floats, target: Target) -> None:
    loss = target.loss
    _refuse(np.isinf(outcomes), outcomes, "An outcome is {}", "Leave the cell empty if it is not known.")
    if target.kind == "class":
        bad = ~(np.isin(outcomes, target.levels) | np.isnan(outcomes))
        _refuse(
            bad,
            outcomes,
            "The outcome {} is not a class",
            f"Number the classes from 0 to {target.width - 1}.",
        )
    elif loss.probabilities:
        cause = f"{str(loss).capitalize()} loss needs outcomes between 0 and 1, but one is {{}}"
        _refuse(
            (outcomes < 0) | (outcomes > 1), outcomes, cause, "Write an event as 0 or 1, or use squared loss."
        )


def check_forecasts(forecasts: Floats, target: Target) -> None:
    """Check probabilities. The loop finds infinite forecasts itself, which saves a pass over them."""
    if not target.loss.probabilities or not forecasts.size:
        return
    if np.fmin.reduce(forecasts, None) < 0 or np.fmax.reduce(forecasts, None) > 1:
        cause = f"{str(target.loss).capitalize()} loss needs probabilities, but a forecast is {{}}"
        cure = "If these are percentages, divide by 100; for decimal odds use --odds; otherwise use squared loss."
        _refuse((forecasts < 0) | (forecasts > 1), forecasts, cause, cure)
    if target.kind == "class":
        missing = np.isnan(forecasts).sum(1)
        cause = "An expert gives no probability for {} of the classes"
        _refuse((missing > 0) & (missing < target.width), missing, cause, "Give every class, or none.")
        sums = forecasts.sum(1)
        cause = "Class probabilities sum to {}, not 1"
        _refuse(
            abs(sums - 1) > SUM_TOLERANCE * target.width, sums, cause, "Correct them; for odds use --odds."
        )


def check_rounds(rounds: Rounds, target: Target) -> None:
    """Refuse rounds that cannot be scored."""
    check_values(rounds.forecasts, rounds.outcomes, rounds.confidence, target)
    if rounds.weight is not None:
        bad = ~((rounds.weight >= 0) & (rounds.weight < np.inf))
        _refuse(bad, rounds.weight, "A sample weight is {}", "Give every round a finite weight, 0 or more.")
    if rounds.versions is not None:
        try:
            check_outcomes(rounds.versions.value, target)
        except RoundError as error:
            raise RoundError(error.cause, error.cure, int(rounds.versions.round[error.round])) from None


def check_values(forecasts: Floats, outcomes: Floats, confidence: Floats | None, target: Target) -> None:
    check_forecasts(forecasts, target)
    check_outcomes(outcomes, target)
    if confidence is not None:
        bad = ~((confidence >= 0) & (confidence <= 1))
        _refuse(bad, confidence, "A confidence is {}", "Confidences run from 0 (asleep) to 1.")


def _refuse(bad: Mask, values: Floats, cause: str, cure: str, first: int = 0) -> None:
    if bad.any():
        where = np.unravel_index(bad.argmax(), bad.shape)
        others = f", the first of {count:,} such values" if (count := int(bad.sum())) > 1 else ""
        expert = int(where[-1]) if bad.ndim > 1 else None
        raise RoundError(cause.format(f"{values[where]:g}") + others, cure, first + int(where[0]), expert)
