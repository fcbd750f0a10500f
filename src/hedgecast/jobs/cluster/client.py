"""Dask: a client for --cluster, and tasks whose results come back in order."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import hedgecast
from hedgecast.engine.driver import cores
from hedgecast.errors import HedgecastError, MissingExtraError, SettingError
from hedgecast.jobs.learning import Progress

try:
    import dask.config
    import distributed
except ImportError:
    raise MissingExtraError("--cluster", "dask") from None

T = TypeVar("T")
PATIENCE = 120  # seconds to wait for a first worker
_IDLE_BYTES = 250e6  # of a worker that has loaded Numba and Polars
_COPIES = 8  # the memory that combining a partition takes, as a multiple of its size
_SMALLEST, _LARGEST = 4e6, 256e6

_LOCAL = {
    # Dask holds none of our data, so it can free nothing by spilling, and a paused worker would never resume.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@contextmanager
def _environment_restored() -> Iterator[None]:
    """Dask hands variables such as OMP_NUM_THREADS to its workers by setting them in our own process."""
    names = {*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"}
    before = {name: os.environ[name] for name in names if name in os.environ}
    try:
        yield
    finally:
        for name in names - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def local(workers: int | None = None, memory_limit: int | str = "auto") -> Iterator[Any]:
    """A cluster of processes on this machine, which listens on loopback only and has no dashboard."""
    with (
        _environment_restored(),
        dask.config.set(_LOCAL),
        distributed.LocalCluster(
            n_workers=workers or cores(),
            threads_per_worker=1,
            processes=True,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # or its HTTP server takes port 8787
            silence_logs=logging.CRITICAL,
            env={"POLARS_MAX_THREADS": "1"},
        ) as cluster,
    ):
        yield cluster


class Workers:
    def __init__(self, client: Any, progress: Progress) -> None:
        self._client, self._progress = client, progress
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise SettingError(
                f"The cluster had no worker for {PATIENCE} s. Start some, and rerun."
            ) from None
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        self.threads = sum(worker["nthreads"] for worker in workers)
        room = min((0.8 * (w["memory_limit"] or float("inf")) - _IDLE_BYTES) / w["nthreads"] for w in workers)
        self.partition_bytes = int(min(max(room / _COPIES, _SMALLEST), _LARGEST))

    def map(self, stage: str, task: Callable[..., T], arguments: Sequence[tuple[Any, ...]]) -> Iterator[T]:
        """The task's results, in order, so that sums do not depend on which worker was first.

        If a worker dies, Dask runs its tasks again elsewhere.
        """
        release = hedgecast.__version__

        def unpacked(call: bytes) -> Any:  # A local function is sent whole, so any release can run it.
            if hedgecast.__version__ != release:
                raise SettingError(
                    f"A worker has hedgecast {hedgecast.__version__}, and this process has {release}. "
                    "Install the same release on both, and restart the workers."
                )
            return distributed.protocol.pickle.loads(call)()

        # Packed, the arguments are not searched for keys and futures. And a loss that a worker cannot import
        # fails its task, where Dask would wait for ever if it did the unpacking.
        packed = (distributed.protocol.pickle.dumps(partial(task, *some)) for some in arguments)
        futures = [self._client.submit(partial(unpacked, call), pure=False) for call in packed][::-1]
        try:
            while futures:
                self._progress(stage, len(arguments) - len(futures), len(arguments))
                yield futures[-1].result()
                futures.pop()
        except distributed.KilledWorker:
            raise HedgecastError(
                f"Workers died again and again at the stage {stage!r}, most likely for lack of memory. Each pool "
                "must fit in one worker: give them more memory or fewer threads, or make the pools smaller."
            ) from None
        except (OSError, ImportError, distributed.client.FutureCancelledError) as error:
            raise HedgecastError(
                f"The cluster failed at the stage {stage!r}: {error}. Check that it is up, that workers have "
                "hedgecast and any loss of your own, and that they see the input and the output folder "
                "at the same paths."
            ) from None
        finally:
            for future in futures:
                future.release()


@contextmanager
def connected(cluster: Any, threads: int | None, progress: Progress) -> Iterator[Workers]:
    """The workers of "local", a scheduler's address, a Dask cluster or a client. Only what we start is closed."""
    with ExitStack() as stack:
        if isinstance(cluster, str) and cluster.lower() == "local":
            cluster = stack.enter_context(local(threads))
        elif isinstance(cluster, str) and ":" not in cluster:
            raise SettingError(
                f"--cluster takes local, or an address such as tcp://HOST:8786, but got {cluster!r}."
            )
        if not isinstance(cluster, distributed.Client):
            try:
                cluster = stack.enter_context(distributed.Client(cluster, set_as_default=False))
            except (OSError, ValueError) as error:
                raise SettingError(
                    f"Cannot reach a Dask scheduler at {cluster}: {error}. Check the address, or pass --cluster local."
                ) from None
        yield Workers(cluster, progress)
