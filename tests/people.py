"""Tables as other tools and people write them, and a way to follow the cure in a message."""

import re
import shlex
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hedgecast as hc

INPUTS = Path(__file__).parent / "tables" / "inputs"


def given(name):
    return INPUTS / f"{name}.csv"


def combined(source, **options):
    return hc.combine(source, **{"rule": "mlpoly", **options})


def values(source, **options):
    return combined(source, **options).forecasts["hedgecast"].to_list()


def experts(source, **options):
    return combined(source, **options).summary["roles"]["experts"]


def codes(result, level):
    return [message["code"] for message in result.summary["messages"] if message["level"] == level]


def monthly(rows=14, level=100.0, seed=0):
    """A clean table with two experts, whose last outcome is still to come."""
    rng = np.random.default_rng(seed)
    y = level + rng.normal(0, 8, rows)
    months = pl.date_range(date(2024, 1, 1), date(2060, 1, 1), "1mo", eager=True)[:rows]
    frame = {"y": [*y[:-1], None], "A": y + rng.normal(0, 2, rows), "B": y + rng.normal(3, 5, rows)}
    return pl.DataFrame(frame).select(pl.lit(months).alias("time"), pl.all().round(1))


def cure(message):
    """The first run of options in a message, as a shell would split it."""
    option = r"""--[a-z-]+ (?:'[^']*'|"'"|[^\s'"])+"""
    typed = re.search(rf"(?:[Pp]ass|as in|as with) ((?:{option}(?: (?=--))?)+)", message)[1]
    words = shlex.split(typed.rstrip(".,;"))
    return {name[2:].replace("-", "_"): value for name, value in zip(words[::2], words[1::2], strict=True)}


def cured(source, **options):
    """The options that the refusal of a table asks for, added to those that were given."""
    with pytest.raises(hc.HedgecastError) as refusal:
        combined(source, **options)
    return options | cure(str(refusal.value))
