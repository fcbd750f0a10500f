"""Small tables whose right answers can be worked out by hand."""

import math

import polars as pl
import pytest

import hedgecast as hc

# Each unit of loss halves an expert's weight. With A at 0 and B at 1, the forecast is B's weight.
HALVING_RULE = f"hedge:eta={math.log(2)!r},gradient=false"


def table(**columns):
    """A frame with these columns, and the experts A, who says 0, and B, who says 1."""
    return pl.DataFrame(columns, strict=False).with_columns(A=0.0, B=1.0)


def halved(frame, **options):
    return hc.combine(frame, **{"rule": HALVING_RULE, "loss": "absolute", **options})


def forecasts(frame, **options):
    return halved(frame, **options).forecasts["hedgecast"].to_list()


def seen(frame, **options):
    """How many outcomes each round has learned from, if all of them are 0."""
    return [round(math.log2(1 / p - 1)) for p in forecasts(frame, **options)]


def refused(match, frame, **options):
    with pytest.raises(hc.HedgecastError, match=match):
        halved(frame, **options)
