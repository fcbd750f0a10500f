"""How plain Python functions become machine code, cached on disk.

A *piece* is a function that kernels call and inline. A *kernel* is an entry point from Python.
Neither may allocate: they are compiled without Numba's reference counting, which would cost more
than the arithmetic of a round. All of them also run as plain Python, and `choice.py` says when.
"""

import inspect
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from hedgecast.compiled import inlining
from hedgecast.compiled.cache import Cache
from hedgecast.compiled.choice import Cost, Kernel

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
F = TypeVar("F", bound=Callable[..., Any])

# Never fastmath=True: it assumes that there is no NaN, and NaN is how an expert sleeps.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}

_pieces: set[Callable[..., Any]] = set()


def piece(function: F, **options: Any) -> F:
    """Let kernels call `function`. It stays an ordinary Python function."""
    if function not in _pieces:
        _pieces.add(function)
        register_jitable(**{**inlining.PIECE_OPTIONS, **OPTIONS, **options})(function)
    return function


def users_piece(function: F) -> F:
    """Like `piece`, for a user's function. It may allocate, and its indices are checked.

    Numba freezes the values of globals when it compiles a function. So this is a new copy of the function,
    which will see them as they are now.
    """
    copy: Any = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    return register_jitable(error_model="numpy", boundscheck=True, _nrt=True)(copy)


def is_ours(code: Any) -> bool:
    """Whether this module, class, function or object is part of hedgecast. Only then do its files say what it does."""
    return (code.__name__ if inspect.ismodule(code) else code.__module__).startswith("hedgecast.")


def jitting() -> bool:
    """Whether kernels are compiled at all."""
    return not numba.config.DISABLE_JIT


class Parts(ModuleType):
    """Functions made at run time, for a kernel to close over. Numba takes a module's attributes as constants."""

    def __init__(self, **functions: Any) -> None:
        super().__init__("parts")
        vars(self).update(functions)


def kernel(
    function: Callable[..., Any],
    variant: str = "",
    uses: Iterable[Any] = (),
    cost: Cost | None = None,
    plain: Callable[..., Any] | None = None,
) -> Kernel:
    """An entry point that runs `function` as machine code, or as plain Python while its `cost` favours that.

    `variant` must tell apart all closures made from the same text, and `uses` lists the modules, functions
    and classes from other files that it calls; a package stands for all of its files. A kernel that uses a
    user's code is always compiled and never cached, since that code may read anything. `plain` is the same
    function built for Python, if that differs.
    """
    if not jitting():
        return Kernel(plain or function)
    sources: list[Any] = [function, sys.modules[__package__], *uses]
    compiled, cache = numba.njit(nogil=True, **OPTIONS)(function), None
    if all(map(is_ours, sources)):
        with suppress(OSError):  # There are no source files to tell one release's code from another's.
            processor = compiled.targetctx.codegen().magic_tuple()
            cache = compiled._cache = Cache(function, variant, sources, processor)
    return Kernel(plain or function, compiled, cost, cache)
