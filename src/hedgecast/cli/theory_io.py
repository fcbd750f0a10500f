"""What `hedgecast theory` reads from its arguments, and how it shows an answer."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from hedgecast.cli import console, own_loss
from hedgecast.errors import SettingError

if TYPE_CHECKING:
    from hedgecast.losses import Loss
    from hedgecast.theory import Game, Number


def read_loss(loss: str | None, named: str | None) -> "Loss":
    from hedgecast import losses

    if (loss is None) == (named is None):
        raise click.UsageError("Name one loss, such as absolute.")
    return losses.resolve(own_loss.imported(loss or named or ""))


def read_game(
    loss: str | None, named: str | None, experts: str | None, rounds: str | None, advice: str | None
) -> "Game":
    from hedgecast.theory import Game

    if [experts, rounds].count(None) != (0 if advice is None else 2):
        raise click.UsageError("Give --experts and --rounds, or else --advice.")
    if advice is None:
        return Game.of(read_loss(loss, named), _count("--experts", experts), _count("--rounds", rounds))
    from hedgecast.tables.cells import numbers
    from hedgecast.tables.files.read import read

    table = read(advice)
    columns = [numbers(table, name) for name in table.frame.columns]
    for column in columns:
        if (bad := ~column.is_between(0, 1).fill_null(False)).any():
            cure = "The file must hold the experts' forecasts and nothing else."
            raise table.refuse(column.name, bad, "{} is not a forecast from 0 to 1", cure)
    return Game.of(read_loss(loss, named), list(zip(*columns, strict=True)))


def _count(option: str, text: Any) -> Any:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise SettingError(f"{option} takes a whole number, such as 8 or 1e6, but got {text!r}.") from None


def facts_of(game: "Game") -> dict[str, Any]:
    return {"loss": str(game.loss), "experts": game.experts, "rounds": game.rounds}


def described(number: "Number") -> dict[str, Any]:
    return {"value": number, **vars(number)}


def row(label: str, number: float | None, note: str | None = None) -> tuple[str, str]:
    if number is None:
        return label, f"none: {note}"
    return label, f"{number:<14.10g}{getattr(number, 'source', '') if note is None else note}"


def columns(table: dict[str, list[Any]], most: int = 12) -> list[tuple[str, str]]:
    """A table as rows for `show`. A cell with a number for each expert shows the first `most`."""

    def text(cell: Any) -> str:
        if not isinstance(cell, list):
            return f"{cell:.6g}"
        return f"[{' '.join(f'{number:.4g}' for number in cell[:most])}{' ...' if len(cell) > most else ''}]"

    cells = [[name.replace("_", " "), *map(text, column)] for name, column in table.items()]
    widths = [max(map(len, column)) + 2 for column in cells]
    padded = [[cell.ljust(width) for cell in column] for column, width in zip(cells, widths, strict=True)][1:]
    return [(label, "".join(line)) for label, *line in zip(cells[0], *padded, strict=True)]


def show(
    title: str,
    facts: dict[str, Any],
    rows: Sequence[tuple[str, str]],
    figures: Callable[[], list[Any]],
    as_json: bool,
    plot: str | None,
) -> None:
    if plot is not None:
        from hedgecast.report.plotly_html import page
        from hedgecast.tables.files.write import staged

        with staged() as stage:
            stage.text(page(title, figures()), plot)
    width = max(len(label) for label, _ in rows) + 2
    table = "\n".join([title, "", *(f"{label:<{width}}{text}".rstrip() for label, text in rows)])
    click.echo(console.dumped(facts) if as_json else console.printable(table))
