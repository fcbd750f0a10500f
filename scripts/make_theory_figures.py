"""Draw the three figures of docs/theory.md. Needs the dev extra, and Chromium on the PATH."""

from pathlib import Path
from urllib.parse import unquote

import chromium

from hedgecast import theory
from hedgecast.report import theory_figures
from hedgecast.report.plotly_html import page

FOLDER = Path(__file__).parents[1] / "docs" / "figures"
EXPERTS = 4


def cubic(y: float, p: float) -> float:
    return abs(p - y) ** 3


def growth() -> theory_figures.Figure:
    rounds = [1, 4, 16, 36, 64, *range(100, 1001, 100)]

    def attacked(rule: str, loss: str) -> list[float]:
        return [theory.duel(rule.format(T), "greedy", loss, EXPERTS, T).regret for T in rounds]

    series = {
        "absolute: sqrt(T ln N / 2)": [theory.upper_bound("absolute", EXPERTS, T) for T in rounds],
        "absolute: tuned WMC": attacked("wmc:rounds={}", "absolute"),
        "squared: Vovk": attacked("vovk", "squared"),
    }
    return theory_figures.growth(f"Regret against the greedy adversary, {EXPERTS} experts", rounds, series)


def main() -> None:
    losses = {"log": "log", "Hellinger": "hellinger", "squared": "squared", "cubic": cubic}
    figures = {
        "ratio": theory_figures.ratios({name: theory.analyze(loss) for name, loss in losses.items()}),
        "value": theory_figures.value(theory.Game.of("absolute", EXPERTS, 100), points=200),
        "growth": growth(),
    }
    FOLDER.mkdir(exist_ok=True)
    with chromium.launched() as browser:
        tab = browser.new_page(offline=True)
        tab.set_content(page("Figures", figures.values()))
        for index, name in enumerate(figures):
            url = tab.evaluate(
                f"Plotly.toImage('figure-{index}', {{format: 'svg', width: 720, height: 380}})"
            )
            (FOLDER / f"theory-{name}.svg").write_text(
                unquote(url.partition(",")[2]) + "\n", encoding="utf-8"
            )


if __name__ == "__main__":
    main()
