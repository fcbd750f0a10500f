"""What commands say: a summary at the end, and on standard error while they work."""

import json
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from hedgecast.messages import safe, strict

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE = 1.5  # seconds of work before a progress bar is worth importing Rich for


def printable(text: str) -> str:
    """A message with whatever would steer a terminal spelled out."""
    return "\n".join(map(safe, text.split("\n")))


def piped(as_json: bool, *outputs: str | None) -> bool:
    """Whether an output goes to standard output, so that the summary has to go to standard error."""
    taken = any(output in ("-", "/dev/stdout") for output in outputs)
    if taken and as_json:
        raise click.UsageError(
            "--json and a table cannot both go to standard output. Write the table to a file."
        )
    return taken


def dumped(summary: dict[str, Any]) -> str:
    return json.dumps(strict(summary), indent=2, allow_nan=False)


class _OnceEach(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:
            self._said.add(message)
            print(message, file=sys.stderr, flush=True)  # looked up now, as a progress bar replaces it


@contextmanager
def announcing() -> Iterator[None]:
    """Say so when code is being compiled."""
    log, handler = logging.getLogger("hedgecast.compiling"), _OnceEach()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


class _Bar:
    """A progress bar that appears only once the work has proved long."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._state: tuple[str, int, int | None] = ("Starting", 0, None)
        self._shown: Progress | None = None

    def show(self) -> None:
        from rich.console import Console
        from rich.progress import Progress

        with self._lock:
            self._shown = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._shown.start()
            self._shown.add_task(self._state[0], completed=self._state[1], total=self._state[2])

    def update(self, stage: str, done: int, total: int | None) -> None:
        with self._lock:
            same, self._state = self._state[::2] == (stage, total), (stage, done, total)
            if self._shown and same:
                self._shown.update(self._shown.task_ids[0], completed=done)
            elif self._shown:
                self._shown.remove_task(self._shown.task_ids[0])
                self._shown.add_task(stage, completed=done, total=total)

    def close(self) -> None:
        if self._shown:
            self._shown.stop()


@contextmanager
def progress() -> Iterator[Callable[[str, int, int | None], None] | None]:
    """Where to report a stage, the work done and its total; None unless standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    bar = _Bar()
    timer = threading.Timer(PATIENCE, bar.show)
    timer.start()
    try:
        yield bar.update
    finally:
        timer.cancel()
        timer.join()
        bar.close()
