"""Read a day's table in the light of earlier ones: a single row shows little about its columns."""

import shlex
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from hedgecast.errors import InputError, StateError
from hedgecast.ledger import disguise
from hedgecast.ledger.roster import Roster
from hedgecast.ledger.store import Ledger
from hedgecast.messages import Message, code_of, flag, listed
from hedgecast.tables import cells, outcome_file, reading, rows
from hedgecast.tables.facts import Facts
from hedgecast.tables.layouts.base import Layout
from hedgecast.tables.options import Options, names
from hedgecast.tables.roles import Roles, assign
from hedgecast.tables.table import CellError, Table
from hedgecast.tables.timing.steps import Steps
from hedgecast.tables.values.codes import labelled
from hedgecast.tables.vocabulary import plain

_COLUMNS = ("outcome", "time", "origin", "known_at")


@dataclass(frozen=True, eq=False)
class Delivery:
    """What one run was given."""

    facts: Facts  # under the table's own roster, and without outcomes
    told: pl.DataFrame  # series, time, known_at and y; a class is its position in the ledger's roster
    weights: pl.DataFrame  # series, time, origin and weight, under --sample-weight
    layout: Layout
    rechosen: bool  # --experts or --ignore changed
    disguised: list[str]  # new columns that behave like the outcome, and were left out


def read(ledger: Ledger, table: Table, second: Table | None, options: Options) -> Delivery:
    """The facts in a table and in its outcome file. The ledger's roster and roles grow to hold them."""
    before = stored_roles(ledger)
    fitted = replace(_fitted(ledger, before, table, options, apart=second is not None), outcome_file=None)
    table, facts, layout, warnings = _legible(ledger, table, fitted)
    _check(ledger, before, facts, table, options)
    beside = bool(facts.roles.outcome or second)
    disguised = disguise.outcomes_among(ledger, table, facts, fitted, beside) if before else []
    if disguised:
        warnings += [_left_out(ledger, name) for name in disguised if table.column(name).count()]
        fitted = replace(fitted, ignore=[*names(fitted.ignore), *disguised])
        facts, layout = _gathered(ledger, table, fitted)
    # One day's rows are too few to cast doubt on an expert that the file knows.
    settled = {*facts.experts} <= {*ledger.roster.experts}
    doubts = [text for text in facts.warnings if not (settled and code_of(text) == "doubtful-expert")]
    facts = replace(facts, warnings=(*doubts, *warnings))
    named = facts.roles.outcome if ledger.roster.classes else None
    if facts.keys.height:
        ledger.roster = ledger.roster.joined(Roster.of(facts))

    reports = [facts.keys, facts.reports]
    guessed = not (facts.roles.expert or facts.classes) and options.experts is None
    if named:
        reports = [rows.keyed(table, facts.roles, fitted, ledger.roster.classes)]
    if second is not None:
        columns = _fitted(ledger, before, second, replace(options, series=None, time=None, origin=None), True)
        wanted = replace(
            options, **{name: getattr(options, name) or getattr(columns, name) for name in _COLUMNS}
        )
        attached = outcome_file.attach(
            replace(facts, classes=ledger.roster.classes, reports=None), second, wanted
        )
        facts = replace(facts, notes=attached.notes, warnings=attached.warnings)
        reports.append(attached.reports)
    elif before is None and guessed and not (facts.roles.outcome or facts.roles.nixtla):
        warning = Message(
            "no-outcome-column",
            f"{table.name} has no outcome column, so {listed(facts.experts)} were all taken for experts. "
            "If one of them is the outcome, delete the state file and name it with --outcome.",
        )
        facts = replace(facts, warnings=(*facts.warnings, warning))
    told = outcome_file.stacked(reports).drop_nulls("y")
    if "known_at" not in told:
        told = told.with_columns(known_at=pl.lit(None, told["time"].dtype))
    untimed = options.ahead is options.issued_at is None
    if before and untimed and layout.extends_input and (before.origin or Steps.of(facts).under_a_day()):
        facts, layout = _without_bare_outcomes(facts, layout)
    notes = _remember(ledger, before, facts, table, options)
    weights = _weights(ledger, table, facts.roles, fitted, told)
    facts = replace(facts, reports=None, notes=(*facts.notes, *notes))
    return Delivery(facts, told, weights, layout, bool(notes), disguised)


def _weights(
    ledger: Ledger, table: Table, roles: Roles, options: Options, told: pl.DataFrame
) -> pl.DataFrame:
    """The sample weights on any row of a table, even one that holds only an outcome."""
    stored = ledger.settings["roles"]
    if not stored.get("sample_weight"):
        return pl.DataFrame()
    if stored["sample_weight"] == stored["outcome"]:
        given = told.sort("known_at").rename({"y": "weight"})
    else:
        given = rows.keyed(table, replace(roles, outcome=None), options)
    absent: dict[str, Any] = {"origin": given["time"].dtype, "weight": pl.Float64}
    given = given.with_columns(
        pl.lit(None, dtype).alias(name) for name, dtype in absent.items() if name not in given
    )
    return given.select("series", "time", "origin", "weight").drop_nulls("weight").unique(maintain_order=True)


def _gathered(ledger: Ledger, table: Table, options: Options) -> tuple[Facts, Layout]:
    """The facts in a table, with the experts under the names that the file has for them."""
    table = replace(table, survey=replace(table.survey, trusted=ledger.roster.experts))
    roles = assign(table, options)
    outcome = roles.outcome
    if ledger.roster.classes and not _books(ledger, table):
        # The class that happened may be one that only earlier tables list, so it is read afterwards.
        roles = replace(roles, outcome=None)
    facts, layout = reading.gather(table, options, partial=True, roles=roles)
    missed = [name for name in facts.roles.rest if name in ledger.roster.experts]
    if missed and not roles.expert and options.experts is None:
        found = [name for name in table.frame.columns if name in {*facts.experts, *missed}]
        facts, layout = reading.gather(table, replace(options, experts=found), partial=True, roles=roles)
    experts = _as_known(facts.experts, ledger.roster.experts)
    return replace(facts, roles=replace(facts.roles, outcome=outcome), experts=experts), layout


def _legible(ledger: Ledger, table: Table, options: Options) -> tuple[Table, Facts, Layout, list[Message]]:
    """The table without the forecasts that cannot be read, what it says, and a warning for each such column.

    In a running job, one vendor's bad cell must not cost the morning's forecast. With no forecast left it does.
    """
    refusals: list[CellError] = []
    while True:
        try:
            facts, layout = _gathered(ledger, table, options)
            break
        except CellError as error:
            value = (ledger.settings.get("roles") or {}).get("value")
            known = tuple(expert.casefold() for expert in ledger.roster.experts)
            roles = assign(table, options)
            of_an_expert = error.column in roles.rest and error.column.casefold().startswith(known)
            if not (of_an_expert or error.column == value) or error.column in (
                one.column for one in refusals
            ):
                raise
            refusals.append(error)
            cleared = table.column(error.column).clone().scatter(error.rows, None).alias(error.column)
            table = replace(table, frame=table.frame.with_columns(cleared))
    if refusals and np.isnan(facts.forecasts).all():
        raise refusals[0]
    fate = "The expert sleeps there. To use a corrected file, send it with --reissue."
    return (
        table,
        facts,
        layout,
        [Message("unreadable-forecast", f"{error.finding} {fate}") for error in refusals],
    )


def _left_out(ledger: Ledger, column: str) -> Message:
    outcome = ledger.settings["roles"]["outcome"]
    text = (
        f"The new column {column!r} behaves like the outcome{f' {outcome!r}' if outcome else ''}, so it did not join "
        f"as an expert, and nothing was taken from it. If it is the outcome, run again with --outcome "
        f"{shlex.quote(column)}. If it is a forecast, list the experts with --experts."
    )
    return Message("outcome-in-disguise", text)


def _without_bare_outcomes(facts: Facts, layout: Layout) -> tuple[Facts, Layout]:
    """Rows with an outcome and no forecast are no rounds, where no origin can be assumed for them."""
    bare = np.isnan(facts.forecasts).all(axis=(1, 2)) & facts.keys["y"].is_not_null().to_numpy()
    if "origin" in facts.keys or not bare.any():
        return facts, layout
    kept, locate = np.flatnonzero(~bare), facts.locate
    round = np.where(bare, -1, np.cumsum(~bare) - 1)
    return replace(
        facts,
        keys=facts.keys[kept],
        forecasts=facts.forecasts[kept],
        bands=facts.bands and replace(facts.bands, forecasts=facts.bands.forecasts[kept]),
        reference=facts.reference and replace(facts.reference, forecasts=facts.reference.forecasts[kept]),
        locate=lambda at, _: locate(kept[at], None) if locate else "",
    ), layout.renumbered(round)


def stored_roles(ledger: Ledger) -> Roles | None:
    fields: dict[str, Any] | None = ledger.settings.get("roles")
    if fields is None:
        return None
    fields = {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
    return Roles(**fields)


def for_loading(ledger: Ledger, options: Options) -> Options:
    """The options under which to load a table. The labels of earlier sheets show which column holds today's."""
    before = stored_roles(ledger)
    if before is None or before.layout != "across":
        return options
    return replace(options, outcome=options.outcome or before.outcome, experts=ledger.roster.experts)


def _fitted(ledger: Ledger, before: Roles | None, table: Table, options: Options, apart: bool) -> Options:
    """The options for this table: the stored roles, as far as it has those columns."""
    columns = table.frame.columns
    here = set(map(plain, columns))

    def present(name: str | None) -> str | None:
        return name if name and (plain(name) in here or {*map(plain, name.split(","))} <= here) else None

    if apart:  # These two may be columns of the outcome file alone.
        options = replace(options, outcome=present(options.outcome), known_at=present(options.known_at))
    if before is None:
        return options
    chosen: dict[str, Any] = {}
    for role in (*_COLUMNS, "series"):
        stored, given = getattr(before, role), getattr(options, role)
        old = list(stored) if role == "series" else [stored] * bool(stored)
        new = names(given, columns) if role == "series" else [given] * bool(given)
        usable, same = old and all(map(present, old)), list(map(plain, old)) == list(map(plain, new))
        # A --by or --pool column joins the series if it tells rows apart.
        same |= list(map(plain, new)) == [plain(name) for name in old if name not in (before.by, before.pool)]
        if new and not same and (usable or (role == "series" and not old)):
            raise StateError(
                f"{flag(role)} {','.join(new)} conflicts with {ledger.path}, which takes it from "
                f"{listed(old) or 'no column'}. Nothing was changed. Drop the option, or use a new state file."
            )
        chosen[role] = stored if usable else None if same else given
    chosen |= {
        role: present(getattr(before, role))
        for role in ("by", "pool", "sample_weight")
        if getattr(before, role)
    }

    long, books = present(before.expert) and present(before.value), _books(ledger, table)
    for role in ("expert", "value", "quantile"):
        stored, given = getattr(before, role), getattr(options, f"{role}_column")
        chosen[f"{role}_column"] = present(given or stored) if long or given not in (None, stored) else None
    if marking := next((name for name in columns if plain(name) == plain(before.outcome_rows or "")), None):
        labels = map(plain, labelled(table, marking).drop_nulls().unique())
        chosen["outcome"] = before.outcome if plain(str(before.outcome)) in labels else chosen["outcome"]
    speakers = next((name for name in columns if long and plain(name) == plain(str(before.expert))), None)
    offered = labelled(table, speakers).drop_nulls().unique().to_list() if speakers else [*columns, *books]
    wanted, unwanted = (_listed(ledger, options, name, offered) for name in ("experts", "ignore"))
    if not (ledger.settings["experts"] if options.experts is None else options.experts):
        chosen["experts"], unwanted = None, [*unwanted, *(() if long else before.rest)]
    else:
        chosen["experts"] = wanted
        unwanted += offered if long and not wanted else []
    if before.block and not long:  # One day's rows cannot show again that the column is a horizon.
        unwanted += [name for name in [str(before.horizon)] if name not in (before.by, before.pool)]
    known = {*here, *map(plain, offered)}
    chosen["ignore"] = [name for name in unwanted if plain(name) in known and name != chosen["outcome"]]
    chosen["reference"] = options.reference if plain(options.reference or "") in known else None
    return replace(options, **chosen, odds=options.odds and bool(long or books))


def _as_known(experts: tuple[str, ...], known: tuple[str, ...]) -> tuple[str, ...]:
    """An expert that comes back in another letter case is the same expert."""
    given, stored = set(experts), set(known)
    absent = {name.casefold(): name for name in known if name not in given}
    return tuple(name if name in stored else absent.pop(name.casefold(), name) for name in experts)


def _books(ledger: Ledger, table: Table) -> list[str]:
    """The known experts that have a column for each class in a wide table."""
    roles, columns = stored_roles(ledger), table.frame.columns
    if not (roles and roles.layout == "wide" and ledger.roster.classes):
        return []
    known = dict.fromkeys((*ledger.roster.experts, *ledger.roster.reference))
    return [expert for expert in known if any(name.startswith(expert) for name in columns)]


def _listed(ledger: Ledger, options: Options, option: str, offered: list[str]) -> list[str]:
    """The names in --experts or --ignore. Those that the file already knows may be absent today."""
    stored, given = ledger.settings[option] or [], getattr(options, option)
    if option == "ignore":
        return stored if given is None else names(given, offered)
    absent = {*map(plain, (*stored, *ledger.roster.experts))} - {*map(plain, offered)}
    return [
        name for name in (stored if given is None else names(given, offered)) if plain(name) not in absent
    ]


def _check(ledger: Ledger, before: Roles | None, facts: Facts, table: Table, options: Options) -> None:
    roles = facts.roles
    if not roles.time:
        raise InputError(
            f"{table.name} has no time column, and --state needs one to tell new rounds from old ones. "
            "Add one, or name it with --time."
        )
    if before is None:
        if not facts.keys.height:
            raise InputError(
                f"{table.name} has no forecasts, and a state file starts with some. Check --state "
                f"{ledger.path}, which does not exist, or send forecasts first."
            )
    elif before.value in facts.experts and not roles.expert:
        raise InputError(
            f"{table.name} has a column {before.value!r}, but no column {before.expert!r} to say whose forecasts "
            "they are. Add it; if they are outcomes, pass the table as --outcome-file."
        )
    # One column of another name may stand for several, joined as in the export.
    elif len(roles.series) != len(before.series) and (
        len(roles.series) != 1 or len(before.series) < 2 or roles.series[0] in before.series
    ):
        raise StateError(
            f"{ledger.path} tells series apart by {listed(before.series) or 'no column'}, but {table.name} "
            f"has {listed(roles.series) or 'no series column'}. Give it the same columns."
        )


def _remember(
    ledger: Ledger, before: Roles | None, facts: Facts, table: Table, options: Options
) -> list[Message]:
    """Store the roles and the choice of experts, and return notes on a change of that choice."""
    roles, notes = facts.roles, []
    for name in ("experts", "ignore"):
        given, stored = getattr(options, name), ledger.settings.get(name)
        now = stored if given is None else names(given, [*table.frame.columns, *facts.experts]) or None
        if before is not None and {*(now or ())} != {*(stored or ())}:
            notes.append(
                Message("experts-chosen", f"From now on --{name} is {listed(now or []) or 'not set'}.")
            )
        ledger.settings[name] = now
    # Numbers that were plainly no forecast in a long history must not become an expert in a single row.
    spare = [name for name in roles.rest if name != roles.horizon and not ledger.settings["experts"]]
    rest = [name for name in spare if table.column(name).count() and cells.looks_numeric(table, name)]
    if before is not None:
        rest = [*before.rest, *rest]
        found = {name: getattr(before, name) or getattr(roles, name) for name in (*_COLUMNS, "outcome_rows")}
        if options.outcome and roles.outcome:  # The column may have been renamed.
            found["outcome"] = roles.outcome
        roles = replace(before, **found)
    unused = tuple(name for name in dict.fromkeys(rest) if name not in ledger.roster.experts)
    elsewhere = {name: getattr(roles, name) or getattr(options, name) for name in ("outcome", "known_at")}
    ledger.settings["roles"] = asdict(replace(roles, rest=unused, **elsewhere))
    return notes
