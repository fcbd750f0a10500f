"""An output never destroys what an input holds, and users' text stays text."""

import csv
import os
import sys
from datetime import datetime, timedelta

import polars as pl
import pytest
import xlsxwriter
from combining import halved, refused, table

from hedgecast.tables.files import read, write

CLEAN = "time,y,A,B\n1,0,0,1\n2,0,0,1\n"


def test_a_workbook_is_never_replaced_by_its_own_output(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([["time", "y", "A", "B"], [1, 0, 0, 1], [2, 0, 0, 1]]):
            sheet.write_row(i, 0, row)
        book.add_worksheet("Plan").write_formula(0, 0, "=1+1")
    before = path.read_bytes()
    refused("overwrite an input, and lose other sheets, formulas", path, output=path)
    refused("overwrite an input", path, output=path, state=tmp_path / "s.db")
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("text", "lost"),
    [
        ("Plan for 2024\n\n" + CLEAN, "above the header"),
        (",y,A,B\n17,0,0,1\n18,0,0,1\n", "row numbers"),
        (CLEAN + "\n3,0,0,1\n", "empty rows"),
    ],
)
def test_a_text_file_is_replaced_only_if_nothing_is_lost(tmp_path, monkeypatch, text, lost):
    (path := tmp_path / "in.csv").write_text(text)
    (other := tmp_path / "other.csv").write_text(
        "y,A,B\n0,0,1\n" if text[0] == "," else "time,y,A,B\n9,0,0,1"
    )
    os.link(path, link := tmp_path / "link.csv")
    refused(lost, path, output=path)
    refused(lost, [other, path], output=link)
    with path.open() as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        refused(lost, "-", output=path)
    assert path.read_text() == text
    halved(other, output=other)
    assert other.read_text().splitlines()[0].endswith("y,A,B,hedgecast")


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_formulas_are_written_as_text_and_read_back(tmp_path, suffix):
    live = ["=SUM(A1)", "+cmd|' /C calc'!A0", "-A1", "@home", "'=quoted"]
    inert = ["-5", "+1.5", "-1,5", "a-1", "06", "-", "it's"]
    frame = table(series=pl.Series(live + inert, dtype=pl.Categorical), time=1, y=-2).rename({"B": "=B"})
    out, weights = tmp_path / f"out.{suffix}", tmp_path / f"w.{suffix}"
    summary = halved(frame, output=out, weights=weights, decimal=".").summary
    header, *rows = csv.reader(out.read_text().splitlines(), delimiter="," if suffix == "csv" else "\t")
    assert [row[0] for row in rows] == ["'" + name for name in live] + inert
    assert "'=B" in header and "'=B" in weights.read_text() and rows[0][2] == "-2"
    assert [message["code"] for message in summary["messages"]].count("formula-as-text") == 2
    back = read.read(out).frame
    assert back["series"].to_list() == live + inert and "=B" in back


@pytest.mark.parametrize("step", [250, 20, 1500])
def test_times_under_a_second_survive_a_workbook(tmp_path, step):
    times = [datetime(2024, 3, 1, 12) + timedelta(milliseconds=step * i) for i in range(5)]
    write.write(pl.DataFrame({"time": times, "y": 1.5}), tmp_path / "a.xlsx")
    assert read.read(tmp_path / "a.xlsx").frame["time"].to_list() == times
