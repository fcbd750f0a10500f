"""Hubs: the table of the models' scores."""

import base64
import math
import re
import zlib

import polars as pl
import pytest
from hubs import LEVELS, Hub, refused, said, week

import hedgecast as hc


def quantiles(n, *values):
    return said(n, dict(zip(LEVELS, values, strict=True)), "quantile")


def wis(y, low, middle, high):
    """As Bracher, Ray, Gneiting and Reich (2021) define it, with one interval at alpha = 0.2."""
    interval = high - low + 10 * max(low - y, 0) + 10 * max(y - high, 0)
    return (abs(y - middle) / 2 + 0.1 * interval) / 1.5


@pytest.fixture
def hub(tmp_path):
    hub = Hub(tmp_path).observe((1, week(1), 10), (2, week(2), 100))
    hub.submit("Hub-baseline", 1, quantiles(1, 0, 2, 4))
    hub.submit("Hub-baseline", 2, quantiles(2, 110, 120, 130))
    hub.submit("a-once", 1, quantiles(1, 8, 9, 10))
    for n, y in ((1, 10), (2, 100)):
        hub.submit("Hub-mix", n, quantiles(n, y - 2, y + 1, y + 2))
        hub.submit("b-x", n, quantiles(n, y - 5, y, y + 5))
    hub.write("model-metadata/Hub-mix.yml", "ensemble_of_hub_models: true")
    return hub


def test_each_model_has_its_wis_with_three_parts_and_its_coverage(hub):
    result = hc.combine(hub.root, rule="mean", ignore="Hub-baseline")
    models = result.summary["league"]["models"]
    baseline = models["Hub-baseline"]
    assert baseline["wis"] == pytest.approx((wis(10, 0, 2, 4) + wis(100, 110, 120, 130)) / 2)
    parts = [baseline[name] for name in ("dispersion", "overprediction", "underprediction")]
    assert parts == pytest.approx([0.1 * (4 + 20) / 3, (10 + 20 / 2) / 3, (6 + 8 / 2) / 3])
    assert (baseline["coverage"], models["a-once"]["coverage"]) == ({"80": 0}, {"80": 1})
    ours = models["hedgecast-ensemble"]["wis"]
    assert ours == pytest.approx(result.summary["quantiles"]["interval_score"]["combined"])
    assert result.summary["hub"]["models"] == ["a-once", "b-x"] and "Hub-mix" in models
    assert "1 is Hub-baseline" in str(result)


def test_relative_wis_compares_pairs_on_their_shared_rounds(hub):
    def relative(**options):
        league = hc.combine(hub.root, rule="mean", experts="b-x,a-once", **options).summary["league"]
        return {name: one["relative_wis"] for name, one in league["models"].items()}

    scores = {
        "Hub-baseline": [wis(10, 0, 2, 4), wis(100, 110, 120, 130)],
        "Hub-mix": [wis(0, -2, 1, 2)] * 2,
        "b-x": [wis(0, -5, 0, 5)] * 2,
        "a-once": [wis(10, 8, 9, 10)],
        "hedgecast-ensemble": [wis(10, 6.5, 9.5, 12.5), wis(0, -5, 0, 5)],
    }
    skill = {
        name: math.prod(sum(own[: len(other)]) / sum(other[: len(own)]) for other in scores.values())
        ** (1 / 5)
        for name, own in scores.items()
    }
    assert relative() == pytest.approx({name: skill[name] / skill["Hub-baseline"] for name in skill})
    assert [*relative()] == sorted(skill, key=skill.get) and relative(baseline="b-x")["b-x"] == 1
    refused("--baseline names 'nobody'", hub, baseline="nobody")


def test_the_report_has_the_table_for_all_series_and_for_each(hub):
    hub.submit(
        "b-x", 1, quantiles(1, 5, 10, 15) + said(1, dict.fromkeys(LEVELS, 4), "quantile", location="US")
    )
    truth = pl.read_csv(path := hub.root / "target-data/time-series.csv", infer_schema=False)
    pl.concat([truth, truth.with_columns(location=pl.lit("US"))]).write_csv(path)
    result = hc.combine(hub.root, rule="mean", report=(report := hub.root / "report.html"))
    page = report.read_text(encoding="utf-8")
    for name, one in result.summary["league"]["models"].items():
        assert f"<td>{name}<td>{one['rounds']}<td>{one['relative_wis']:.3f}<td>{one['wis']:.5g}" in page
    code = re.search(r'value="(\d)">horizon 0, location US', page)[1]
    alone = zlib.decompress(base64.b64decode(re.search(rf'id="series-{code}">([^<]*)', page)[1])).decode()
    assert f"<td>b-x<td>1<td>1.000<td>{wis(10, 4, 4, 4):.5g}" in alone and "<td>Hub-mix" not in alone
