"""Machine code on disk. Whatever goes wrong here costs a compilation, and never the run.

A file's name says all that its code depends on, and a checksum guards its contents. Numba's own cache misses
an edit to a function in another file, fails for good on a damaged file, and ignores a folder that is read-only.
It also numbers its files through a shared index, so two processes can claim one file for different code.
"""

import functools
import hashlib
import inspect
import logging
import pickle
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import compiler, serialize
from numba.core.caching import NullCache
from numba.misc.appdirs import user_cache_dir

from hedgecast.errors import SettingError

CHECKSUM = hashlib.sha256().digest_size
TICK = 0.01  # seconds

log = logging.getLogger("hedgecast.compiling")


def folders() -> list[Path]:
    """Where code is looked for. It is saved in the first of them that can be written."""
    here = Path(__file__).parent
    installation = f"hedgecast_{_digest(str(here))}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, installation)]
    return [here / "__pycache__", Path(user_cache_dir("numba", False), installation)]


def writable_folder() -> Path:
    """The folder in which code will be saved."""
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    raise SettingError(
        f"Compiled code cannot be saved in {folder}. Set NUMBA_CACHE_DIR to a writable folder."
    )


class Cache(NullCache):  # type: ignore[misc]
    """The files of one kernel. Numba calls `load_overload` before it compiles, and `save_overload` after."""

    def __init__(
        self, function: Callable[..., Any], variant: str, sources: Iterable[Any], processor: Any
    ) -> None:
        files = sorted(set(map(inspect.getfile, sources)))
        self._family = f"{function.__name__}_{_digest((function.__module__, variant))}_"
        self._edition = self._family + _digest([_source(file) for file in files])
        platform = processor, sys.implementation.cache_tag, numba.__version__, np.__version__
        self._stem = f"{self._edition}_{_digest(platform)}"
        self._folders = folders()
        function.__qualname__ = (
            self._edition
        )  # It names the machine code, which must differ between variants.

    def has_code(self) -> bool:
        for folder in self._folders:
            with suppress(OSError):
                if any(folder.glob(f"{self._stem}_*.kernel")):
                    return True
        return False

    def time_spent(self) -> float:
        """The seconds for which processes have run this kernel as plain Python."""
        ticks = 0
        for folder in self._folders:
            with suppress(OSError):
                ticks += (folder / f"{self._stem}.spent").stat().st_size
        return ticks * TICK

    def add_time_spent(self, before: float, after: float) -> None:
        """Record that this process's time has grown. A byte is appended for each tick, so no lock is needed."""
        ticks = int(after / TICK) - int(before / TICK)
        for folder in self._folders if ticks else ():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with (folder / f"{self._stem}.spent").open("ab") as file:
                    file.write(b"." * ticks)
                return

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in self._folders:
            with suppress(Exception):
                data = (folder / self._name(signature)).read_bytes()
                if hashlib.sha256(data[CHECKSUM:]).digest() == data[:CHECKSUM]:
                    return compiler.CompileResult._rebuild(context, *pickle.loads(data[CHECKSUM:]))
        log.info("Compiling. This happens once for each rule and loss.")
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if (
            result.library.has_dynamic_globals
        ):  # The code holds addresses that are only valid in this process.
            return
        for folder in self._folders:
            with suppress(Exception):
                data = serialize.dumps(result._reduce())
                _write(folder / self._name(signature), hashlib.sha256(data).digest() + data)
                self._remove_other_editions(folder)
                return
        log.info("The compiled code could not be saved. Set NUMBA_CACHE_DIR to a writable folder to keep it.")

    def _name(self, signature: Any) -> str:
        return f"{self._stem}_{_digest(signature)}.kernel"

    def _remove_other_editions(self, folder: Path) -> None:
        for path in folder.glob(f"{self._family}*"):
            if not path.name.startswith(self._edition):
                with suppress(OSError):
                    path.unlink()


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex[:8]}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@functools.cache
def _source(file: str) -> str:
    path = Path(file)
    paths = sorted(path.parent.rglob("*.py")) if path.name == "__init__.py" else [path]
    return hashlib.sha256(b"".join(map(Path.read_bytes, [path, *paths]))).hexdigest()


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
