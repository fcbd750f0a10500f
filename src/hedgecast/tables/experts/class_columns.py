"""Class forecasts in a wide table: a column per expert and class, such as B365H or gbm_home.

An expert's columns are its *book*. Names suggest the books and their sums confirm them, since a table of
matches also has many columns that only happen to end like a class.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Mask
from hedgecast.errors import HedgecastError, InputError
from hedgecast.messages import Message, listed
from hedgecast.tables import cells, limits, rows
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options, names, passing
from hedgecast.tables.roles import Roles
from hedgecast.tables.table import TEXT, Table
from hedgecast.tables.values import numerals
from hedgecast.tables.vocabulary import COMBINED, find, plain

MARGINS = (0.95, 1.6)  # what inverse odds typically sum to; the best prices of many books can be under 1
SAMPLE_ROWS = 2000
_MOST_NUMBERED = 200  # distinct outcomes that are tried as the names of classes
_MOST_TRIED = 50  # columns of text that are tried as the outcome
_JOINS = "_ .-:/"
_Named = dict[str, dict[str, str]]  # for each expert, the column of each class in lower case


@dataclass(frozen=True)
class Books:
    classes: tuple[str, ...]  # as the columns spell them, in the order of the alphabet
    columns: dict[str, list[str]]  # for each expert, a column per class

    def values(self, table: Table) -> Floats:
        """(T, K, N), as given."""
        columns = [column for part in zip(*self.columns.values(), strict=True) for column in part]
        frame = pl.DataFrame([cells.numbers(table, column) for column in columns])
        return cells.matrix(frame).reshape(-1, len(self.classes), len(self.columns))


def found(table: Table, roles: Roles, options: Options) -> Books | None:
    """The books of a wide table, or None if it holds point forecasts."""
    wanted = names(options.experts, roles.rest)
    if not options.odds and {*map(plain, wanted)} & {*map(plain, roles.rest)}:
        return None
    worded = bool(roles.outcome and _holds_words(table, roles.outcome))
    certain = options.odds or worded or bool(wanted)
    endings = _labels(table, roles.outcome, certain)
    if not endings:  # No outcome yet: go by the names alone.
        endings = {re.split(f"[{re.escape(_JOINS)}]", name)[-1].lower() for name in roles.rest}
        endings |= {name[-1:].lower() for name in roles.rest if options.odds}
    doubt = None
    for books in _readings(roles.rest, endings, wanted, names(options.ignore, table.frame.columns)):
        if len(books.columns) == 1 and not certain:
            continue
        if not all(cells.looks_numeric(table, c) for book in books.columns.values() for c in book):
            continue
        totals = _totals(books, table if certain else table.head(SAMPLE_ROWS), options.odds)
        sound = _sound(totals, options.odds)
        # Without odds, the engine names the round and the expert whose probabilities do not sum to 1.
        if sound.any() and (sound.all() or not options.odds) and (certain or sound.sum() > 1):
            limits.check_experts(len(books.columns))
            return books
        doubt = _unsound(table, books, totals, sound, options.odds)
    if options.odds or (worded and doubt):
        raise doubt or InputError(
            f"--odds needs the prices of all classes, and none were found in {table.name}. Give each "
            "bookmaker a column per class, named as in B365H, B365D and B365A for the outcomes H, D and A, "
            "or give a long table with columns expert, class and value."
        )
    return None


def possible_outcomes(table: Table, roles: Roles, options: Options) -> dict[str, bool]:
    """The columns whose words are the classes of the table's books, each with whether those books are odds."""
    head = table.head(SAMPLE_ROWS)
    possible: dict[str, bool] = {}
    texts = [name for name in roles.rest if head.column(name).dtype in TEXT and _holds_words(head, name)]
    for name in texts[:_MOST_TRIED]:
        tried = replace(roles, outcome=name, rest=tuple(other for other in roles.rest if other != name))
        for odds in (True,) if options.odds else (False, True):
            with suppress(HedgecastError):
                if _labels(head, name, True) and (books := found(head, tried, replace(options, odds=odds))):
                    rows.outcomes(head, name, books.classes)  # This refuses a word that is no class.
                    possible.setdefault(name, odds)
    return possible


def _holds_words(table: Table, column: str) -> bool:
    values = table.column(column)
    if values.dtype.is_numeric() or values.dtype == pl.Boolean or cells.looks_numeric(table, column):
        return False
    return not values.drop_nulls().head(1).cast(pl.String).str.to_lowercase().is_in(list(rows.EVENT)).all()


def _labels(table: Table, column: str | None, everything: bool) -> set[str]:
    """The outcomes that occur, in lower case. Numbers are most often no classes, so a few of them do."""
    if column is None:
        return set()
    values = table.column(column).drop_nulls()
    values = (values if everything else values.head(SAMPLE_ROWS)).unique(maintain_order=True)
    if values.dtype.is_float() and not everything:
        values = values.head(_MOST_NUMBERED)
    text = cells.labels(table.only(column, values), column)
    text = pl.concat([text, pl.Series(table.survey.outcomes, dtype=pl.String)])
    labels = set(text.filter(~numerals.is_missing(text)).str.to_lowercase())
    return labels | {rows.EVENT[label] for label in labels if label in rows.EVENT}


def _readings(
    columns: Sequence[str], endings: set[str], wanted: list[str], ignored: list[str]
) -> Iterable[Books]:
    """Ways to read the columns as books: with the classes that have not happened yet, and without."""
    named: _Named = {}
    for column in columns:
        for cut in range(1, len(column)):
            if (ending := column[cut:].lower()) in endings and (expert := column[:cut].rstrip(_JOINS)):
                named.setdefault(expert, {})[ending] = column
    named = {expert: book for expert, book in named.items() if expert.lower() != COMBINED}
    most = max(map(len, named.values()), default=0)
    experts = [expert for expert, book in named.items() if len(book) == most]
    if not experts:
        return
    among = "the experts that have a column for each class"
    left_out = {find(name, list(named), "--ignore", among) for name in ignored if _is_among(name, named)}
    if wanted and (most > 1 or any(_is_among(name, named) for name in wanted)):
        experts = [find(name, experts, "--experts", among) for name in wanted]
    experts = [expert for expert in experts if expert not in left_out]
    seen = _shared(named[expert] for expert in experts)
    for column in columns:
        for expert in {column[:cut] for cut in range(1, len(column))} & named.keys():
            named[expert].setdefault(column[len(expert) :].lstrip(_JOINS).lower(), column)
    # B365CH belongs to the book B365C, and is no class of B365.
    more = {c for c in _shared(named[expert] for expert in experts) if not c.endswith(tuple(seen))}
    for classes in dict.fromkeys(tuple(sorted(c)) for c in (seen | more, seen) if len(c) > 1):
        whole = {e: [named[e][c] for c in classes] for e in experts if named[e].keys() >= {*classes}}
        if whole and (not wanted or len(whole) == len(experts)):
            spelled = zip(whole[min(whole)], classes, strict=True)
            yield Books(tuple(column[-len(c) :] for column, c in spelled), whole)


def _is_among(name: str, named: _Named) -> bool:
    return name.lower() in map(str.lower, named)


def _shared(books: Iterable[dict[str, str]]) -> set[str]:
    """The classes that most of the books have."""
    each = list(books)
    return {c for c, n in Counter(c for book in each for c in book).items() if c and 2 * n > len(each)}


def _totals(books: Books, table: Table, odds: bool) -> Floats:
    """Low, middle and high sums of each book's probabilities, (3, N). NaN for a book without prices."""
    with np.errstate(divide="ignore"):
        values = books.values(table)
        sums = (1 / values if odds else values).sum(axis=1).T
    given = (total[np.isfinite(total)] for total in sums)
    return np.array([np.quantile(t, (0.1, 0.5, 0.9)) if t.size else np.full(3, np.nan) for t in given]).T


def _sound(totals: Floats, odds: bool) -> Mask:
    low, middle, high = totals
    fits = (MARGINS[0] <= middle) & (middle <= MARGINS[1]) if odds else (low > 0.97) & (high < 1.03)
    return fits | (np.isnan(middle) & fits.any())


def _unsound(table: Table, books: Books, totals: Floats, sound: Mask, odds: bool) -> InputError:
    at = int((sound | np.isnan(totals[1])).argmin())
    expert, total = list(books.columns)[at], totals[1, at]
    what = f"Columns {listed(books.columns[expert])} of {table.name} are named like the classes of {expert!r}"
    if odds:
        return InputError(
            f"{what}, but their inverses typically sum to {total:.3g}, so they are not the decimal odds of "
            f"all classes. Choose the books with --experts, or leave this one out with {passing('ignore', expert)}."
        )
    return InputError(
        f"{what}, but typically sum to {total:.3g}, not 1. Give every class a column, and percentages as "
        "fractions; if they are decimal odds, pass --odds."
    )


def refuse_low_odds(table: Table, column: str, odds: pl.Series) -> None:
    if (bad := (odds < 1).fill_null(False)).any():
        cure = "Decimal odds are 1 or more. If these are probabilities, drop --odds."
        raise table.refuse(column, bad, "{} cannot be decimal odds", cure)


def without_margin(facts: Facts) -> Facts:
    """Decimal odds as probabilities."""
    with np.errstate(invalid="ignore"):
        forecasts = 1 / facts.forecasts
        forecasts /= np.nansum(forecasts, axis=1, keepdims=True)
    note = Message(
        "odds-converted",
        "Odds were turned into probabilities book by book: 1/odds, scaled to sum to 1 (proportional margin).",
    )
    return replace(facts, forecasts=forecasts).noting(note)
