"""The sentences on the promise and the certificate say what is so, and no more."""

import re

import numpy as np
import polars as pl
import pytest
from combining import HALVING_RULE

import hedgecast as hc
from hedgecast.report.wording.guarantees import guarantee, promise


def table(rounds=400, **more):
    """A is off by 1, to either side in turn, and B by 3."""
    side = np.resize([1.0, -1.0], rounds)
    return pl.DataFrame({"time": range(rounds), "y": 10.0, "A": 10 + side, "B": 10 + 3 * side}).with_columns(
        **more
    )


def test_it_names_the_expert_and_gives_shares_of_its_loss():
    summary = hc.combine(table(), rule="mlpoly").summary
    assert summary["regret_against"] == {"expert": "A", "loss": 400} and summary["regret"] == 3
    assert guarantee(summary) == (
        "hedgecast is furthest behind 'A': its summed loss is 0.75% above that expert's. "
        f"On this data the rule's theorem allows {summary['bound'] / 400:.1%} above."
    )


def test_a_sleepers_loss_is_that_of_its_own_rounds():
    summary = hc.combine(table(A=pl.when(pl.col("time") < 100).then("A")), rule="mean").summary
    assert guarantee(summary).startswith(
        "hedgecast is furthest behind 'A': its summed loss is 300.0% above that expert's, "
        "on the rounds that it forecast. There is no bound: "
    )


def test_what_is_measured_is_called_so():
    summary = hc.combine(table(), rule="mlpoly", ahead=11).summary
    assert summary["drift"] == pytest.approx(30)
    assert guarantee(summary).endswith("added 7.5%, which is measured and not proved.")


def test_a_bound_that_says_nothing_is_neither_printed_nor_drawn():
    result = hc.combine(
        table(A=pl.col("A") * 1e6, B=11.0)[1:].vstack(table(1, A=9.0, B=11.0)), rule="mlpoly", ahead=1
    )
    assert result.summary["bound"] > result.summary["summed_loss"]
    assert guarantee(result.summary).endswith("says nothing here, since it exceeds hedgecast's whole loss.")
    assert [trace.visible for trace in result.figure("regret").data] == [None, "legendonly"]


def test_against_a_perfect_expert_there_is_no_share():
    summary = hc.combine(table(A=10.0), rule=HALVING_RULE, loss="absolute").summary
    assert "%" not in guarantee(summary) and re.search(r"summed loss is [\d.]+ above", guarantee(summary))


def test_the_promise_in_the_terminal_and_on_the_page(tmp_path):
    options = {"rule": "mlpoly", "reference": "B", "never_worse_than": "5%"}
    result = hc.combine(table(), report=tmp_path / "r.html", **options)
    kept = result.summary["promise"]
    assert promise(result.summary) == (
        "Whatever happens, and however late the outcomes come, hedgecast's summed loss is never more than 5% above "
        "that of 'B'. The highest ratio of the two so far is 1.0000. "
        f"Keeping it held the forecast back in {kept['held_back']} of 400 rounds."
    )
    assert "Promise    Whatever happens" in str(result)
    assert "never more than 5% above" in (tmp_path / "r.html").read_text()
    assert "never more than 5% above" in result._repr_html_()
    ours, limit = result.figure("promise").data
    assert max(ours.y) == pytest.approx(kept["worst_ratio"] - 1) and set(limit.y) == {0.05}


def test_the_promise_is_stated_before_any_outcome_and_with_all_its_conditions():
    first = hc.combine(table(1, y=pl.lit(None, pl.Float64)), rule="mlpoly", never_worse_than=0.05)
    assert "5% above the plain mean's." in " ".join(str(first).split())
    frame = table(9, known_at=pl.col("time"), B=pl.when(pl.col("time") != 3).then("B"))
    frame = frame.vstack(frame[1].with_columns(y=13.0, known_at=pl.lit(5, pl.Int64)))
    said = promise(hc.combine(frame, rule="mlpoly", reference="B", never_worse_than=0.05).summary)
    assert "'B', over the rounds that both forecast, on the outcomes as they were first known." in said
    assert "no forecast in 1 round. On the corrected outcomes the ratio is now" in said
