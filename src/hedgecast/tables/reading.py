"""From files or frames to facts, in whichever layout they come."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from os import PathLike, fspath
from typing import Any

from hedgecast.errors import InputError, SettingError
from hedgecast.messages import Message, listed
from hedgecast.tables import frames, joining, outcome_file, reference
from hedgecast.tables.checks import period_labels, placeholders, repeats
from hedgecast.tables.experts import class_columns
from hedgecast.tables.experts.quantile_columns import edges
from hedgecast.tables.facts import Facts
from hedgecast.tables.files import folders
from hedgecast.tables.files.stacking import stack
from hedgecast.tables.layouts import across, long, wide
from hedgecast.tables.layouts.base import Choice, Layout
from hedgecast.tables.options import Options, passing, several
from hedgecast.tables.roles import Roles, assign
from hedgecast.tables.table import Table

LAYOUTS: dict[str, type[Layout]] = {"wide": wide.Wide, "long": long.Long, "across": across.Across}
_NEED_NO_OUTCOME = ("mean", "median", "linear-pool")


def load(source: Any, options: Options, name: str = Table.name) -> Table:
    """The table in a path or a frame, or in a list of them. A lone frame is called `name`, and several are numbered."""
    sources, tables = several(source), []
    for number, one in enumerate(sources, 1):
        if isinstance(one, str | PathLike):
            table = folders.table(fspath(one), options.dialect)
        else:
            called = name if len(sources) == 1 else f"{name.removeprefix('the ')} {number}"
            table = replace(frames.to_table(one, options.dialect), name=called)
        for layout in LAYOUTS.values():
            table = layout.unfolded(table, options)
        tables.append(table)
    return joining.joined(tables, options)


def load_outcomes(options: Options) -> Table:
    """The table that --outcome-file names. The forecasts' series may be called otherwise there."""
    return load(options.outcome_file, replace(options, series=None), "the outcome table")


def stacked_for_cluster(samples: Sequence[Table], options: Options) -> Table:
    """Samples of files as one table. Workers read rows as they lie, so what needs reshaping is refused."""
    for sample in samples:
        if any(layout.unfolded(sample, options) is not sample for layout in LAYOUTS.values()):
            raise SettingError(
                f"--cluster cannot be used with periods across the columns, as in {sample.name}. Drop it."
            )
    table = stack(samples)
    files = [replace(stack(list(parts)), name=name) for name, parts in groupby(samples, lambda one: one.name)]
    if joining.joined(files, options).frame.height != table.frame.height:
        raise SettingError(
            f"--cluster cannot be used with a file for each model, such as {files[0].name}. Drop it, or join them."
        )
    return table


def gather(
    table: Table, options: Options, partial: bool = False, roles: Roles | None = None
) -> tuple[Facts, Layout]:
    """What a table says, and the layout that puts combined forecasts back on its rows.

    A `partial` table adds to facts that are kept elsewhere, so it may lack outcomes or forecasts.
    """
    roles = roles or assign(table, options)
    if not partial:
        _refuse_incomplete(table, roles, options)
    is_expert = reference.is_expert(options)
    roles, options = reference.admitted(roles, options)
    in_its_layout = LAYOUTS[roles.layout].read
    try:
        facts, layout = in_its_layout(table, roles, options)
    except repeats.RepeatedKeysError as error:
        if error.column is None or error.column not in (roles.by, roles.pool):
            raise
        # The user has already named the column that tells the rows apart.
        facts, layout = in_its_layout(table, replace(roles, series=(*roles.series, error.column)), options)
    if partial and "event" in facts.keys:
        raise InputError(
            f"Rows of {table.name} share a time, and stored rounds need a name that finds them again. Pass "
            "--series with the columns that tell them apart, and --pool all so that they learn together."
        )
    if not (partial or facts.experts):
        raise InputError(
            f"{table.name} has no forecasts: none of its columns ({listed(table.frame.columns)}) is left "
            "for an expert. Give each expert a column of numbers, or use the columns expert and value."
        )
    if options.known_at and options.known_at == roles.origin and roles.outcome in table.frame.columns:
        raise SettingError(
            f"--origin and --known-at both name {roles.origin!r}, but an outcome comes after its origin. Drop one."
        )
    period_labels.refuse_two_labels(facts)
    facts = replace(facts, survey=table.survey).noting(*placeholders.dashes(table, roles.outcome))
    if options.outcome_file is None:
        facts = placeholders.cleared(facts, options)
    else:
        gaps = table.gaps if layout.extends_input else ()
        facts = outcome_file.attach(facts, load_outcomes(options), options, gaps)
    if options.reference is not None:
        facts = reference.taken(facts, options.reference, is_expert, f"the forecasts in {table.name}")
        if not (partial or facts.experts):
            raise SettingError(
                f"{table.name} has no forecasts but the reference. Check --experts and --ignore."
            )
    warnings = (*facts.warnings, *_warnings(table, roles, options, () if partial else facts.experts))
    return replace(facts, notes=(*table.notes, *facts.notes), warnings=warnings), layout


def _warnings(table: Table, roles: Roles, options: Options, experts: Sequence[str]) -> Iterator[Message]:
    if roles.nixtla and roles.outcome and not roles.origin and not options.states_origins:
        yield Message(
            "fitted-values",
            "This Nixtla frame has outcomes but no cutoff. If it holds fitted values, the models saw those "
            "outcomes: learn on the frame from cross_validation() instead.",
        )
    guessed = options.outcome_file is options.experts is None
    if experts and guessed and not (roles.outcome or roles.expert or roles.nixtla):
        text = f"{table.name} has no outcome column, so {listed(experts)} were all taken for experts."
        yield Message("no-outcome-column", f"{text} If one is the outcome, name it with --outcome.")


def choose_experts(sample: Table, roles: Roles, options: Options) -> Choice:
    """See `Layout.choose_experts`."""
    return LAYOUTS[roles.layout].choose_experts(sample, roles, options)


def _refuse_incomplete(table: Table, roles: Roles, options: Options) -> None:
    if not table.frame.height:
        raise InputError(f"{table.name} has no rows. Check the step that wrote it.")
    # Nixtla's forecast frame never has outcomes. Any other table may have them under another name.
    forecast_frame = roles.nixtla and not roles.origin
    unlearned = str(options.rule).lower() in _NEED_NO_OUTCOME or (forecast_frame and edges(table, roles.rest))
    if roles.outcome or options.outcome_file is not None:
        return
    possible = {} if roles.expert else class_columns.possible_outcomes(table, roles, options)
    # Odds that nothing marks as odds would be averaged as if they were point forecasts.
    if unlearned and (options.odds or not any(possible.values())):
        return
    more = ", or pass the cross-validation frame too" if forecast_frame else ""
    among = (
        f"neither a column nor a label in {roles.expert!r}"
        if roles.expert
        else f"none of {listed(roles.rest)}"
    )
    cure = (
        f"Name it with --outcome NAME, or give the outcomes in a second file with --outcome-file FILE{more}."
    )
    if possible:
        name, odds = next(iter(possible.items()))
        cure = (
            f"Its forecasts are {'decimal odds' if odds else 'probabilities'} of the classes in "
            f"{listed(list(possible))}. If {name!r} is the outcome, pass {passing('outcome', name)}"
            f"{' --odds' if odds else ''}."
        )
    raise InputError(f"{table.name} has no outcome column: {among} is called y or actual. {cure}")
