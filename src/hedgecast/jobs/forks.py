"""A forked process has none of its parent's threads. If Polars had started its own, it would wait for them for ever."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from hedgecast.errors import HedgecastError

_PROCESS = Path("/proc/self")  # Only Linux has this, and only there does Python fork by default.
_FORKED = 0x40  # the kernel's flag on a process that was forked and has not started another program


def refuse_dead_threads() -> None:
    """Refuse to run in a forked child whose parent had already used Polars."""
    with suppress(OSError):
        if _lost_its_threads(os.getpid()):
            raise HedgecastError(
                "This process was forked from one that had already used Polars, so reading a table would hang. "
                'Start workers with spawn instead: multiprocessing.get_context("spawn").Pool().'
            )


@cache
def _lost_its_threads(process: int) -> bool:
    flags = int((_PROCESS / "stat").read_bytes().rpartition(b")")[2].split()[6])
    if not flags & _FORKED:
        return False
    before = _threads()
    pl.thread_pool_size()  # This starts the threads, unless Polars believes that it has them.
    started = _threads() - before
    return not (started or any(re.match(rb"polars-\d", (one / "comm").read_bytes()) for one in before))


def _threads() -> set[Path]:
    return set((_PROCESS / "task").iterdir())
