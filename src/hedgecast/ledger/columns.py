"""The roles of earlier tables' columns hold for today's: a single row shows little about its columns."""

from dataclasses import replace
from typing import Any

from hedgecast.errors import StateError
from hedgecast.ledger.store import Ledger
from hedgecast.messages import Message, flag, listed
from hedgecast.tables import cells
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options, names
from hedgecast.tables.table import Table
from hedgecast.tables.values.codes import labelled
from hedgecast.tables.vocabulary import plain

ROLES = ("outcome", "time", "origin", "known_at")  # those that one column has, and that an option names


def for_loading(ledger: Ledger, options: Options) -> Options:
    """The options under which to load a table. The labels of earlier sheets show which column holds today's."""
    if ledger.roles.layout != "across":
        return options
    return replace(options, outcome=options.outcome or ledger.roles.outcome, experts=ledger.roster.experts)


def fitted(ledger: Ledger, table: Table, options: Options, apart: bool) -> Options:
    """The options for this table: the stored roles, as far as it has those columns.

    With `apart`, outcomes come in a file of their own.
    """
    if apart:  # These two may be columns of the outcome file alone.
        options = replace(
            options, outcome=_present(table, options.outcome), known_at=_present(table, options.known_at)
        )
    if not ledger.run:
        return options
    before = ledger.roles
    chosen = {role: _column(ledger, table, role, getattr(options, role)) for role in (*ROLES, "series")}
    for role in ("by", "pool", "sample_weight"):
        if stored := getattr(before, role):
            chosen[role] = _present(table, stored)
    long = bool(_present(table, before.expert) and _present(table, before.value))
    for role in ("expert", "value", "quantile"):
        stored, given = getattr(before, role), getattr(options, f"{role}_column")
        chosen[f"{role}_column"] = (
            _present(table, given or stored) if long or given not in (None, stored) else None
        )
    if plain(str(before.outcome)) in map(plain, _labels(table, before.outcome_rows)):
        chosen["outcome"] = before.outcome

    by_class = class_experts(ledger, table)
    offered = _labels(table, before.expert) if long else [*table.frame.columns, *by_class]
    wanted, unwanted = (_listed(ledger, options, name, offered) for name in ("experts", "ignore"))
    if not (ledger.settings["experts"] if options.experts is None else options.experts):
        chosen["experts"], unwanted = None, [*unwanted, *(() if long else before.rest)]
    else:
        chosen["experts"] = wanted
        unwanted += offered if long and not wanted else []
    if before.block and not long and before.horizon not in (before.by, before.pool):
        unwanted.append(str(before.horizon))  # One day's rows cannot show again that the column is a horizon.
    known = set(map(plain, (*table.frame.columns, *offered)))
    chosen["ignore"] = [name for name in unwanted if plain(name) in known and name != chosen["outcome"]]
    chosen["reference"] = options.reference if plain(options.reference or "") in known else None
    return replace(options, **chosen, odds=options.odds and bool(long or by_class))


def _present(table: Table, name: str | None) -> str | None:
    """The name, if the table has that column, or those that it lists with commas."""
    return name if name and (table.has(name) or all(map(table.has, name.split(",")))) else None


def _labels(table: Table, column: str | None) -> list[str]:
    """The distinct labels in a column, if the table has it."""
    found = table.named([plain(column)]) if column else []
    return labelled(table, found[0]).drop_nulls().unique().to_list() if found else []


def _column(ledger: Ledger, table: Table, role: str, given: Any) -> Any:
    """The column for a role: the stored one if the table has it, and else any other that is `given`."""
    before, stored = ledger.roles, getattr(ledger.roles, role)
    if role == "series":
        old, new = list(stored), names(given, table.frame.columns)
    else:
        old, new = [stored] if stored else [], [given] if given else []
    usable = old and all(_present(table, name) for name in old)
    # A --by or --pool column joins the series if it tells rows apart.
    own = [name for name in old if name not in (before.by, before.pool)]
    same = [*map(plain, new)] in ([*map(plain, old)], [*map(plain, own)])
    if new and not same and (usable or (role == "series" and not old)):
        raise StateError(
            f"{flag(role)} {','.join(new)} conflicts with {ledger.path}, which takes it from "
            f"{listed(old) or 'no column'}. Nothing was changed. Drop the option, or use a new state file."
        )
    return stored if usable else None if same else given


def class_experts(ledger: Ledger, table: Table) -> list[str]:
    """The known experts that have a column for each class in a wide table."""
    known = ledger.roster.forecasters if ledger.roles.layout == "wide" and ledger.roster.classes else ()
    return [expert for expert in known if any(name.startswith(expert) for name in table.frame.columns)]


def _listed(ledger: Ledger, options: Options, option: str, offered: list[str]) -> list[str]:
    """The names in --experts or --ignore. Those that the file already knows may be absent today."""
    stored, given = ledger.settings[option] or [], getattr(options, option)
    chosen = stored if given is None else names(given, offered)
    absent = {*map(plain, (*stored, *ledger.roster.experts))} - {*map(plain, offered)}
    return [name for name in chosen if option == "ignore" or plain(name) not in absent]


def remember(ledger: Ledger, facts: Facts, table: Table, options: Options) -> list[Message]:
    """Store the roles and the choice of experts, and return notes on a change of that choice."""
    before, roles, notes = ledger.roles, facts.roles, []
    for name in ("experts", "ignore"):
        given, stored = getattr(options, name), ledger.settings.get(name)
        now = stored if given is None else names(given, [*table.frame.columns, *facts.experts]) or None
        if ledger.run and {*(now or ())} != {*(stored or ())}:
            text = f"From now on --{name} is {listed(now or []) or 'not set'}."
            notes.append(Message("experts-chosen", text))
            ledger.rechosen = True
        ledger.settings[name] = now
    # Numbers that were plainly no forecast in a long history must not become an expert in a single row.
    spare = [name for name in roles.rest if name != roles.horizon and not ledger.settings["experts"]]
    rest = [name for name in spare if table.column(name).count() and cells.looks_numeric(table, name)]
    if ledger.run:
        rest = [*before.rest, *rest]
        found = {name: getattr(before, name) or getattr(roles, name) for name in (*ROLES, "outcome_rows")}
        if options.outcome and roles.outcome:  # The column may have been renamed.
            found["outcome"] = roles.outcome
        roles = replace(before, **found)
    unused = tuple(name for name in dict.fromkeys(rest) if name not in ledger.roster.experts)
    elsewhere = {name: getattr(roles, name) or getattr(options, name) for name in ("outcome", "known_at")}
    ledger.roles = replace(roles, rest=unused, **elsewhere)
    return notes
