"""The page in a real browser."""

import browsing
import chromium
import polars as pl
import pytest
from reporting import MARKUP, asleep, classes, combined, events, points, quantiles

LAPTOP, PHONE = 1280, 375
MARKS = ".scatterlayer .js-line, .scatterlayer .point, .barlayer .point, .boxlayer .box, .heatmaplayer image"
ALWAYS = {
    "ranking",
    "lead",
    "latest",
    "forecasts",
    "weights",
    "next_weights",
    "weight_spread",
    "contributions",
    "regret",
    "bias",
}


@pytest.fixture(scope="module")
def browser():
    browsing.require()
    with chromium.launched() as running:
        yield running


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's page, and afterwards checks that nothing went wrong or left the file."""
    faults, context = [], browser.new_context(offline=True, timezone_id="America/Los_Angeles")

    def open_page(result, width=LAPTOP):
        result.report(path := tmp_path / "report.html")
        tab, own = context.new_page(), (path.as_uri(), "data:", "blob:")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
        tab.on("pageerror", lambda error: faults.append(str(error)))
        tab.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.goto(path.as_uri())
        tab.wait_for_selector("body[data-ready]", timeout=120_000)
        return tab

    yield open_page
    context.close()
    assert faults == []


def drawn(tab):
    """The names of the figures, once every view of each has been seen to hold marks inside the window."""
    names = set()
    for figure in tab.locator("figure").all():
        views = figure.locator(".view")
        for index in range(views.count()):
            if index:
                figure.locator(".tabs button").nth(index).click()
            views.nth(index).and_(tab.locator("[data-drawn]")).wait_for()
            assert views.nth(index).locator(MARKS).count() > 0, figure.get_attribute("data-name")
            area = views.nth(index).locator(".nsewdrag").first.bounding_box()
            assert area["width"] > 90 and area["height"] > 40, figure.get_attribute("data-name")
        names.add(figure.get_attribute("data-name"))
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return names


@pytest.mark.parametrize(
    ("frame", "width", "more"),
    [
        (
            lambda: asleep(points(series=35, experts=12), "e1", 0, 100),
            PHONE,
            {"presence", "by_series", "all_series", "by_horizon", "by_hour"},
        ),
        (quantiles, LAPTOP, {"coverage"}),
        (classes, PHONE, {"reliability"}),
        (events, LAPTOP, {"reliability"}),
    ],
    ids=["panel", "quantiles", "classes", "events"],
)
def test_every_figure_is_drawn(opened, frame, width, more):
    assert drawn(opened(combined(frame()), width)) == ALWAYS | more


def test_a_state_file_gets_a_page_of_its_whole_record(opened, tmp_path):
    frame, state = points(times=240), tmp_path / "load.state"
    combined(frame.head(120).drop("e2"), state=state)
    tab = opened(combined(frame.tail(120), state=state))
    assert "3 experts over 240 rounds" in tab.locator("header").inner_text()
    assert (
        tab.locator("[data-name=weights] .plot").evaluate("plot => plot.data[0].x[0]") == "2024-01-01T01:00"
    )

    tab.set_viewport_size({"width": 700, "height": 800})  # as when a tablet is turned
    tab.wait_for_function(
        "() => [...document.querySelectorAll('.plot svg')].every(svg => svg.clientWidth < 700)"
    )
    tab.wait_for_selector("body[data-ready]")
    assert drawn(tab) == ALWAYS | {"presence", "by_horizon", "by_hour"}


def test_names_are_shown_as_text(opened):
    frame = points(series=2).rename({"e0": MARKUP, "e1": "<b>%{y}&amp;", "y": "<i>y</i>"})
    frame = frame.with_columns(pl.col("series").replace("s0", MARKUP))
    tab = opened(combined(frame, outcome="<i>y</i>"))
    assert drawn(tab) >= ALWAYS
    assert tab.locator("img").count() == 0
    assert MARKUP in tab.locator("#trust .answer").inner_text()
    assert MARKUP in tab.locator("#forecast .tabs button").all_inner_texts()
    assert {MARKUP, "<b>%{y}&amp;"} < set(tab.locator("[data-name=bias] .legendtext").all_text_contents())
    assert "Outcome (<i>y</i>)" in tab.locator(".ytitle").all_text_contents()

    plot = tab.locator("[data-name=next_weights] .plot")
    plot.evaluate("plot => Plotly.Fx.hover(plot, [{curveNumber: 0, pointNumber: 0}])")
    assert plot.locator(".hovertext").text_content().startswith(MARKUP)
    assert tab.evaluate(
        "[...document.querySelectorAll('.js-plotly-plot')].every(plot => !plot._context.showSendToCloud)"
    )
    first = tab.locator("[data-name=forecasts] .plot").first.evaluate("plot => plot.calcdata.at(-1)[0].x")
    assert first == 1_704_070_800_000  # 01:00 on the first day, though the reader is in another time zone


@pytest.mark.parametrize(("ci", "outcome"), [("1", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_a_missing_browser_is_skipped_but_not_under_ci(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("CHROMIUM", str(tmp_path / "none"))
    monkeypatch.setenv("HEDGECAST_REQUIRE_BROWSER", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="no Chromium") as caught:
        browsing.require()
    assert caught.type is outcome
