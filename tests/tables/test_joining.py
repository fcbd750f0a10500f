"""A file or a frame for each model, and a planner's sheet."""

from datetime import date

import polars as pl
import pytest
import xlsxwriter
from combining import refused
from people import codes, combined, cured, experts, given, monthly, values

from hedgecast import HedgecastError

CLEAN = monthly()
A, B = CLEAN.drop("B"), CLEAN.drop("A")


def saved(folder, **frames):
    for name, frame in frames.items():
        frame.write_csv(folder / f"{name}.csv")
    return [folder / f"{name}.csv" for name in frames]


def test_one_file_for_each_model():
    result = combined([given("one_model_a"), given("one_model_b")])
    assert result.forecasts.columns == ["ds", "y", "arima", "prophet", "hedgecast"]
    assert (result.forecasts.height, codes(result, "note")) == (6, ["joined"])
    assert [one["loss"] for one in result.summary["by_expert"].values()] == pytest.approx([4, 52.8])


@pytest.mark.parametrize(
    "second",
    [
        B.reverse(),
        B.drop("y"),
        B.cast({"y": pl.Float32}),
        B.rename({"time": "Date", "y": "actual"}),
        B.with_columns(pl.col("time").dt.to_string("%b %Y")),
        CLEAN,
    ],
    ids=range(6),
)
def test_frames_are_joined_however_they_spell_their_keys(second):
    assert values([A, second]) == values(CLEAN)


def test_frames_without_a_time_are_joined_row_by_row():
    assert values([A.drop("time"), B.drop("time")]) == values(CLEAN)


def test_two_libraries_with_a_forecast_frame_each():
    frame = CLEAN.rename({"time": "ds"}).with_columns(unique_id=1, cutoff=pl.col("ds").dt.offset_by("-1mo"))
    cv, future = frame[:-1], frame[-1:].drop("cutoff", "y")
    result = combined([cv.drop("B"), future.drop("B"), cv.drop("A"), future.drop("A")])
    assert result.forecasts["hedgecast"].to_list() == values([cv, future])


def test_rows_of_one_table_may_each_hold_some_experts():
    assert values(pl.concat([A, B], how="diagonal")) == 2 * values(CLEAN)


def test_only_the_file_tells_the_models_apart(tmp_path):
    yhat = pl.col("yhat")
    prophet = B.rename({"B": "yhat"}).with_columns(yhat_lower=yhat - 1, yhat_upper=yhat + 1)
    paths = saved(tmp_path, arima=A.rename({"A": "yhat"}), prophet=prophet)
    assert (experts(paths), values(paths)) == (["arima", "prophet"], values(CLEAN))
    assert experts(paths, ignore="arima") == ["prophet"]
    for model, frame in {"a": A.rename({"A": "fc"}), "b": B.rename({"B": "fc"})}.items():
        (tmp_path / model).mkdir()
        saved(tmp_path / model, forecast=frame)
    assert experts(sorted(tmp_path.glob("*/forecast.csv"))) == ["a", "b"]
    assert experts([A.rename({"A": "yhat"}), prophet]) == ["table 1", "table 2"]


def test_each_file_has_its_own_quantiles(tmp_path):
    gluon = pl.read_csv(given("autogluon")).partition_by("model", include_key=False)
    paths = saved(tmp_path, gluon=gluon[0], chronos=gluon[1].rename({"mean": "predictions"}))
    assert combined(paths).forecasts.select("^hedgecast.*$").row(0) == (105, 100, 105, 110)
    long = [
        frame.drop("mean").unpivot(index=["item_id", "timestamp", "y"], variable_name="quantile")
        for frame in gluon
    ]
    assert sorted(values(saved(tmp_path, a=long[0], b=long[1]))[::4]) == [100, 105, 110]


def test_files_that_are_no_models_are_not_joined():
    one, other = A.rename({"A": "yhat"}), B.rename({"B": "yhat"})
    assert experts([one[:8], one[5:]]) == ["yhat"]
    refused("one model's forecasts from different days", [one[:8], other[1:9]])
    refused("different outcomes.*column series", [one, other.with_columns(pl.col("y") + 1)])
    refused("row 1 of table 1 and row 1 of table 2", [CLEAN, CLEAN.with_columns(pl.col("A") + 1, C="B")])
    refused("share no round", [A.with_columns(series=pl.lit("p1")), B.with_columns(series=pl.lit("P 1"))])
    refused("table 2 has no column 'time'", [A, B.rename({"time": "when"})], ahead=1)
    refused("would be lost", [A.rename({"A": "value"}).with_columns(model=pl.lit("A")), B])


def test_the_cure_for_files_whose_series_has_no_role():
    frame = pl.concat(monthly(seed=i).with_columns(sku=pl.lit(f"s{i}")) for i in (1, 2))
    files = [frame.drop("B"), frame.drop("A")]
    assert values(files, **cured(files)) == values(frame, series="sku")


def test_a_joined_file_is_not_replaced(tmp_path):
    paths = saved(tmp_path, a=A, b=B)
    refused("overwrite an input", paths, output=paths[0])


def test_months_across_the_columns(tmp_path):
    result = combined(given("months_across"), output=tmp_path / "out.csv")
    assert (result.summary["series"], result.summary["roles"]["experts"]) == (2, ["Stat", "Sales"])
    assert result.forecasts["Key Figure"].to_list() == ["Actual", "Stat", "Sales", "hedgecast"] * 2
    assert result.forecasts.row(3)[:3] == ("P1", "hedgecast", 105)
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert [line for line in lines if "hedgecast" not in line] == given(
        "months_across"
    ).read_text().splitlines()
    assert combined(tmp_path / "out.csv").forecasts.equals(result.forecasts)


def test_a_workbook_with_merged_cells_totals_and_errors(tmp_path):
    frame = CLEAN.rename({"y": "Ist"}).with_columns(Abw=pl.col("A") - pl.col("Ist"))
    with xlsxwriter.Workbook(path := tmp_path / "plan.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Plan", "in units"])
        sheet.write_row(1, 0, ["Artikel", "Text", "Kennzahl"])
        sheet.write_row(1, 3, [*frame["time"], "Total"], book.add_format({"num_format": "mmm-yy"}))
        for row, (item, name) in enumerate(((i, n) for i in (71, 72) for n in frame.columns[1:]), 2):
            keys = [item, "Bolt"] if name == "Ist" else [None, None]
            sheet.write_row(row, 0, [*keys, name, *frame[name], frame[name].sum()])
    ours = combined(path, outcome="Ist").forecasts.filter(Kennzahl="hedgecast")
    assert [(row[0], list(row[3:-1])) for row in ours.rows()] == [(71, values(CLEAN)), (72, values(CLEAN))]


def test_a_sheet_for_each_model_and_one_of_actuals(tmp_path):
    def sheet(column):
        months = dict(zip(CLEAN["time"].dt.to_string("%Y %b"), CLEAN[column], strict=True))
        return pl.DataFrame({"SKU": ["P1"], **months})

    *paths, actuals = saved(tmp_path, stat=sheet("A"), sales=sheet("B"), actuals=sheet("y"))
    assert values(paths, outcome_file=actuals) == values(CLEAN)


def test_a_sheet_is_read_however_its_labels_are_typed(tmp_path):
    text = (
        given("months_across")
        .read_text()
        .replace("P2,Actual", "P2,ACTUAL")
        .replace("P2,Stat", "P2,stat")
        .replace("SKU", "^SKU$")
    )
    (path := tmp_path / "plan.csv").write_text(text)
    assert combined(path).summary["loss"] == combined(given("months_across")).summary["loss"]


def test_a_state_file_remembers_a_sheets_labels(tmp_path):
    sheet = pl.read_csv(given("months_across")).rename({"Key Figure": "Zeile"})
    sheet, state = sheet.with_columns(pl.col("Zeile").replace("Actual", "Ist")), tmp_path / "s.db"
    right = combined(sheet, outcome="Ist").forecasts["Jun-24"].gather([3, 7]).to_list()
    combined(sheet[:, :6], outcome="Ist", state=state)
    assert combined(sheet, state=state).forecasts["Jun-24"].gather([3, 7]).to_list() == right
    ahead = sheet.filter(pl.col("Zeile") != "Ist").select(
        "SKU", "Zeile", **{"Jul-24": "Jun-24", "Aug-24": "Jun-24"}
    )
    assert combined(ahead, state=state).summary["roles"]["experts"] == ["Stat", "Sales"]


def test_snapshots_of_a_sheet():
    rows = [
        (date(2023, 12, 15), "A", 0, 0, 0),
        (date(2023, 12, 15), "B", 1, 1, 1),
        (date(2024, 2, 15), "Actual", 0, None, None),
        (date(2024, 2, 15), "A", None, None, 0),
        (date(2024, 2, 15), "B", None, None, 1),
    ]
    frame = pl.DataFrame(rows, ["Snapshot", "Row", "2024-01", "2024-02", "2024-03"], orient="row")
    ours = combined(frame, origin="Snapshot").forecasts.filter(Row="hedgecast")
    assert ours["2024-03"].to_list() == [0.5, 0]
    refused("row 1 of the table and row 6", pl.concat([frame, frame[:1]]), origin="Snapshot")


def test_an_outcome_file_that_spells_a_series_otherwise_is_called_out():
    frame = monthly().with_columns(series=pl.lit("north"))
    outcomes = frame.select("time", "y", series=pl.Series(["NORTH"] + ["north"] * 13))
    assert "'NORTH', 'north'" in combined(frame.drop("y"), outcome_file=outcomes).summary["warnings"][0]


def test_serial_days_beside_another_files_dates_are_named_as_the_fault():
    frame = monthly()
    serial = frame.select(pl.col("time").cast(int) + 25_569, "y", "A")
    with pytest.raises(HedgecastError, match="'45292' is not a date"):
        combined([serial, frame.drop("A")])
