"""One table gives one answer in every layout and spelling. Mangled, it is read or refused, and never a traceback."""

import random
from datetime import date

import numpy as np
import polars as pl
import pytest
from people import INPUTS, combined

import hedgecast as hc
from hedgecast.jobs.record import track_record

TIME, KEYS = pl.col("time"), ["series", "time"]
MONTHS = ["%Y-%m-%d", "%b-%y", "%Y %b", "%d.%m.%Y", "%B %Y", "%Y-%m", "%d %b %Y"]


def drawn(seed):
    """A panel of months with sleeping experts, and outcomes still to come."""
    rng = np.random.default_rng(seed)
    months = pl.date_range(date(2023, int(rng.integers(1, 13)), 1), date(2030, 1, 1), "1mo", eager=True)
    parts, size, experts = [], int(rng.integers(8, 16)), ["arima", "gbm", "Sales team"][: rng.integers(2, 4)]
    for name in ["north", "Île 2", "=x"][: rng.integers(1, 4)]:
        y = rng.uniform(50, 3000) * rng.normal(1, 0.1, size)
        columns = {expert: y * rng.normal(1, 0.03 * k, size) for k, expert in enumerate(experts, 1)}
        columns["gbm"][rng.integers(size)] = y[-1] = np.nan
        frame = pl.DataFrame({"y": y} | columns, nan_to_null=True).select(pl.all().round(2))
        parts.append(pl.DataFrame({"series": name, "time": months[:size]}).hstack(frame))
    return pl.concat(parts), experts


def melted(frame, index, **names):
    return frame.unpivot(index=index, **names).drop_nulls(names.get("value_name", "value"))


# Each gives the input tables, the table of outcomes, and the options.
LAYOUTS = {
    "wide": lambda f, e: ([f], None, {}),
    "with errors": lambda f, e: ([f.with_columns(miss=pl.col(e[0]) - pl.col("y"), weight=2)], None, {}),
    "outcomes apart": lambda f, e: ([f.drop("y")], f.select(*KEYS, sold="y"), {}),
    "long": lambda f, e: ([melted(f, [*KEYS, "y"], variable_name="model")], None, {}),
    "long, other names": lambda f, e: (
        [melted(f, [*KEYS, "y"], variable_name="who", value_name="units")],
        None,
        {"expert_column": "who", "value_column": "units"},
    ),
    "actuals as a model": lambda f, e: ([melted(f.rename({"y": "Actual"}), KEYS)], None, {}),
    "a file each": lambda f, e: ([f.select(*KEYS, "y", name) for name in e], None, {}),
    "a file each, yhat": lambda f, e: ([f.select(*KEYS, "y", yhat=name) for name in e], None, {}),
    "across": lambda f, e: (
        [f.rename({"y": "Actual"}).unpivot(index=KEYS).pivot("time", index=["series", "variable"])],
        None,
        {},
    ),
}


def spelled(frame, path, rng):
    """The frame in a file, as some program or person would save it."""
    if path.suffix == ".parquet":
        return frame.write_parquet(path) or path
    separator, comma = rng.choice([(",", False), (";", True), (";", False), ("\t", False)])
    blank = rng.choice(["", "NA", "-", "#N/A"])
    text = frame.write_csv(separator=separator, decimal_comma=comma, null_value=blank)
    text = rng.choice(["", "Demand plan\n\n"]) + text
    path.write_text(text, rng.choice(["utf-8", "utf-8-sig", "utf-16"]), newline=rng.choice(["\n", "\r\n"]))
    return path


def answer(result):
    """Each round's weighted forecast, by series and time, whatever the shape of the output."""
    keys = result.track.panel.keys.select(pl.col("series").cast(pl.String), "time")
    return keys.with_columns(pl.Series("forecast", result.track.predictions[:, 0])).sort(KEYS)


def written(frame, experts, layout, folder, rng):
    frame = frame.sample(fraction=1, shuffle=True, seed=rng.randrange(99))
    style = rng.choice(MONTHS)
    tables, outcomes, options = LAYOUTS[layout](frame.with_columns(TIME.dt.to_string(style)), experts)
    if layout != "across" and rng.random() < 0.3:
        tables, outcomes, options = LAYOUTS[layout](frame, experts)
        parts = {"year": TIME.dt.year(), "month": TIME.dt.month()}
        *tables, outcomes = (
            t if t is None else t.with_columns(**parts).drop("time") for t in (*tables, outcomes)
        )
    folder.mkdir(exist_ok=True)
    suffix = rng.choice([".csv", ".csv", ".parquet"])
    paths = [
        spelled(one, folder / f"{name}{suffix}", rng) for one, name in zip(tables, experts, strict=False)
    ]
    if outcomes is not None:
        options = options | {"outcome_file": spelled(outcomes, folder / f"outcomes{suffix}", rng)}
    return paths, options


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_spelling_gives_one_answer(tmp_path, layout, seed):
    frame, experts = drawn(seed)
    paths, options = written(frame, experts, layout, tmp_path, random.Random(f"{layout} {seed}"))
    result, right = combined(paths, **options), answer(combined(frame))
    assert answer(result).drop("forecast").equals(right.drop("forecast"))
    assert answer(result)["forecast"].to_list() == pytest.approx(right["forecast"].to_list())
    assert (sorted(result.summary["roles"]["experts"]), result.summary["warnings"]) == (sorted(experts), [])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_state_file_remembers_how_a_layout_is_read(tmp_path, layout):
    frame, experts = drawn(1)
    cut, state = frame["time"].unique().sort()[-3], tmp_path / "state.db"
    first = frame.filter(cut >= TIME).with_columns(y=pl.when(cut > TIME).then("y"))
    for day, rows in enumerate([first, frame.filter(cut <= TIME)]):
        paths, options = written(rows, experts, layout, tmp_path / str(day), random.Random(layout))
        later = {"outcome_file": options.get("outcome_file"), "date_format": "%d.%m.%Y"}
        combined(paths, state=state, **(later if day else options))
    record = track_record(state)
    assert sorted(record.summary["roles"]["experts"]) == sorted(experts)
    assert answer(record)["forecast"].to_list() == pytest.approx(
        answer(combined(frame))["forecast"].to_list()
    )


def mangled(text, rng):
    lines = [line.split(",") for line in text.splitlines()]
    junk = [
        "",
        "NA",
        "-",
        "0",
        "-999",
        "1e999",
        "nan",
        '"',
        "=A1",
        "*",
        "^y$",
        "Jan-24",
        "2024-13-45",
        "25:61",
        "\0",
    ]
    junk += [
        "y",
        "time",
        "Actual",
        "model",
        "value",
        "0.5",
        "A_p10",
        "year",
        "hedgecast",
        "{x}",
        "a;b",
        "9" * 25,
    ]
    for _ in range(rng.randint(1, 3)):
        row, column = rng.choice([0, rng.randrange(len(lines))]), rng.randrange(len(lines[0]) or 1)
        word = rng.choice([rng.choice(junk), rng.choice(rng.choice(lines) or [""])])
        match rng.randrange(6):
            case 0:
                lines = [line[:column] + line[column + 1 :] for line in lines]
            case 1:
                lines = [lines[0], *([*line[:column], word, *line[column + 1 :]] for line in lines[1:])]
            case 2:
                lines.insert(rng.randrange(len(lines)), list(lines[row]))
            case 3:
                lines = lines[: row + 1 + rng.randrange(3)]
            case _:
                lines[row][column : column + 1] = [word]
    text = "\n".join(map(",".join, lines))
    return text[: rng.randrange(len(text) + 1)] if rng.random() < 0.1 else text


BESIDE = {
    "one_model_a": lambda path: ([path, INPUTS / "one_model_b.csv"], {}),
    "scoringutils": lambda path: (path, {"origin": "forecast_date"}),
    "time_ranges": lambda path: (path, {"issued_at": "10:00"}),
    "preamble_outcomes": lambda path: (INPUTS / "preamble.csv", {"outcome_file": path}),
    "vintages_outcomes": lambda path: (
        INPUTS / "vintages.csv",
        {"outcome_file": path, "origin": "vintage_date", "series": "variable", "expert_column": "source"},
    ),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in INPUTS.glob("*.csv")))
def test_mangled_text_is_read_or_refused(tmp_path, name, seeds=range(12)):
    text, path, refusals = (INPUTS / f"{name}.csv").read_text("utf-8"), tmp_path / "mangled.csv", []
    source, options = BESIDE.get(name, lambda path: (path, {}))(path)
    for seed in seeds:
        path.write_text(mangled(text, random.Random(f"{name} {seed}")), "utf-8")
        try:
            result = combined(source, rule="mean", output=tmp_path / "out.csv", **options)
            assert result.forecasts.height
        except hc.HedgecastError as refusal:
            refusals.append(str(refusal))
    assert refusals and all(message.endswith((".", "?")) for message in refusals)
