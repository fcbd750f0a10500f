"""Which column is what. An option decides; then a column's name; doubt is an error."""

from dataclasses import dataclass, replace

from hedgecast.errors import InputError, SettingError
from hedgecast.messages import flag, listed
from hedgecast.tables import blocks, cells, doubts, guesses, vocabulary
from hedgecast.tables.options import Options, names, passing
from hedgecast.tables.table import TEXT, Table
from hedgecast.tables.values import dates
from hedgecast.tables.values.codes import distinct, labelled
from hedgecast.tables.vocabulary import find, is_ours, plain


@dataclass(frozen=True)
class Roles:
    """The columns of one table, by what they are for."""

    layout: str = "wide"
    outcome: str | None = None
    time: str | None = None  # a column, or several with commas between them
    origin: str | None = None
    known_at: str | None = None
    series: tuple[str, ...] = ()
    horizon: str | None = None  # a column that looks like one, or that numbers blocks of forecasts
    block: int | None = None  # the most steps that it shows to have been forecast at once
    by: str | None = None
    pool: str | None = None
    sample_weight: str | None = None  # It may have another role too, such as the outcome.
    expert: str | None = None  # the four columns of a long table
    value: str | None = None
    quantile: str | None = None
    class_: str | None = None
    outcome_rows: str | None = None  # the column in which `outcome` is the label of the rows that hold it
    rest: tuple[str, ...] = ()  # without a role; in a wide table, the experts are among them
    ignored: tuple[str, ...] = ()

    @property
    def keys(self) -> list[str]:
        """The columns that tell rounds apart."""
        return [name for name in (*self.series, self.time, self.origin) if name]

    def ignoring(self, *columns: str) -> str:
        """The option that leaves out these columns as well."""
        return passing("ignore", *self.ignored, *columns)

    @property
    def nixtla(self) -> bool:
        return [plain(name) for name in (*self.series, self.time or "")] == ["unique_id", "ds"]


def assign(table: Table, options: Options) -> Roles:
    """The roles of a table's columns, apart from which of the rest are experts."""
    columns, claims = table.frame.columns, _Claims(table, options)
    elsewhere = options.outcome_file is not None  # Then the outcome and known_at may be that file's alone.
    given = {role: getattr(options, role) for role in ("outcome", "time", "origin", "known_at")}
    label = None  # of the rows that hold the outcome, if --outcome names no column
    if options.outcome is not None and not table.has(str(options.outcome)):
        label = str(given.pop("outcome"))
    # One name, such as vintage, may be the forecasts' origin and the outcomes' known_at.
    if (elsewhere and not table.has(options.known_at)) or plain(options.known_at or "") == plain(
        options.origin or ""
    ):
        del given["known_at"]
    if table.layout is None:  # An unfolded table is wide.
        given |= {role: getattr(options, _option(role)) for role in ("expert", "value", "quantile")}
    for role, name in given.items():
        if name is not None:
            claims.named(role, str(name))
    series = tuple(claims.claim(name, "--series") for name in names(options.series, columns) or table.series)

    roles = Roles(
        outcome=None if label and not elsewhere else claims.guess("outcome"),
        time=claims.time(),
        origin=claims.guess("origin"),
        known_at=claims.guess("known_at"),
        series=series or tuple(filter(None, [claims.guess("series")])),
    )
    if options.sample_weight is not None:
        weight = table.find(options.sample_weight, "--sample-weight")
        claims.taken.setdefault(weight, "--sample-weight")
        roles = replace(roles, sample_weight=weight)
    marked = _outcome_rows(table, claims, label) if not roles.outcome and (label or not elsewhere) else None
    if table.layout:
        roles = replace(roles, layout=table.layout)
    else:
        roles = _with_long_columns(table, claims, roles, marked[0] if marked else None)
    if marked and roles.expert and not roles.class_:
        roles = replace(roles, outcome_rows=marked[0], outcome=marked[1])
    elif label and not elsewhere:
        table.find(label, "--outcome")
    unused = [name for name in claims.free if not is_ours(name) and name not in table.survey.trusted]
    horizons = [name for name in unused if guesses.is_horizon(table, name)]
    suspects = [] if roles.origin else horizons or unused
    telling = blocks.telling_column(table, suspects, roles.series, roles.time, roles.outcome)
    horizon, block = telling or (next(iter(horizons), None), None)
    roles = replace(
        roles,
        horizon=horizon,
        block=block,
        by=_group(options.by, ("horizon", "hour"), table, "--by"),
        pool=_group(options.pool, ("all", "none"), table, "--pool"),
        ignored=_ignored(table, options, roles),
    )
    used = {*claims.taken, *roles.ignored, roles.by, roles.pool, roles.outcome_rows}
    roles = replace(roles, rest=tuple(name for name in columns if name not in used and not is_ours(name)))
    doubts.refuse(table, roles, options)
    return roles


class _Claims:
    """The columns of a table, as options and names give them their roles one by one."""

    def __init__(self, table: Table, options: Options) -> None:
        self.table, self.options = table, options
        self.taken: dict[str, str] = {}  # for each column, the option or the role that took it
        self.found: dict[str, str] = {}  # for each role, its column
        # In a long table these two options name experts, so they need not be columns.
        columns = table.frame.columns
        spared = {*names(options.experts, columns), *names(options.ignore, columns)}
        respelled = set(map(plain, spared - {*columns}))
        self._open = [name for name in columns if name not in spared and plain(name) not in respelled]

    @property
    def free(self) -> list[str]:
        return [name for name in self._open if name not in self.taken]

    def claim(self, name: str, option: str) -> str:
        column = self.table.find(name, option)
        if self.taken.setdefault(column, option) != option:
            raise SettingError(
                f"{self.taken[column]} and {option} both name {column!r}. A column has one role."
            )
        return column

    def named(self, role: str, name: str) -> None:
        """Give a role to the column that an option names. A time may be in several."""
        whole = role not in ("time", "origin", "known_at") or self.table.has(name)
        parts = [name] if whole else names(name) or [name]
        self.found[role] = ",".join(self.claim(part, flag(_option(role))) for part in parts)

    def guess(self, role: str, matches: list[str] | None = None) -> str | None:
        """The column that has the role already, or else the only one of `matches`, by default by its name."""
        if role not in self.found:
            matches = guesses.by_name(self.table, role, self.free) if matches is None else matches
            if len(matches) > 1:
                raise self._several(role, matches)
            for column in matches:
                self.found[role], self.taken[column] = column, role
        return self.found.get(role)

    def time(self) -> str | None:
        """The time's column, joined by those that hold the rest of it."""
        table = self.table
        matches = [self.found["time"]] if "time" in self.found else guesses.by_name(table, "time", self.free)
        if all(name in table.frame for name in matches) and (matches or not self._has_dates()):
            parts = guesses.time_columns(table, matches, self.free, chosen="time" in self.found)
            self.taken |= dict.fromkeys(parts, "time")
            self.found |= {"time": ",".join(parts)} if parts else {}
        return self.guess("time", matches)

    def _has_dates(self) -> bool:
        return any(dates.holds_dates(self.table.column(name)) for name in self.free)

    def _several(self, role: str, matches: list[str]) -> InputError:
        ignored = passing("ignore", *names(self.options.ignore, self.table.frame.columns), *matches[1:])
        choice = "" if role == "class" else passing(_option(role), matches[0]) + " "
        return InputError(
            f"Columns {listed(matches)} of {self.table.name} could each be the {role}. "
            f"Choose one and leave the others out, as in {choice}{ignored}."
        )


def _option(role: str) -> str:
    return f"{role}_column" if role in ("expert", "value", "quantile") else role


def _outcome_rows(table: Table, claims: _Claims, label: str | None) -> tuple[str, str] | None:
    """A column of labels, and the label that marks the rows of outcomes, as where Actual is one of the models."""
    experts = [name for name in claims.free if plain(name) in vocabulary.ROLES["expert"]]
    experts = [claims.found["expert"]] if "expert" in claims.found else experts
    for column in dict.fromkeys([*experts, *claims.free]):
        if table.column(column).dtype in TEXT:
            words = vocabulary.ROLES["outcome"] if column in experts else vocabulary.ACTUALS
            for found in distinct(labelled(table, column))[:20_000]:
                if plain(found) in ({plain(label)} if label else words):
                    return column, found
    return None


def _with_long_columns(table: Table, claims: _Claims, roles: Roles, marking: str | None) -> Roles:
    """The roles of a long table, if one column names the experts and another holds their forecasts."""
    naming = [name for name in claims.free if plain(name) in vocabulary.ROLES["expert"]]
    asked = {"expert", "value", "quantile"} & claims.found.keys()
    worded = [name for name in naming if plain(name) == "expert" or not cells.looks_numeric(table, name)]
    naming = guesses.exact("expert", worded or (naming if asked else [])) or [*filter(None, [marking])]
    if not (naming or asked):
        return roles
    values = guesses.by_name(table, "value", claims.free) or guesses.unnamed_values(
        table, [n for n in claims.free if n not in naming]
    )
    if not (values or asked):
        return roles
    for role, matches in (("expert", naming), ("value", values)):
        if not claims.guess(role, matches):
            what = "the experts' names" if role == "expert" else "their forecasts"
            raise InputError(
                f"{table.name} is read as a long table, but it is unclear which of {listed(claims.free)} holds "
                f"{what}. Name it with {flag(_option(role))}."
            )
    roles = replace(roles, layout="long", expert=claims.found["expert"], value=claims.found["value"])
    return replace(roles, quantile=claims.guess("quantile"), class_=claims.guess("class"))


def _group(given: str | None, words: tuple[str, ...], table: Table, option: str) -> str | None:
    """The column that --by or --pool names, if it names one."""
    if given is None:
        return None
    columns = table.frame.columns
    if given.lower() in words and (option == "--pool" or not table.has(given)):
        return None
    return find(given, [*columns, *(set(words) - {*columns})], option, f"the columns of {table.name}")


def _ignored(table: Table, options: Options, roles: Roles) -> tuple[str, ...]:
    columns = table.frame.columns
    wanted = names(options.ignore, columns)
    if roles.layout == "long":
        wanted = [name for name in wanted if table.has(name)]
    else:  # An expert's name may begin the names of its columns, one for each class.
        known = list(map(plain, columns))
        wanted = [n for n in wanted if plain(n) in known or sum(c.startswith(plain(n)) for c in known) < 2]
    return tuple(table.find(name, "--ignore") for name in wanted)
