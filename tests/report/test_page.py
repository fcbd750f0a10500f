"""Writing the page, and what it says. Drawing it is in test_browser.py."""

import html
import re

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hubs import Hub, week
from reporting import MARKUP, asleep, classes, combined, points, quantiles

import hedgecast as hc
from hedgecast.cli import main
from hedgecast.messages import number
from hedgecast.report.wording import findings, guarantees

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def words(path):
    body = re.sub(r"<(script|style)\b.*?</\1>", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


@pytest.fixture
def page(tmp_path):
    return tmp_path / "report.html"


def test_six_questions_in_order_with_the_terminals_sentences(page):
    result = combined(points().with_columns(y=pl.when(pl.int_range(pl.len()) < 190).then("y")), report=page)
    text = words(page)
    wanted = [
        "Did combining help?",
        findings.verdict(result.summary),
        f"Loss against the mean {1 - result.summary['loss']['combined'] / result.summary['loss']['mean']:.1%} lower",
        "What was forecast?",
        "Whom do we trust, and since when?",
        "For the next round, e0 counts most",
        "How far behind can we be?",
        guarantees.guarantee(result.summary),
        "Where does it work?",
        "What was assumed?",
        "Not scored: 10 with no outcome yet",
        f"Rule mlpoly Loss squared Version hedgecast {hc.__version__}",
    ]
    places = [text.index(part) for part in wanted]
    assert places == sorted(places)


def test_it_says_when_we_lost(page):
    frame = pl.DataFrame({"y": [0.0, 1.0] * 50, "A": 0.0, "B": 1.0})
    combined(frame, rule="follow-the-leader").report(page)
    assert "hedgecast lost to the plain mean" in words(page)
    assert re.search(r"Loss against the mean [\d.]+% higher", words(page))


def test_it_says_since_when(page):
    frame = pl.DataFrame({"y": [0.0] * 10 + [1.0] * 40, "A": 0.0, "B": 1.0})
    weights = combined(frame, report=page).weights.filter(expert="B", next=False)
    since = weights.filter(pl.col("weight") <= 0.5)["round"].max() + 1
    assert f"B counts most, with 100.0% of the weight. It has led since round {since}." in words(page)


def test_the_only_loser_is_named_though_it_is_short(page):
    rows = [(f"s{s}", t, 0.0, 0.0, 2.0) for s in range(8) for t in range(30)]
    rows += [("short", t, 2.0 * (t % 2), 0.0, 2.0) for t in range(4)]
    combined(pl.DataFrame(rows, ["series", "time", "y", "A", "B"], orient="row"), report=page)
    assert re.search(r"short \(loss \+[\d.]+%, the worst\)", words(page))


def test_it_says_which_class_was_misjudged(page):
    frame = classes(400).with_columns(value=1 / 3)
    combined(frame, report=page)
    share = (frame["y"] == "home").mean()
    said = (
        f"'home' was given 33.3% on average, and happened {share:.1%} of the time: it was forecast too seldom"
    )
    assert said in words(page)


def test_series_are_left_out_before_the_page_grows_too_large(page, monkeypatch):
    result = combined(points(series=12), report=page)
    monkeypatch.setattr("hedgecast.report.page.MOST_BYTES", limit := page.stat().st_size - 150_000)
    result.report(page)
    assert page.stat().st_size < limit + 30_000
    assert re.search(r"the best\).* \d can be picked", words(page))


def test_the_command_writes_the_same_page(tmp_path, page):
    points().write_parquet(table := tmp_path / "in.parquet")
    done = CliRunner().invoke(main, ["combine", str(table), "--rule", "mlpoly", "--report", str(page)])
    assert done.exit_code == 0, done.output
    combined(table).report(again := tmp_path / "again.html")
    assert page.read_bytes() == again.read_bytes()
    assert "Combined forecast report: in.parquet" in words(page)


def test_a_refused_report_changes_no_file(tmp_path):
    points().write_csv(table := tmp_path / "in.csv")
    (output := tmp_path / "out.csv").write_text("yesterday")
    before = table.read_bytes()
    for report, message in ((table, "would overwrite"), (tmp_path / "no" / "r.html", "no folder")):
        with pytest.raises(hc.HedgecastError, match=message):
            combined(table, output=output, report=report)
    with pytest.raises(hc.HedgecastError, match="Two outputs"):  # found only once the tables are staged
        combined(table, output=output, weights=tmp_path / "w.csv", report=tmp_path / "w.csv")
    with pytest.raises(hc.HedgecastError, match="would overwrite"):
        combined(table).report(table)
    assert (table.read_bytes(), output.read_text()) == (before, "yesterday")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]


def test_a_hub_gets_a_page_whose_regret_ends_at_the_certificate(tmp_path, page):
    hub = Hub(tmp_path / "hub").duel([1, 2, 5, 6]).observe((1, week(1), 0), (1, week(5), 1), (2, week(3), 0))
    result = combined(hub.root, loss="squared", report=page)
    assert findings.verdict(result.summary) in words(page)
    assert [line.y[-1] for line in result.figure("regret").data] == pytest.approx(
        [result.summary[key] for key in ("regret", "bound")]
    )


NO_OUTCOME = pl.lit(None, pl.Float64).alias("y")
ODD = {
    "one round": lambda: combined(points(times=1)),
    "one expert": lambda: combined(points(experts=1)),
    "no outcome": lambda: combined(points(series=8).with_columns(NO_OUTCOME)),
    "no outcome for quantiles": lambda: combined(quantiles().with_columns(NO_OUTCOME)),
    "no outcome for classes": lambda: combined(classes().with_columns(NO_OUTCOME.cast(pl.String))),
    "no loss": lambda: combined(pl.DataFrame({"y": [2.0] * 9, "A": 2.0, "B": 2.0})),
    "infinite loss": lambda: combined(pl.DataFrame({"y": [0.0, 1.0] * 9, "A": 0.0, "B": 0.5}), loss="log"),
    "nobody awake": lambda: combined(asleep(points(series=2, experts=1), "e0", 150, 400)),
    "an expert who never wakes": lambda: combined(asleep(points(), "e1", 0, 200), experts="e0,e1,e2"),
    "one quantile": lambda: combined(quantiles().filter(quantile=0.9)),
    "missing levels": lambda: combined(
        quantiles().filter((pl.col("quantile") != 0.5) | (pl.col("time").dt.month() > 3))
    ),
    "a time zone": lambda: combined(
        points().with_columns(pl.col("time", "origin").dt.replace_time_zone("Asia/Tokyo"))
    ),
    "late outcomes": lambda: combined(points().drop("origin"), ahead=3, lag=2, by="horizon"),
    "tiny numbers": lambda: combined(points().with_columns(pl.col(pl.Float64) * 1e-100)),
    "huge numbers": lambda: combined(points().with_columns(pl.col(pl.Float64) * 1e60)),
}


@pytest.mark.parametrize("case", ODD)
def test_odd_results_still_get_a_page(case, page):
    result = ODD[case]()
    result.report(page)
    text = words(page)
    assert (findings.verdict(result.summary) if result.summary["scored"] else "nothing to compare") in text
    assert "Weights over time" in text
    assert not re.search(r"\b(nan|None)\b", text + result._repr_html_())


@pytest.mark.parametrize(("times", "series", "experts"), [(40_000, 5, 11), (1_000, 1, 500), (4, 20_000, 3)])
def test_the_page_stays_under_10_mb(times, series, experts, page):
    combined(points(times, series, experts), report=page)
    assert page.stat().st_size < 8e6


def test_a_long_line_keeps_its_spike():
    frame = points(50_000)
    frame[31_415, "y"] = 1e4
    [line] = [trace for trace in combined(frame).figure("forecasts").data if trace.name == "outcome"]
    assert len(line.y) < 1000
    assert np.max(line.y) == 1e4


def test_a_notebook_gets_the_summary_with_names_as_text():
    result = combined(points().rename({"e0": MARKUP}))
    shown = result._repr_html_()
    assert "<img" not in shown and "<script" not in shown
    for part in (MARKUP, findings.verdict(result.summary), number(result.summary["loss"]["median"])):
        assert part in html.unescape(shown)
