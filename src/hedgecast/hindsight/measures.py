"""The measures that planners know, whatever the loss: MAE, RMSE, WAPE and bias. And where log loss is capped."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgecast.compiled import Floats
from hedgecast.engine import Target
from hedgecast.losses.log import FLOOR


@dataclass(frozen=True)
class Metrics:
    """Of the errors, forecast less outcome. Sample weights count in each."""

    mae: float
    rmse: float
    wape: float  # the summed absolute errors over the summed absolute outcomes; NaN if all outcomes are 0
    bias: float  # the mean error: positive if the forecasts were too high

    @classmethod
    def of(cls, sums: Floats) -> "Metrics | None":
        """From one row of `error_sums`."""
        weight, outcomes, absolute, squared, signed = sums.tolist()
        if not weight:
            return None
        wape = absolute / outcomes if outcomes else math.nan
        return cls(absolute / weight, math.sqrt(squared / weight), wape, signed / weight)


def error_sums(target: Target, outcomes: Floats, forecasts: list[Floats], weight: Floats | None) -> Floats:
    """For each forecast (T, K), a row of sums: weight, |outcome|, |error|, squared error and error.

    Of quantiles the median is taken. The sums are zero if there is none, and for classes.
    """
    sums, levels = np.zeros((len(forecasts), 5)), target.levels or (0.5,)
    if 0.5 not in levels:
        return sums
    points = [forecast[:, levels.index(0.5)] for forecast in forecasts]
    if not (given := ~np.isnan(points[0])).all():
        points, outcomes = [point[given] for point in points], outcomes[given]
        weight = None if weight is None else weight[given]
    sums[:, :2] = outcomes.size if weight is None else weight.sum(), summed(abs(outcomes), weight)
    for row, point in zip(sums, points, strict=True):
        error = point - outcomes
        weighted = error if weight is None else error * weight
        row[3:] = np.einsum("t,t->", weighted, error), np.einsum("t->", weighted)
        row[2] = np.einsum("t->", np.abs(weighted, out=weighted))
    return sums


def summed(values: NDArray[Any], weight: Floats | None) -> float:
    """A sum over rounds. One of weight 0 counts for nothing, even if its value is infinite."""
    return float(values.sum() if weight is None else (values[weight > 0] * weight[weight > 0]).sum())


def capped(target: Target, outcomes: Floats, forecast: Floats) -> Any:
    """For forecasts (..., T, K), the rounds in which log loss would be infinite but for its cap."""
    y = outcomes[:, None]
    if target.kind == "class":
        return ((forecast <= FLOOR) & (y == target.parameters)).any(axis=-1)
    return (((forecast <= FLOOR) & (y > 0)) | ((forecast >= 1 - FLOOR) & (y < 1))).any(axis=-1)
