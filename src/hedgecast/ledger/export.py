"""Every stored fact as one table. It needs no rule and no loss."""

import json
from dataclasses import replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats
from hedgecast.ledger import file
from hedgecast.ledger.slots import SLOT
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import END, WEIGHT, Stored

_COLUMNS = (
    "fact series time origin group pool expert quantile class value weight "
    "setting known_at learned_at version run release"
)


def export(path: str) -> pl.DataFrame:
    """A row for each setting, expert's forecast, issued forecast, and version of an outcome."""
    with file.reading(path) as db:
        ledger = Ledger(db, path, check=True)
        stored, roster, streams = ledger.everything(), ledger.roster, ledger.streams().select("group", "pool")
        releases, replaced = pl.Series(ledger.journal.releases()), _replaced(ledger, stored)
    options, roles = ledger.settings["options"], vars(ledger.roles)
    own = roster.levels or (None,) * roster.width
    parts = pl.DataFrame(
        {"quantile": [*own, *roster.band_levels], "class": roster.classes or [None] * len(roster.parts)},
        {"quantile": pl.Float64, "class": pl.String},
    )

    def spread(fact: str, of: Stored, cells: Floats, names: tuple[str, ...]) -> pl.DataFrame:
        shown = ~np.isnan(cells)
        shown[:, 0, :1] |= fact == "issued"  # A round in which nobody forecast is a fact too.
        round, part, expert = np.nonzero(shown)
        weights = pl.Series("weight", of.extra(WEIGHT), nan_to_null=True)
        return (
            of.rounds.hstack([*streams[of.rounds["stream"]], weights])[round]
            .hstack(parts[part])
            .with_columns(
                fact=pl.lit(fact),
                expert=pl.Series(names, dtype=pl.String).gather(expert),
                value=pl.Series(cells[shown], nan_to_null=True),
            )
        )

    def learned(fact: str, of: Stored) -> list[pl.DataFrame]:
        rounds = of.rounds.hstack(streams[of.rounds["stream"]]).with_columns(
            fact=pl.lit(fact), expert=pl.lit("hedgecast")
        )
        ends = {float(name[len(END) :]): end for name, end in of.extras.items() if name.startswith(END)}
        return [
            rounds.with_columns(quantile=level, value=end).filter(~np.isnan(end))
            for level, end in sorted(ends.items())
        ]

    outcomes = stored.outcomes.with_columns(
        ledger.spelled(stored.outcomes["y"]).alias("class" if roster.classes else "value"),
        fact=pl.when("doubted").then(pl.lit("doubted outcome")).otherwise(pl.lit("outcome")),
    )
    experts, ours = len(roster.experts), ("hedgecast",)
    aside = np.where(np.isnan(stored.believed), stored.cells, np.nan)
    facts = pl.concat(
        [
            spread("replaced forecast", replaced, replaced.cells[..., :experts], roster.experts),
            spread("replaced issued", replaced, replaced.issued[..., None], ours),
            spread("forecast", stored, stored.believed[..., :experts], roster.experts),
            spread("forecast set aside", stored, aside[..., : len(roster.forecasters)], roster.forecasters),
            spread("reference", stored, stored.believed[..., experts:], roster.reference),
            spread("issued", stored, stored.issued[..., None], ours),
            *learned("replaced interval", replaced),
            *learned("issued interval", stored),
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
        if value or (name == "lag" and value == 0)
    ]
    unused = {
        "series": not roles["series"],
        "group": not options["by"],
        "pool": not roles["pool"],
        "weight": not options.get("sample_weight"),
        "quantile": not (parts["quantile"].count() or facts["quantile"].count()),
        "class": not roster.classes,
    }
    table = pl.concat([pl.DataFrame({"fact": "setting", "setting": texts}), facts], how="diagonal")
    return table.select(name for name in _COLUMNS.split() if not unused.get(name))


def _replaced(ledger: Ledger, stored: Stored) -> Stored:
    """The rounds as they were before each reissue. A round may have been rewritten for other reasons too."""
    written = ledger.reader.all_versions(ledger.rounds.all())
    today = stored.rounds[written.rounds["id"]]
    former = written.rounds.with_row_index().filter(pl.col("run").is_between(0, today["run"], closed="left"))
    rows = former.unique(["id", "run"], keep="last").sort("id", "run")["index"].to_numpy()
    return replace(written, rounds=written.rounds.with_columns(today["series"]))[rows]
