"""The page in a real browser."""

import browsing
import chromium
import polars as pl
import pytest
from playwright.sync_api import expect
from reporting import MARKUP, asleep, classes, combined, events, points, quantiles

LAPTOP, PHONE = 1280, 375
PATIENCE = 300_000  # milliseconds, which only a fault uses up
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
    context.set_default_timeout(PATIENCE)

    def open_page(result, width=LAPTOP):
        result.report(path := tmp_path / "report.html")
        tab, own = context.new_page(), (path.as_uri(), "data:", "blob:")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
        tab.on("pageerror", lambda error: faults.append(str(error)))
        tab.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.goto(path.as_uri())
        tab.wait_for_selector("body[data-ready]")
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


def pick(tab, series):
    option = tab.locator("#picker option").filter(has_text=f"{series} (")
    tab.select_option("#picker select", option.get_attribute("value"))
    tab.wait_for_selector("body[data-ready]")


def pointed(tab, name, mark, index=0):
    """Move the mouse onto a mark of a figure, and return the figure's plot."""
    plot = tab.locator(f"[data-name={name}] .plot").first
    # The mouse must cross no other mark, by moving or by a scroll: Plotly would show that one's label first.
    tab.mouse.move(0, 0)
    plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
    box = plot.locator(mark).nth(index).bounding_box()
    tab.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    plot.locator(".hovertext").first.wait_for()
    return plot


def test_every_chart_and_sentence_follows_the_picker(opened):
    swapped = {a: pl.when(series="s2").then(b).otherwise(a) for a, b in (("e0", "e2"), ("e2", "e0"))}
    result = combined(points(times=72, series=7).with_columns(**swapped))
    tab = opened(result)
    assert tab.locator("#picker option").count() == 8
    assert "e0 counts most" in tab.locator("#trust .answer").inner_text()

    pick(tab, "s2")
    rows, weights = result.forecasts.filter(series="s2"), result.weights.filter(series="s2", expert="e2")
    forecasts = (rows["hedgecast"], rows["e0", "e1", "e2"].mean_horizontal())
    ours, mean = (((forecast - rows["y"]) ** 2).mean() for forecast in forecasts)
    said = f"In s2: hedgecast beat the plain mean by {1 - ours / mean:.1%}"
    assert tab.locator("#helped .answer").inner_text().startswith(said)
    said = f"e2 counts most, with {weights.filter(next=True)['weight'].item():.1%}"
    assert said in tab.locator("#trust .answer").inner_text()
    mae = float(tab.locator("#metrics td").nth(1).inner_text())
    assert mae == pytest.approx((rows["hedgecast"] - rows["y"]).abs().mean(), rel=1e-4)
    titles = tab.locator("figure:not([data-name=by_series]) h3").all_text_contents()
    assert len(titles) > 10 and all(title.endswith(": s2") for title in titles)
    line = "plot => [...plot._fullData.find(trace => trace.name == 'hedgecast').y]"
    assert tab.locator("[data-name=forecasts] .plot").evaluate(line) == pytest.approx(
        rows["hedgecast"].to_list()
    )

    hover = pointed(tab, "weight_spread", ".boxlayer .box", 2).locator(".hovertext").text_content()
    name, low = hover.partition("5%")[0], hover.partition("point: ")[2].partition("%")[0]
    played = result.weights.filter(series="s2", expert=name, next=False)["weight"]
    assert float(low) == pytest.approx(100 * played.quantile(0.05, "linear"), abs=0.051)
    assert "95% point" in hover and "max" not in hover

    plot = pointed(tab, "by_series", ".barlayer .point", 3)
    name = plot.locator(".hovertext").text_content().partition(":")[0]
    tab.mouse.down(), tab.mouse.up()
    tab.locator("#helped .answer").filter(has_text=f"In {name}:").wait_for()
    tab.wait_for_selector("body[data-ready]")

    # The toolbar is above the bars, and a picture that is saved has a title.
    plot = pointed(tab, "ranking", ".barlayer .point")
    toolbar, area = (plot.locator(part).first.bounding_box() for part in (".modebar", ".nsewdrag"))
    assert toolbar["y"] + toolbar["height"] <= area["y"] + 1
    tab.evaluate("void (Plotly.downloadImage = (figure) => (window.saved = figure.layout.title.text))")
    plot.locator("[data-title='Save as a picture']").click()
    assert tab.evaluate("saved") == f"Every forecast, ranked (* in hindsight): {name}"

    tab.emulate_media(media="print")
    assert tab.locator("#experts tr:visible").count() == 4


def test_hiding_a_class_moves_nothing_and_hides_its_dots(opened):
    frame = classes()
    plot = opened(combined(frame)).locator("[data-name=latest] .plot")
    last = "plot => [...plot.querySelectorAll('.barlayer .point path')].at(-1).getAttribute('d')"
    before = plot.evaluate(last)
    plot.locator(".legend .traces").filter(has_text="away").locator(".legendtoggle").click()
    others = (frame.unique("time", maintain_order=True)["y"].tail(40) != "away").sum()
    expect(plot.locator(".scatterlayer .point")).to_have_count(others, timeout=PATIENCE)
    assert plot.evaluate(last) == before


def test_on_a_phone_numbers_stay_whole_and_charts_zoom(browser, tmp_path):
    combined(points().with_columns(pl.col(pl.Float64) * 1e6)).report(path := tmp_path / "report.html")
    with browser.new_context(
        offline=True, has_touch=True, viewport={"width": PHONE, "height": 700}
    ) as context:
        context.set_default_timeout(PATIENCE)
        tab = context.new_page()
        tab.goto(path.as_uri())
        tab.wait_for_selector("body[data-ready]")
        lines = """cells => cells.map(cell => {
            const range = new Range(); range.selectNodeContents(cell);
            return new Set([...range.getClientRects()].map(box => box.top)).size })"""
        assert max(tab.locator(".tile:first-child b, td:not(:first-child)").evaluate_all(lines)) == 1
        plot, span = tab.locator("[data-name=weights] .plot"), "plot => plot._fullLayout.xaxis._m"
        before = plot.evaluate(span)
        plot.locator("[data-title='Zoom in']").tap()
        tab.wait_for_function(f"plot => ({span})(plot) != {before!r}", arg=plot.element_handle())
        assert plot.evaluate(span) == pytest.approx(2 * before, rel=0.1)


@pytest.mark.parametrize(
    ("frame", "width", "more"),
    [
        (
            lambda: asleep(points(series=35, experts=12), "e1", 0, 100),
            PHONE,
            {"skill", "presence", "by_series", "all_series", "by_horizon", "by_hour"},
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
    assert drawn(tab) == ALWAYS | {"skill", "presence", "by_horizon", "by_hour"}


def test_names_are_shown_as_text(opened):
    frame = points(series=2).rename({"e0": MARKUP, "e1": "<b>%{y}&amp;", "y": "<i>y</i>"})
    frame = frame.with_columns(pl.col("series").replace("s0", MARKUP))
    tab = opened(combined(frame, outcome="<i>y</i>"))
    assert drawn(tab) >= ALWAYS
    assert tab.locator("img").count() == 0
    assert MARKUP in tab.locator("#trust .answer").inner_text()
    pick(tab, MARKUP)
    assert tab.locator("#forecast h3").first.inner_text().endswith(MARKUP)
    assert tab.locator("img").count() == 0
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
