"""Whether a kernel runs as machine code or as plain Python.

Compiling takes seconds, and a small job is done in Python before then. So a kernel that is not in the cache
runs as Python until that has cost as much as compiling would. The costs are estimated from the sizes of the
arguments and never read from a clock, so the choice does not depend on the machine's load.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numba
import numpy as np

from hedgecast.compiled.cache import Cache, log
from hedgecast.errors import SettingError

# Time that earlier processes spent counts this many times. It shows that the cache lasts, and that the job recurs.
RECURRING = 3.0
NOTICEABLE = 5.0  # seconds

_always = ContextVar("always", default=False)


class Cost(NamedTuple):
    """Rough times. Only their ratio matters, so they hold on a faster or slower machine too."""

    microseconds: Callable[..., float]  # of a call in plain Python, given its arguments
    compiling: float = 1.0  # seconds


@contextmanager
def always_compiling() -> Iterator[None]:
    """Within this block, even the smallest job is compiled."""
    token = _always.set(True)
    try:
        yield
    finally:
        _always.reset(token)


def _compiling_is_required() -> bool:
    setting = os.environ.get("HEDGECAST_COMPILE") or "auto"
    if setting not in ("auto", "always"):
        raise SettingError(f"HEDGECAST_COMPILE is {setting!r}. Set it to auto or always.")
    return setting == "always" or _always.get()


class Kernel:
    """A function in two forms, which differ in the last digits. Once it has turned to machine code, it stays so.

    With no `compiled` form it always runs `plain`. With no `cost` or no `cache` it is always compiled.
    """

    def __init__(
        self,
        plain: Callable[..., Any],
        compiled: Any = None,
        cost: Cost | None = None,
        cache: Cache | None = None,
    ) -> None:
        self._plain = np.errstate(all="ignore")(plain)  # Machine code does not warn either.
        self._compiled, self._cost, self._cache = compiled, cost, cache
        self._is_compiled = cache is not None and cache.has_code()
        self._earlier, self._spent = cache.time_spent() if cache else 0.0, 0.0

    def __call__(self, *arguments: Any) -> Any:
        return self.choose(*arguments)(*arguments)

    def choose(self, *arguments: Any) -> Callable[..., Any]:
        """The form in which to do the work of a call with these arguments. That work is counted as done."""
        if self._compiled is None:
            return self._plain
        if not (self._is_compiled or self._cost is None or self._cache is None or _compiling_is_required()):
            seconds = 1e-6 * self._cost.microseconds(*arguments)
            if RECURRING * self._earlier + self._spent + seconds < self._cost.compiling:
                self._cache.add_time_spent(self._spent, self._spent + seconds)
                self._spent += seconds
                if seconds > NOTICEABLE:
                    log.info(
                        "Running this step uncompiled, which is quicker this once. See `hedgecast compile --help`."
                    )
                return self._plain
        self._is_compiled = True
        return self._compiled

    def bind(self, owner: object, name: str) -> None:
        """Make this kernel an attribute of `owner`, for many calls with arguments of exactly the same types.

        Once it is compiled, the attribute is the bare machine code: checking the types takes microseconds.
        """

        def call(*arguments: Any) -> Any:
            function: Any = self.choose(*arguments)
            if function is self._compiled:
                function = function.compile(tuple(map(numba.typeof, arguments)))
                setattr(owner, name, function)
            return function(*arguments)

        setattr(owner, name, call)
