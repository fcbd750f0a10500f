"""`hedgecast combine`."""

import sys
from typing import Any

import click

from hedgecast.cli import console, own_loss


@click.command(short_help="Combine the forecasts in one or more tables.")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "-o", "--output", metavar="OUT", help="Write the forecasts here, in the format of the extension."
)
@click.option(
    "--rule",
    metavar="NAME[:key=value,...]",
    help="auto (the default), mean, median, follow-the-leader, hedge, adahedge, mlpoly, mlprod, boa, "
    "fixed-share, ogd, ridge, aggregating, halving, weighted-majority, wmc or vovk.",
)
@click.option(
    "--loss",
    metavar="NAME[:value]",
    help="squared, absolute, percentage, pinball, log, brier, hellinger or zero-one; or module:function. "
    "By default squared for points, pinball for quantiles and brier for classes.",
)
@click.option("--outcome", metavar="COL", help="What happened. By default y or actual.")
@click.option("--time", metavar="COL", help="When the outcome happens. By default time, ds or date.")
@click.option("--origin", metavar="COL", help="When the forecasts were issued. By default origin or cutoff.")
@click.option("--known-at", metavar="COL", help="When the outcome became known. By default known_at.")
@click.option("--series", metavar="COL[,COL]", help="What is forecast. By default series or unique_id.")
@click.option("--experts", metavar="A,B", help="Only these experts. By default the other numeric columns.")
@click.option("--ignore", metavar="A,B", help="Leave out these columns or experts.")
@click.option(
    "--ahead", metavar="STEPS|DURATION", help="Forecasts were issued this long before their time: 4, 36h."
)
@click.option(
    "--issued-at", metavar="HH:MM", help="Forecasts were issued then, on the day before their time."
)
@click.option("--lag", metavar="STEPS|DURATION", help="Outcomes are known this long after their time.")
@click.option("--outcome-file", metavar="FILE", help="Outcomes, joined on the keys, or by position if none.")
@click.option("--odds", is_flag=True, help="Values are decimal odds: remove each bookmaker's margin.")
@click.option("--by", metavar="COL|horizon|hour", help="Keep separate weights for each value of this.")
@click.option(
    "--pool", metavar="all|none|COL", help="Which series learn together. By default all for auto, else none."
)
@click.option("--prior", metavar="A=2,B=1", help="Starting weights. Experts not named get 1.")
@click.option("--weights", metavar="FILE", help="Write each round's weights, and the next round's, here.")
@click.option("--report", metavar="FILE", help="Write a report here: one HTML page that opens offline.")
@click.option("--state", metavar="FILE", help="Add to this state file, and go on from what it holds.")
@click.option("--decimal", metavar=".|,", help="The decimal mark, where a file leaves it in doubt.")
@click.option("--date-format", metavar="FORMAT", help="The spelling of dates, such as %d/%m/%Y.")
@click.option("--encoding", metavar="NAME", help="The encoding of text files, such as cp1252.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook to read.")
@click.option("--model-id", metavar="TEAM-MODEL", help="For a hub: the ensemble's name (hedgecast-ensemble).")
@click.option(
    "--file-format", metavar="csv|parquet|arrow", help="For a hub: the format of the files written."
)
@click.option(
    "--cluster", metavar="local|ADDRESS", help="Run on Dask: Parquet files in, a folder of them out."
)
@click.option("--threads", type=int, metavar="N", help="Learn on at most this many threads.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
def combine(files: tuple[str, ...], as_json: bool, **keywords: Any) -> None:
    """Combine the forecasts in FILE, each round from the outcomes known at its origin.

    A wide table has a column per expert. A long one has columns expert and value, and perhaps quantile or
    class. Several files are stacked, and - is standard input or output. Rows with no outcome yet are forecast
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
        from hedgecast.tables.options import Options

        keywords["loss"] = keywords["loss"] and own_loss.imported(keywords["loss"])
        result = run(files, Options(**keywords), progress)
    click.echo(console.dumped(result.summary) if as_json else str(result), err=piped)
    if as_json or not (piped or sys.stdout.isatty()):  # The summary may go unread, as it does under cron.
        for warning in result.summary["warnings"]:
            click.echo(f"Warning: {console.printable(warning)}", err=True)
    if keywords["output"] is None and not as_json:
        _unsaved(result, keywords["state"], piped)


def _unsaved(result: Any, state: str | None, piped: bool) -> None:
    """Without -o, show tomorrow's forecasts, and say how to get them all."""
    from hedgecast.jobs.results.upcoming import upcoming

    shown = "" if "parts" in result.summary or not hasattr(result, "tracks") else upcoming(result)
    if shown:
        click.echo(f"\n{shown}", err=piped)
    if state is None:
        click.echo("\nThe forecasts were not saved. To write them, pass -o FILE.", err=True)
    elif shown:
        click.echo("\nThe forecasts are in the state file. To write them, run again with -o FILE.", err=True)
