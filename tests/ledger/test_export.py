"""An export starts the history again under another rule."""

import polars as pl
import pytest
from click.testing import CliRunner
from feeding import classes, history, quantiles, with_intervals, with_origins

import hedgecast as hc
from hedgecast.cli import main
from hedgecast.ledger.export import export

NAMES = {"series": "shop", "time": "when", "y": "sales"}
KINDS = {
    "points": (history(), {}),
    "own names": (history().rename(NAMES), {"series": "shop", "time": "when", "outcome": "sales", "lag": 1}),
    "blocks": (history(), {"issued_at": "09:00", "prior": "A=3", "loss": "absolute"}),
    "origins": (with_origins(history()), {"by": "horizon"}),
    "a frame": (history().with_columns(y=pl.when(pl.col("time").dt.day() < 9).then("y")), {}),
    "known_at": (history().with_columns(known_at=pl.col("time").dt.offset_by("2d")), {}),
    "pools": (
        history(series="abc").with_columns(region=pl.col("series").replace("a", "b")),
        {"pool": "region"},
    ),
    "intervals": (with_intervals(history()), {"ahead": 2}),
    "weights": (history().with_columns(price=pl.int_range(pl.len()) % 5), {"sample_weight": "price"}),
    "reference": (history(), {"reference": "A", "ignore": "A", "never_worse_than": 0.05}),
    "learned intervals": (history(), {"level": [80]}),
    "quantiles": (quantiles(history()), {}),
    "classes": (classes(), {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_is_the_history(tmp_path, kind):
    (frame, options), state = KINDS[kind], tmp_path / "s.db"
    hc.combine(frame, state=state, rule="mean", **options)
    expected = hc.combine(frame, rule="mlpoly", **options).forecasts
    keys = [
        name for name in ("series", "shop", "time", "when", "origin", "quantile", "class") if name in expected
    ]
    for name, again in (("all.csv", None), ("all.parquet", tmp_path / "new.db")):
        CliRunner().invoke(
            main, ["state", "export", str(state), "-o", str(tmp_path / name)], catch_exceptions=False
        )
        ours = hc.combine(tmp_path / name, rule="mlpoly", state=again).forecasts
        ours, theirs = (one.sort(keys).select("^hedgecast.*$").to_numpy() for one in (ours, expected))
        assert ours == pytest.approx(theirs, nan_ok=True)  # The first rounds have no learned intervals.
    assert hc.combine(frame, state=again).summary["state"]["new_rounds"] == 0
    with pytest.raises(hc.HedgecastError, match="would overwrite"):
        hc.combine(tmp_path / "all.csv", output=tmp_path / "all.csv")


def test_an_export_that_was_edited_loses_no_row_in_silence(tmp_path):
    hc.combine(history(), state=tmp_path / "s.db", rule="mean")
    facts = export(str(tmp_path / "s.db"))
    with pytest.raises(hc.HedgecastError, match="'Outcome' is no fact"):
        hc.combine(facts.with_columns(pl.col("fact").replace("outcome", "Outcome")))
