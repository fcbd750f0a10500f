"""Text that a spreadsheet would run as a formula when it opens a CSV file.

Such a cell is written with an apostrophe before it, and read back without. Numbers are left alone.

>>> cells = pl.Series(["=SUM(A1)", "-1.5", "a-b", "'=x"])
>>> escaped(cells).to_list()
["'=SUM(A1)", '-1.5', 'a-b', "''=x"]
>>> unescaped(escaped(cells)).equals(cells)
True
"""

import polars as pl

from hedgecast.tables.values import numerals

_FORMULA = r"'*\s*[-+=@]"  # Apostrophes that are already there get one more, so that reading is exact.


def escaped(text: pl.Series) -> pl.Series:
    """The cells as they are written. It is the same object if none had to change."""
    low, high = str(text.min()), str(text.max())
    if (low >= "0" and high < ":") or (
        low >= "A" and high < "~"
    ):  # All start with a digit, or with a letter.
        return text
    found = text.filter(text.str.contains(f"^{_FORMULA}")).unique()
    if found.is_empty():
        return text
    tidy = numerals.tidy(found)
    number = numerals.fits(tidy, ".") | numerals.fits(tidy, ",") | tidy.is_null()
    found = found.filter(~number & found.cast(pl.Float64, strict=False).is_null())
    return text.replace(found, "'" + found) if len(found) else text


def unescaped(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^'({_FORMULA})", "$1")
