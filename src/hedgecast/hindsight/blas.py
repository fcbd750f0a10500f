"""Keep NumPy's matrix products on one thread while a verdict is worked out.

A verdict makes thousands of small products. BLAS's threads spin while they wait for each other, so where the cores
are shared, with our own threads or with other jobs, those products can take fifty times as long as on one thread.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

SMALL = 1 << 13  # BLAS does not share out the work on fewer numbers than this.

_lock, _limit, _users = threading.Lock(), ExitStack(), 0


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_thread(numbers: int) -> Iterator[None]:
    """For work on so many numbers. The limit is the whole process's, so the last thread to leave lifts it."""
    global _users
    if numbers < SMALL:
        yield
        return
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
