"""`hedgecast combine`."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import click

from hedgecast.cli import console, own_loss
from hedgecast.messages import flag
from hedgecast.tables.options import Options

WARNED = 3  # the exit status under --fail-on-warning. A refusal has 1, and a wrong usage 2.


def with_options(but: Sequence[str] = ()) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A decorator that gives a command an option for each field of `Options`, `but` for some."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for one in reversed([one for one in fields(Options) if one.name not in but]):
            short = ["-o"] if one.name == "output" else []
            kind = int if one.type == int | None else None
            command = click.option(*short, flag(one.name), type=kind, **one.metadata)(command)
        return command

    return decorate


@click.command(short_help="Combine the forecasts in one or more tables.")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@with_options()
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
def combine(files: tuple[str, ...], as_json: bool, **keywords: Any) -> None:
    """Combine the forecasts in FILE, each round from the outcomes known at its origin.

    A wide table has a column per expert. A long one has columns expert and value, and perhaps quantile or
    class. Several files are stacked or joined, and - is standard input or output. Rows with no outcome yet are forecast
    too.

    \b
    hedgecast combine forecasts.csv -o combined.csv
    hedgecast combine cv.csv forecast.csv -o combined.csv
    hedgecast combine today.csv --state load.db -o combined.csv
    hedgecast combine HUB_FOLDER -o OUT_FOLDER
    hedgecast combine hourly.parquet --issued-at 09:00 --by hour --weights weights.csv
    """
    piped = console.piped(as_json, keywords["output"], keywords["weights"], keywords["report"])
    with console.progress() as progress:
        from hedgecast.jobs.dispatch import run

        keywords["loss"] = keywords["loss"] and own_loss.imported(keywords["loss"])
        result = run(files, Options(**keywords), progress)
    click.echo(console.dumped(result.summary) if as_json else str(result), err=piped)
    if as_json or not (piped or sys.stdout.isatty()):  # The summary may go unread, as it does under cron.
        for warning in result.summary["warnings"]:
            click.echo(f"Warning: {console.printable(warning)}", err=True)
    if keywords["output"] is None and not as_json:
        _unsaved(result, None if keywords["dry_run"] else keywords["state"], piped)
    if keywords["fail_on_warning"] and result.summary["warnings"]:
        sys.exit(WARNED)


def _unsaved(result: Any, state: str | None, piped: bool) -> None:
    """Without -o, show tomorrow's forecasts, and say how to get them all."""
    from hedgecast.jobs.results.upcoming import upcoming

    shown = "" if "hub" in result.summary else upcoming(result)
    if shown:
        click.echo(f"\n{shown}", err=piped)
    if state is None:
        click.echo("\nThe forecasts were not saved. To write them, pass -o FILE.", err=True)
    elif shown:
        click.echo("\nThe forecasts are in the state file. To write them, run again with -o FILE.", err=True)
