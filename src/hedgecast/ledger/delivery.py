"""Read a day's table, and its outcome file, in the light of earlier ones."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hedgecast.errors import InputError, StateError
from hedgecast.ledger import columns, disguise
from hedgecast.ledger.roster import Roster
from hedgecast.ledger.store import Ledger
from hedgecast.messages import Message, code_of, listed
from hedgecast.tables import outcome_file, reading, rows
from hedgecast.tables.facts import Facts
from hedgecast.tables.layouts.base import Layout
from hedgecast.tables.options import Options, names
from hedgecast.tables.roles import Roles, assign
from hedgecast.tables.table import CellError, Table
from hedgecast.tables.timing.steps import Steps

Read = tuple[Table, Roles]  # a table, and how it is read


@dataclass(frozen=True, eq=False)
class Delivery:
    """What one run was given."""

    facts: Facts  # under the table's own roster, and without outcomes
    told: pl.DataFrame  # series, time, known_at and y; a class is its position in the ledger's roster
    weights: list[pl.DataFrame]  # series, time, weight and perhaps origin, under --sample-weight
    layout: Layout
    disguised: list[str]  # new columns that behave like the outcome, and were left out


def read(ledger: Ledger, table: Table, second: Table | None, options: Options) -> Delivery:
    """The facts in a table and in its outcome file. The ledger's roster and roles grow to hold them."""
    fitted = replace(columns.fitted(ledger, table, options, apart=second is not None), outcome_file=None)
    table, facts, layout, warnings = _legible(ledger, table, fitted)
    _check(ledger, facts, table)
    beside = bool(facts.roles.outcome or second)
    disguised = disguise.outcomes_among(ledger, table, facts, fitted, beside) if ledger.run else []
    if disguised:
        warnings += [disguise.warning(ledger, name) for name in disguised if table.column(name).count()]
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
    weighed: list[Read] = []
    guessed = not (facts.roles.expert or facts.classes) and options.experts is None
    if named:
        reports = [rows.keyed(table, facts.roles, fitted, ledger.roster.classes)]
    if second is not None:
        attached, weighed = _attached(ledger, facts, second, options)
        facts = replace(facts, notes=attached.notes, warnings=attached.warnings)
        reports.append(attached.reports)
    elif guessed and not (ledger.run or facts.roles.outcome or facts.roles.nixtla):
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
    if (
        ledger.run
        and untimed
        and layout.extends_input
        and (ledger.roles.origin or Steps.of(facts).under_a_day())
    ):
        facts, layout = _without_bare_outcomes(facts, layout)
    notes = columns.remember(ledger, facts, table, options)
    weights = _weights(ledger, [(table, facts.roles), *weighed], fitted, told)
    facts = replace(facts, reports=None, notes=(*facts.notes, *notes))
    return Delivery(facts, told, weights, layout, disguised)


def _attached(ledger: Ledger, facts: Facts, second: Table, options: Options) -> tuple[Facts, list[Read]]:
    """The facts with only the outcome file's reports, and that file if it has sample weights too."""
    own = columns.fitted(ledger, second, replace(options, series=None, time=None, origin=None), True)
    options = replace(
        options, **{role: getattr(options, role) or getattr(own, role) for role in columns.ROLES}
    )
    weight, weighed = ledger.roles.sample_weight, []
    if weight and weight != ledger.roles.outcome and second.has(weight):
        weight = second.find(weight, "--sample-weight")
        options = replace(options, ignore=[*names(options.ignore), weight])
        roles = outcome_file.roles_of(facts.roles, second, options)
        weighed = [(second, replace(roles, sample_weight=weight))] if roles.time else []
    facts = replace(facts, classes=ledger.roster.classes, reports=None)
    return outcome_file.attach(facts, second, options), weighed


def _weights(ledger: Ledger, tables: list[Read], options: Options, told: pl.DataFrame) -> list[pl.DataFrame]:
    """The sample weights on any row of these tables, even one that holds only an outcome."""
    if not ledger.roles.sample_weight:
        return []
    if ledger.roles.sample_weight == ledger.roles.outcome:
        return [told.sort("known_at").select("series", "time", weight="y")]
    given = (rows.keyed(table, replace(roles, outcome=None), options) for table, roles in tables)
    return [keys.drop_nulls("weight") for keys in given if "weight" in keys]


def _gathered(ledger: Ledger, table: Table, options: Options) -> tuple[Facts, Layout]:
    """The facts in a table, with the experts under the names that the file has for them."""
    table = replace(table, survey=replace(table.survey, trusted=ledger.roster.experts))
    roles = assign(table, options)
    outcome = roles.outcome
    if ledger.roster.classes and not columns.class_experts(ledger, table):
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
    refusals: dict[str, CellError] = {}  # by column
    known = tuple(expert.casefold() for expert in ledger.roster.experts)
    while True:
        try:
            facts, layout = _gathered(ledger, table, options)
            break
        except CellError as error:
            column = error.column
            of_an_expert = column in assign(table, options).rest and column.casefold().startswith(known)
            if column in refusals or not (of_an_expert or column == ledger.roles.value):
                raise
            refusals[column] = error
            cleared = table.column(column).clone().scatter(error.rows, None).alias(column)
            table = replace(table, frame=table.frame.with_columns(cleared))
    if refusals and np.isnan(facts.forecasts).all():
        raise next(iter(refusals.values()))
    fate = "The expert sleeps there. To use a corrected file, send it with --reissue."
    warnings = [Message("unreadable-forecast", f"{error.finding} {fate}") for error in refusals.values()]
    return table, facts, layout, warnings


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


def _as_known(experts: tuple[str, ...], known: tuple[str, ...]) -> tuple[str, ...]:
    """An expert that comes back in another letter case is the same expert."""
    given, stored = set(experts), set(known)
    absent = {name.casefold(): name for name in known if name not in given}
    return tuple(name if name in stored else absent.pop(name.casefold(), name) for name in experts)


def _check(ledger: Ledger, facts: Facts, table: Table) -> None:
    before, roles = ledger.roles, facts.roles
    if not roles.time:
        raise InputError(
            f"{table.name} has no time column, and --state needs one to tell new rounds from old ones. "
            "Add one, or name it with --time."
        )
    if not ledger.run:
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
