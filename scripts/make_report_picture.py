"""Make the README's picture: four charts of the example's report. Needs the dev extra, and Chromium on the PATH."""

import tempfile
from pathlib import Path

import chromium

import hedgecast as hc

ROOT = Path(__file__).parents[1]
PICTURE = ROOT / "docs" / "images" / "report.png"
OPTIONS = {"reference": "persistence", "never_worse_than": 0.05, "level": [80, 95]}  # as in the README
# The page's first four questions side by side, each with its first chart.
COLLAGE = """<style>
body { max-width: none; padding: 20px; }
#answers { display: grid; grid-template-columns: 1fr 1fr; gap: 20px; }
section { display: grid; grid-template-rows: auto 1fr; gap: 10px; min-width: 0; margin: 0; padding: 0; border: 0; }
header, #where, #assumed, section > :not(h2, figure:first-of-type) { display: none; }
</style></head>"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium.launched() as browser:
        report = Path(folder) / "report.html"
        result = hc.combine(ROOT / "examples" / "el_nino.csv", report=report, **OPTIONS)
        page = report.read_text(encoding="utf-8")
        report.write_text(page.replace("</head>", COLLAGE, 1), encoding="utf-8")
        tab = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)
        tab.goto(report.as_uri())
        tab.wait_for_selector("body[data-ready]")
        tab.evaluate(
            "Promise.all([...document.querySelectorAll('.js-plotly-plot')].filter(plot => plot.offsetParent)"
            ".map(plot => Plotly.relayout(plot, {height: 390})))"
        )
        tab.locator("body").screenshot(path=PICTURE)
    print(f"{result}\n\nWrote {PICTURE.relative_to(ROOT)}, {PICTURE.stat().st_size // 1000} kB.")


if __name__ == "__main__":
    main()
