"""`hedgecast state`."""

import click

from hedgecast.cli import console, own_loss


@click.group(short_help="Look into a state file, or repair it.")
def state() -> None:
    """Look into a state file that `combine --state` keeps, or repair it."""


@state.command()
@click.argument("file")
@click.option(
    "--weights", metavar="FILE", help="Write the weights of every round, and the next round's, here."
)
@click.option("--report", metavar="FILE", help="Write a report on the whole track record here.")
@click.option("--loss", metavar="MODULE:FUNCTION", help="Your own loss, if the file was started with one.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def show(file: str, loss: str | None, weights: str | None, report: str | None, as_json: bool) -> None:
    """Show the track record, the current weights, and the rounds that wait for an outcome."""
    from hedgecast.jobs import guards, record
    from hedgecast.jobs.daily import status
    from hedgecast.tables.files import write
    from hedgecast.tables.options import Options

    piped = console.piped(as_json, weights, report)
    guards.spare_state(file, weights, report)
    whole = record.track_record(file, loss=loss and own_loss.imported(loss))
    with write.staged() as stage:
        whole.stage(stage, Options(weights=weights, report=report))
    summary = status.status(whole)
    click.echo(console.dumped(summary) if as_json else status.described(summary), err=piped)


@state.command()
@click.argument("file")
@click.option("-o", "--output", metavar="OUT", help="Write here, in the format of the extension.")
@click.option("--json", "as_json", is_flag=True, help="Print the rows as one JSON array.")
def export(file: str, output: str | None, as_json: bool) -> None:
    """Write every stored fact as a table: by default, CSV on standard output.

    `hedgecast combine` reads that table, so the history can start again under another rule.
    """
    from hedgecast.jobs import guards
    from hedgecast.ledger.export import export as facts
    from hedgecast.tables.files import write

    if as_json and output is not None:
        raise click.UsageError("--json prints the table. To write JSON to a file, pass only -o FILE.jsonl.")
    guards.spare_state(file, output)
    table = facts(file)
    if as_json:
        click.echo(table.write_json())
    else:
        for note in write.write(table, output or "-"):
            click.echo(f"Note: {note}", err=True)


@state.command()
@click.argument("file")
def undo(file: str) -> None:
    """Take back the last run that changed the file. Repeat it to take back earlier ones."""
    from hedgecast.ledger import repair

    undone = repair.undo(file)
    what = f"It had added rounds: {undone['rounds']:,}. It had added outcomes or corrections: {undone['outcomes']:,}"
    if undone["action"].startswith("rename"):
        what = f"It had renamed one {undone['action'].split()[1]}"
    click.echo(console.printable(f"Took back the last run of {file}. {what}. Runs left: {undone['run']:,}."))


@state.command()
@click.argument("file")
@click.argument("kind", type=click.Choice(["expert", "series"]))
@click.argument("old")
@click.argument("new")
def rename(file: str, kind: str, old: str, new: str) -> None:
    """Give an expert or a series a new name, with its record. If NEW has joined already, the two are merged."""
    from hedgecast.ledger import repair

    merged = ", and their records are one" if repair.rename(file, kind, old, new) else ", with its record"
    click.echo(console.printable(f"The {kind} {old!r} is now {new!r}{merged}."))
