"""What commands say: a summary at the end, and on standard error while they work."""

import json
import logging
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from hedgecast.messages import safe, strict

Stage = tuple[str, int, int | None]  # its name, the work done, and the total if that is known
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


@contextmanager
def progress() -> Iterator[Callable[[str, int, int | None], None] | None]:
    """Where to report a stage, the work done and its total; None unless standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    latest: deque[Stage] = deque([("Starting", 0, None)], maxlen=1)
    finished = threading.Event()
    drawing = threading.Thread(target=_draw, args=(latest, finished))
    drawing.start()
    try:
        yield lambda stage, done, total: latest.append((stage, done, total))
    finally:
        finished.set()
        drawing.join()


def _draw(latest: deque[Stage], finished: threading.Event) -> None:
    """Once the work has proved long, show the latest stage as a bar until the work is finished."""
    if finished.wait(PATIENCE):
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task, shown, last = bar.add_task(""), None, False
        while not last:
            last = finished.wait(0.1)
            stage, done, total = latest[0]
            if (stage, total) != shown:  # A new task starts the estimate of the time left afresh.
                bar.remove_task(task)
                task, shown = bar.add_task(stage, total=total), (stage, total)
            bar.update(task, completed=done)
