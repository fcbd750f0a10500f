"""Every stored fact as one table. It needs no rule and no loss."""

import json

import numpy as np
import polars as pl

from hedgecast.compiled import Floats
from hedgecast.ledger import file
from hedgecast.ledger.store import SLOT, Ledger

_COLUMNS = (
    "fact series time origin group pool expert quantile class value "
    "setting known_at learned_at version run release"
)


def export(path: str) -> pl.DataFrame:
    """A row for each setting, expert's forecast, issued forecast, and version of an outcome."""
    with file.reading(path) as db:
        ledger = Ledger(db, path)
        stored, roster = ledger.everything(), ledger.roster
        rounds = stored.rounds.hstack(ledger.streams().select("group", "pool")[stored.rounds["stream"]])
        releases = ledger.select("runs", ("release",), "ORDER BY id")["release"]
    options, roles = ledger.settings["options"], ledger.settings["roles"]
    own = roster.levels or (None,) * roster.width
    parts = pl.DataFrame(
        {"quantile": [*own, *roster.band_levels], "class": roster.classes or [None] * len(roster.parts)},
        {"quantile": pl.Float64, "class": pl.String},
    )

    def spread(fact: str, cells: Floats, names: tuple[str, ...]) -> pl.DataFrame:
        shown = ~np.isnan(cells)
        shown[:, 0, :1] |= fact == "issued"  # A round in which nobody forecast is a fact too.
        round, part, expert = np.nonzero(shown)
        return (
            rounds[round]
            .hstack(parts[part])
            .with_columns(
                fact=pl.lit(fact),
                expert=pl.Series(names, dtype=pl.String).gather(expert),
                value=pl.Series(cells[shown], nan_to_null=True),
            )
        )

    outcomes = stored.outcomes.with_columns(
        ledger.spelled(stored.outcomes["y"]).alias("class" if roster.classes else "value"),
        fact=pl.lit("outcome"),
    )
    facts = pl.concat(
        [
            spread("forecast", stored.cells[..., : len(roster.experts)], roster.experts),
            spread("reference", stored.cells[..., len(roster.experts) :], roster.reference),
            spread("issued", stored.issued[..., None], ("hedgecast",)),
            outcomes,
        ],
        how="diagonal",
    ).sort(*SLOT, maintain_order=True)
    facts = ledger.named(facts).rename({"known": "learned_at"})
    facts = facts.with_columns(release=releases.gather(facts["run"]))
    chosen = options | {name: ledger.settings[name] for name in ("experts", "ignore")}
    chosen |= {name: roles[name] for name in ("outcome", "time", "origin", "known_at", "series")}
    texts = [
        f"{name}={value if isinstance(value, str) else json.dumps(value)}"
        for name, value in chosen.items()
        if value
    ]
    unused = {
        "series": not roles["series"],
        "group": not options["by"],
        "pool": not roles["pool"],
        "quantile": not parts["quantile"].count(),
        "class": not roster.classes,
    }
    table = pl.concat([pl.DataFrame({"fact": "setting", "setting": texts}), facts], how="diagonal")
    return table.select(name for name in _COLUMNS.split() if not unused.get(name))
