"""`hedgecast compare`."""

from typing import Any

import click

from hedgecast.cli import console, own_loss
from hedgecast.cli.combine import with_options
from hedgecast.tables.options import NOT_FOR_COMPARE, Options


@click.command(short_help="Rank several rules on one table, and see what each expert is worth.")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--rule",
    "rules",
    multiple=True,
    metavar="NAME[:key=value,...]",
    help="A rule to rank; repeat it for more. By default auto, mlpoly, follow-the-leader and median.",
)
@click.option("--without-each", is_flag=True, help="Also run the first rule without each expert in turn.")
@click.option("-o", "--output", metavar="OUT", help="Write the ranking here, in the format of the extension.")
@with_options(but=(*NOT_FOR_COMPARE, "output"))
@click.option("--json", "as_json", is_flag=True, help="Print the ranking as one JSON object.")
def compare(
    files: tuple[str, ...], rules: tuple[str, ...], without_each: bool, as_json: bool, **keywords: Any
) -> None:
    """Rank rules by their loss on the forecasts in FILE, with a test of each against the plain mean.

    The table is read once, as combine reads it.

    \b
    hedgecast compare cv.csv
    hedgecast compare cv.csv --rule auto --rule mlpoly --loss mae
    hedgecast compare vendors.csv --rule auto --without-each
    """
    piped = console.piped(as_json, keywords["output"])
    with console.progress() as progress:
        from hedgecast.jobs import comparison
        from hedgecast.report.wording.comparison import describe

        keywords["loss"] = keywords["loss"] and own_loss.imported(keywords["loss"])
        summary = comparison.run(files, rules, without_each, Options(**keywords), progress)
    click.echo(console.dumped(summary) if as_json else describe(summary), err=piped)
    for warning in summary["warnings"] if as_json else ():
        click.echo(f"Warning: {console.printable(warning)}", err=True)
