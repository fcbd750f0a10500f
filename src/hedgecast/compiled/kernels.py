"""How plain Python functions become machine code, cached on disk.

A *piece* is a function that kernels call and inline. A *kernel* is an entry point from Python.
Neither may allocate: they are compiled without Numba's reference counting, which would cost more
than the arithmetic of a round. All of them also run as they are under `NUMBA_DISABLE_JIT=1`.
"""

import functools
import hashlib
import inspect
import logging
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from hedgecast.compiled import inlining

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
F = TypeVar("F", bound=Callable[..., Any])

# Never fastmath=True: it assumes that there is no NaN, and NaN is how an expert sleeps.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}

log = logging.getLogger("hedgecast.compiling")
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
    """Functions made at run time, for a kernel to close over.

    Numba keys its cache on the pickle of a closure, and such functions have no stable pickle.
    The kernel's name already identifies them, so this pickles as a constant.
    """

    def __init__(self, **functions: Any) -> None:
        super().__init__("parts")
        vars(self).update(functions)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tuple, ()


def kernel(function: F, variant: str = "", uses: Iterable[Any] = ()) -> F:
    """Compile `function` on its first call, or load it from disk.

    `variant` must tell apart all closures made from the same text, and `uses` lists the modules, functions
    and classes from other files that it calls; a package stands for all of its files. Both go into the
    name of its cache files. Numba alone would miss an edit to those files, and lets two variants that
    compile at the same time claim one file, after which one of them silently runs the other's code.
    A kernel that uses a user's code is never cached, since that code may read anything.
    """
    if not jitting():
        return function
    sources: list[Any] = [function, sys.modules[__package__], *uses]
    if not all(map(is_ours, sources)):
        return numba.njit(nogil=True, **OPTIONS)(function)
    family = f"{function.__name__}_{_digest(variant.encode())}_"
    try:
        files = sorted(set(map(inspect.getfile, sources)))
        function.__qualname__ = family + _digest(b"".join(map(_source, files)))
        compiled = numba.njit(cache=True, nogil=True, **OPTIONS)(function)
    except (OSError, RuntimeError):  # There is no source file, or no writable cache.
        log.info("Compiling. Set NUMBA_CACHE_DIR to a writable folder to keep the result.")
        return numba.njit(nogil=True, **OPTIONS)(function)
    # Before it loads from disk, Numba imports its whole compiler and SciPy, which doubles a short run.
    with suppress(AttributeError):
        compiled._cache.load_overload = compiled._cache._load_overload
    cached = list(Path(compiled.stats.cache_path).glob(f"*.{family}*"))
    if not any(function.__qualname__ in path.name for path in cached):
        log.info("Compiling. This happens once for each rule and loss.")
        for stale in cached:
            with suppress(OSError):
                stale.unlink()
    return compiled


def entry_point(compiled: Any, *example: Any) -> Callable[..., Any]:
    """The kernel for arguments of exactly these types, without the microseconds that checking them takes."""
    if isinstance(compiled, FunctionType):
        return compiled
    return compiled.compile(tuple(map(numba.typeof, example)))


@functools.cache
def _source(file: str) -> bytes:
    path = Path(file)
    paths = sorted(path.parent.rglob("*.py")) if path.name == "__init__.py" else [path]
    return b"".join(map(Path.read_bytes, paths))


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]
