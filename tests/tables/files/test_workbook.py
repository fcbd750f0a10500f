import zipfile
from datetime import date, datetime

import polars as pl
import pytest
import xlsxwriter

from hedgecast.errors import InputError, SettingError
from hedgecast.tables import cells
from hedgecast.tables.files import read, workbook, write
from hedgecast.tables.table import Dialect


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("About").write_column(0, 0, ["Forecasts", "Made in March"])
        sheet = book.add_worksheet("Load")
        sheet.write(1, 1, "Load by town")
        sheet.write_row(3, 1, ["series", "time", "y", "a"])
        sheet.write_row(4, 1, ["06", date(2024, 3, 4), 1.2345678901234e-7, 1.5])
        sheet.write_row(6, 1, [7, date(2024, 3, 5), None, "oops"])
        sheet.write_formula(6, 3, "=NA()", None, "#N/A")
        sheet.write_row(7, 1, [7, date(2024, 3, 6), 2, 2.5])
        book.add_worksheet("Other").write_column(0, 0, ["y", 1, 2])
        book.add_worksheet("Blank")
    return path


def test_a_sheet_as_people_lay_it_out(path):
    table = read.read(path)
    assert table.frame.drop("a").to_dict(as_series=False) == {
        "series": ["06", "7", "7"],
        "time": [date(2024, 3, 4), date(2024, 3, 5), date(2024, 3, 6)],
        "y": [1.2345678901234e-7, None, 2],
    }
    assert "sheet 'Load'" in table.notes[0]
    with pytest.raises(InputError, match=r"'oops' is not a number \(row 7 of"):
        cells.numbers(table, "a")


def test_a_broken_formula_is_not_a_sleeping_expert(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["y", "a"])
        for row, error in enumerate(["#N/A", "#REF!"], 1):
            sheet.write(row, 0, 1.5)
            sheet.write_formula(row, 1, "=Z9", None, error)
    table = read.read(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match=r"'#REF!' is not a number \(row 3 of [^;]*\)"):
        cells.numbers(table, "a")


def test_another_sheet(path):
    assert read.read(path, Dialect(sheet="Other")).frame["y"].to_list() == [1, 2]
    with pytest.raises(SettingError, match=r"--sheet.*'Load'"):
        read.read(path, Dialect(sheet="Lode"))
    with pytest.raises(InputError, match=r"'Blank'.* is empty"):
        read.read(path, Dialect(sheet="Blank"))


def test_an_oversize_workbook_is_refused_before_it_is_unpacked(path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    monkeypatch.setattr(zipfile.ZipFile, "open", None)
    with pytest.raises(InputError, match="over the limit"):
        read.read(path)


def test_a_stray_far_cell_is_refused_before_the_sheet_is_loaded(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "y")
        sheet.write("XFD1048576", 1)
    monkeypatch.setattr("fastexcel.read_excel", None)
    with pytest.raises(InputError, match="cell XFD1048576"):
        read.read(tmp_path / "far.xlsx")


def test_text_stays_text(tmp_path):
    text = ["=1+1", "{=SUM(A1:A2)}", "https://example.org", "06", "<r>x</r>", "_x0041_"]
    write.write(pl.DataFrame({"=name": text}), tmp_path / "out.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet and b"hyperlink" not in sheet
    assert read.read(tmp_path / "out.xlsx").frame["=name"].to_list() == text


def test_what_a_cell_cannot_hold_is_not_lost(tmp_path):
    zoned = pl.Series([datetime(2024, 7, 1, 12)]).dt.replace_time_zone("Europe/Paris")
    write.write(pl.DataFrame({"id": [2**60 + 1], "t": zoned, "d": [date(1850, 1, 1)]}), tmp_path / "o.xlsx")
    table = read.read(tmp_path / "o.xlsx")
    assert table.frame["id"][0] == 2**60 + 1
    assert (cells.times(table, "t")[0], cells.times(table, "d")[0]) == (zoned[0], date(1850, 1, 1))


def test_too_many_rows_for_a_sheet(tmp_path):
    with pytest.raises(SettingError, match="a sheet holds"):
        write.write(pl.select(y=pl.int_range(1_048_576)), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
