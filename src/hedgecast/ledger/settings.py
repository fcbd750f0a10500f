"""The options of a state file's first run hold for all later ones."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hedgecast import losses, rules
from hedgecast.engine import Levels, Rounds, Target
from hedgecast.engine.promise import read_share
from hedgecast.errors import SettingError, StateError
from hedgecast.ledger.store import Ledger
from hedgecast.messages import code_of, flag
from hedgecast.tables import cells
from hedgecast.tables.options import Options, priors
from hedgecast.tables.panel import Panel
from hedgecast.tables.table import Table
from hedgecast.tables.values.clock import Span, time_of_day
from hedgecast.tables.vocabulary import plain

# What is learned depends on these, so they never change.
FIXED: tuple[str, ...] = ("rule", "loss", "prior", "ahead", "issued_at", "lag", "by", "pool", "odds")
FIXED += ("reference", "never_worse_than", "promise_each_series", "sample_weight")
# These say how files are written. They are remembered, and a later run may give others.
HABITS = ("decimal", "date_format", "encoding", "sheet", "missing")
PROBES = 32
_DAY_AND_MONTH = r"^\s*(\d\d?)[-/.](\d\d?)[-/.]\d"


def settle(ledger: Ledger, given: Options) -> Options:
    """The options that hold for this run. One that contradicts the file is refused."""
    if "options" not in ledger.settings:
        return given
    stored = dict.fromkeys(FIXED) | ledger.settings["options"]  # An older file lacks the newer options.
    for name in ("rule", "loss"):
        if name in ledger.settings["unstored"] and getattr(given, name) is None:
            raise StateError(
                f"{ledger.path} was started with a {name} of your own, {stored[name]}, which a file cannot "
                f"hold. Pass it again in every run."
            )
    if stored["lag"] is None and given.lag is not None and not Span.of(given.lag, "--lag"):
        stored["lag"] = 0  # It may be said at any time that a period's outcome is known at its label.
    for name in FIXED:
        value = getattr(given, name)
        if value is None or value is False or _agrees(ledger, name, value, stored[name]):
            continue
        option = flag(name)
        unset = stored[name] is None or stored[name] is False
        was = f"without {option}" if unset else f"with {option} {stored[name]}"
        shown = f"{option} {_spelled(ledger, name, value)}".removesuffix(" True")
        raise StateError(
            f"{shown} conflicts with {ledger.path}, which was started {was}. Nothing was changed. "
            "Drop the option, or send the history to a new state file."
        )
    kept = {name: stored[name] for name in FIXED if name not in ledger.settings["unstored"]}
    kept["level"] = _levels(given) or stored.get("level")
    return replace(given, **kept, **{name: getattr(given, name) or stored.get(name) for name in HABITS})


def remember(ledger: Ledger, options: Options, panel: Panel | None) -> None:
    """Store the options with their defaults filled in, which a later release may choose otherwise.

    If there are new rounds, `panel` has them, and says how they were timed.
    """
    if panel:  # A forecast frame's notes do not say how the rounds before it were timed.
        assumed = [note for note in panel.timing if code_of(note) == "one-step-ahead"]
        ledger.settings["assumed"] = assumed or ledger.settings.get("assumed", [])
        ledger.settings["timing"] = list(dict.fromkeys((*ledger.settings["assumed"], *panel.timing)))
    habits = {name: getattr(options, name) for name in HABITS} | {"level": _levels(options)}
    if "options" in ledger.settings:
        ledger.rechosen |= ledger.settings["options"]["lag"] != options.lag or has_new_levels(ledger, options)
        ledger.settings["options"] |= habits | {"lag": options.lag}
        return
    loss = options.loss or ledger.roster.target(None).loss.name
    options = replace(options, rule=options.rule or "auto", loss=loss, pool=panel.pool if panel else None)
    fixed = {name: _spelled(ledger, name, getattr(options, name)) for name in FIXED}
    ledger.settings["options"] = fixed | habits
    ledger.settings["unstored"] = [
        name
        for name, resolve in (("rule", rules.resolve), ("loss", losses.resolve))
        if not reads_back(resolve, getattr(options, name))
    ]


def has_new_levels(ledger: Ledger, options: Options) -> bool:
    """Whether this run asks for other intervals than the last. They hold from now on."""
    return "options" in ledger.settings and ledger.settings["options"].get("level") != _levels(options)


def _levels(options: Options) -> str | None:
    return ",".join(map(str, Levels.of(options.level).percents)) or None


def with_date_order(options: Options, table: Table, column: str) -> Options:
    """The options with the order of day and month that a table shows, as a later 03/04/2025 will not."""
    column = table.columns_of(column)[0]
    if options.date_format or table.column(column).dtype != pl.String:
        return options
    first, second = table.column(column).str.extract_groups(_DAY_AND_MONTH).struct.unnest().cast(pl.Int8)
    if (first != second).any():
        days = cells.times(table, column, local=True).dt.day()
        for field, spelling in ((first, "%d/%m/%Y"), (second, "%m/%d/%Y")):
            if (field == days).all():
                return replace(options, date_format=spelling)
    return options


def recognise_loss(ledger: Ledger, target: Target, rounds: Rounds) -> None:
    """Know the user's own loss by its values on some rounds, since neither its name nor its code would do."""
    if "loss" not in ledger.settings["unstored"]:
        return
    probes = np.array(ledger.settings.get("probes", []), float).reshape(-1, 3)
    y, p, cost = probes.T.copy()
    if len(probes) and not np.allclose(target.loss(y, p), cost, rtol=1e-9, atol=0):
        raise StateError(
            f"The loss {target.loss} conflicts with {ledger.path}: its values are not those of "
            f"{ledger.settings['options']['loss']}. Pass that one, or send the history to a new state file."
        )
    y, p = np.broadcast_arrays(rounds.outcomes[:, None], rounds.forecasts[:, 0])
    usable = np.isfinite(y + p)
    y, p = (values[usable][: PROBES - len(probes)] for values in (y, p))
    more = np.column_stack([y, p, target.loss(y, p)])
    ledger.settings["probes"] = [*probes.tolist(), *more[np.isfinite(more[:, 2])].tolist()]


def reads_back(resolve: Any, given: Any) -> bool:
    """Whether a rule or a loss is built in, so that its text brings it back."""
    with suppress(SettingError):
        return bool(resolve(str(resolve(given))) == resolve(given))
    return False


def _spelled(ledger: Ledger, name: str, value: Any) -> Any:
    """An option as JSON holds it, and as it can be passed again."""
    if value is None or isinstance(value, bool):
        return value
    if name in ("rule", "loss"):
        return str(rules.resolve(value) if name == "rule" else losses.resolve(value))
    if name == "never_worse_than":
        return f"{100 * read_share(value):.12g}%"
    if name == "prior":
        weights = zip(ledger.roster.experts, priors(value, ledger.roster.experts) or (), strict=True)
        return {expert: weight for expert, weight in weights if weight != 1} or None
    if name in ("ahead", "lag"):
        span = Span.of(value, f"--{name}")
        if isinstance(value, str) and span and not span.steps:
            return span.text
        seconds = f"{span.seconds:.0f}s" if span.seconds else ""
        return span.steps or span.calendar + seconds or 0
    return str(value)


def _agrees(ledger: Ledger, name: str, value: Any, stored: Any) -> bool:
    given = _spelled(ledger, name, value)
    if name == "loss" and name in ledger.settings["unstored"]:
        return not reads_back(losses.resolve, value)
    if stored is None or given is None:
        return bool(stored == given)
    if name in ("ahead", "lag"):
        return replace(Span.of(stored, name), text="") == replace(Span.of(given, name), text="")
    if name == "issued_at":
        return time_of_day(stored) == time_of_day(given)
    names_a_column = name in ("by", "pool", "reference", "sample_weight")
    return bool(plain(stored) == plain(given) if names_a_column else stored == given)
