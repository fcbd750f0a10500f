"""A loss written by the user.

The loop calls it through a pointer, so one cached kernel serves every such function.
"""

import ctypes
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats, kernel
from hedgecast.compiled.intrinsics import Callback, call, finite
from hedgecast.errors import SettingError
from hedgecast.losses.base import Loss

Function = Callable[[float, float], float]
VALUE, SLOPE = 0.0, 1.0
STEP = 1e-6  # of the numerical slope, relative to the distance from forecast to outcome


@dataclass(frozen=True)
class Custom(Loss):
    """Any `function(y, p)`, with its derivative in p if you have it.

    Functions that Numba can compile run at compiled speed; others are called back in Python.

    >>> def shortage(y, p):
    ...     return 3 * (y - p) if p < y else p - y
    >>> Custom(shortage)(y=10, p=[8, 12]).tolist()
    [6.0, 2.0]
    """

    name = "custom"
    convex = False
    function: Function
    gradient: Function | None = None

    @staticmethod
    def value(y: Any, p: Any, a: Any) -> Any:
        return call(a, y, p, VALUE)

    @staticmethod
    def slope(y: Any, p: Any, a: Any) -> Any:
        given = call(a, y, p, SLOPE)
        if finite(given):
            return given
        step = STEP * max(abs(p - y), 1e-3 * abs(p))
        if step == 0.0:
            return 0.0
        here, above, below = call(a, y, p, VALUE), p + step, p - step
        high, low = call(a, y, above, VALUE), call(a, y, below, VALUE)
        if not finite(high):  # at the edge of the loss's domain
            high, above = here, p
        if not finite(low):
            low, below = here, p
        return (high - low) / (above - below)

    @property
    def parameter(self) -> float:
        return float(ctypes.cast(self._callback.pointer, ctypes.c_void_p).value or 0)

    @property
    def calls_python(self) -> bool:
        return self._callback.compiled is None

    def check(self) -> None:
        if (error := self._callback.error) is not None:
            self._callback.error = None
            if not isinstance(error, Exception):
                raise error
            raise SettingError(
                f"The loss {self} raised {error!r}. It must take an outcome and a forecast, "
                "in that order, and return a number."
            ) from error

    @cached_property
    def _callback(self) -> "_Callback":
        return _Callback(self.function, self.gradient or _no_gradient)

    def __call__(self, y: ArrayLike, p: ArrayLike, a: ArrayLike | None = None) -> Floats:
        outcomes, forecasts = np.broadcast_arrays(np.asarray(y, float), np.asarray(p, float))
        losses = np.empty(outcomes.shape)
        _evaluator()(self.parameter, outcomes.flatten(), forecasts.flatten(), losses.reshape(-1))
        self.check()
        return losses[()]

    def __reduce__(self) -> tuple[type, tuple[Function, Function | None]]:
        return Custom, (self.function, self.gradient)

    def __str__(self) -> str:
        function = self.function
        return f"{function.__module__}:{getattr(function, '__qualname__', type(function).__name__)}"


def _no_gradient(y: float, p: float) -> float:
    return math.nan


@cache
def _evaluator() -> Callable[[float, Floats, Floats, Floats], None]:
    def evaluate(address: float, y: Floats, p: Floats, losses: Floats) -> None:
        for i in range(y.size):
            losses[i] = call(address, y[i], p[i], VALUE) if y[i] == y[i] and p[i] == p[i] else math.nan

    return kernel(evaluate, uses=[call])


class _Callback:
    """A C function (y, p, VALUE or SLOPE) that returns NaN where the user's function raises."""

    def __init__(self, function: Function, gradient: Function) -> None:
        self.error: BaseException | None = None

        def interpreted(y: float, p: float, which: float) -> float:
            try:
                return float((function if which == VALUE else gradient)(y, p))
            except (ArithmeticError, ValueError):  # outside its domain
                return math.nan
            except BaseException as error:  # ctypes would swallow it, Ctrl-C included
                self.error = self.error or error
                return math.nan

        self.compiled = _compile(function, gradient)
        self.pointer = self.compiled.ctypes if self.compiled else Callback(interpreted)


def _compile(function: Function, gradient: Function) -> Any:
    if numba.config.DISABLE_JIT:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            value, slope = (
                numba.njit("float64(float64, float64)", error_model="numpy")(getattr(f, "py_func", f))
                for f in (function, gradient)
            )

            def either(y: float, p: float, which: float) -> float:
                try:
                    return value(y, p) if which == VALUE else slope(y, p)
                except Exception:
                    return math.nan

            return numba.cfunc("float64(float64, float64, float64)")(either)
    except Exception:  # Numba refuses ordinary Python with errors of many types
        return None
