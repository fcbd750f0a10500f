import gzip
import io
import json
import sys
from datetime import date

import polars as pl
import pytest

from hedgecast.errors import InputError, SettingError
from hedgecast.tables import cells
from hedgecast.tables.files import delimited, read, write
from hedgecast.tables.files.stacking import stack
from hedgecast.tables.table import Dialect, Table

CLEAN = """series,time,y,a
Besançon,2024-01-12,1200.5,-0.25
06,2024-01-13,,0.5
Besançon,2024-01-14,980,0.125
"""
RIGHT = {
    "series": ["Besançon", "06", "Besançon"],
    "time": [date(2024, 1, 12), date(2024, 1, 13), date(2024, 1, 14)],
    "y": [1200.5, None, 980.0],
    "a": [-0.25, 0.5, 0.125],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEAD, *ROWS = CLEAN.splitlines()


def lines(*rows):
    return "\n".join(rows) + "\n"


SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\u202f200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "aligned with spaces": CLEAN.replace(",,", ",NA,").replace(",", "  "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed accents": CLEAN.replace("ç", "c\u0327"),
    "gzip": gzip.compress(CLEAN.encode()),
    "no last line end": CLEAN.strip(),
    "title": "Load, by town\n\n" + CLEAN,
    "padded title": "Load,,,\nExported:,2024-02-01,,\n,,,\n" + CLEAN,
    "a wider block above": "lat,lon,height,offset,zone,abbreviation\n50.0,10.0,200.0,0,GMT,GMT\n\n" + CLEAN,
    "the same with no gap": "Source,Unit,Base,Version,Checked\nECB,EUR,2015,3,yes\n" + CLEAN,
    "an equally wide block": "lat,lon,height,zone\n50.0,10.0,200.0,GMT\n,,,\n" + CLEAN,
    "group names": "Keys,,Outcome,Models\n" + CLEAN,
    "excel's sep line": "sep=;\n" + GERMAN,
    "numpy's header": "# " + CLEAN,
    "empty rows": lines(HEAD, "", ROWS[0], ",,,", "  ", *ROWS[1:], ",,,", ""),
    "empty columns": lines(*(f",{row},," for row in (HEAD, *ROWS))),
    "trailing separators": lines(HEAD, *(row + "," for row in ROWS)),
    "write.csv": lines('"",' + HEAD, *(f'"{i}",{row}' for i, row in enumerate(ROWS, 1))),
    "write.table": lines(HEAD, *(f'"{i}",{row}' for i, row in enumerate(ROWS, 1))),
    "pandas twice": lines(",Unnamed: 0," + HEAD, *(f"{i},{i},{row}" for i, row in enumerate(ROWS))),
    "header case and spaces": lines(" Series,TIME , y,A", *ROWS),
    "spaces and quotes": lines(*(", ".join(f'"{c}"' for c in row.split(",")) for row in (HEAD, *ROWS))),
    "#N/A": CLEAN.replace(",,", ",#N/A,"),
    "percent": CLEAN.replace("-0.25", "\u221225%").replace("0.125", "12.5 %"),
    "day first": CLEAN.replace("2024-01-12", "12/01/2024").replace("2024-01-13", "13/01/2024"),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, name="today.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read.read(name, Dialect(**options))

    return load


def meaning(table):
    readers = {"series": cells.labels, "time": cells.times}
    return {c.lower(): readers.get(c.lower(), cells.numbers)(table, c).to_list() for c in table.frame.columns}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_means_the_same(load, way):
    assert meaning(load(SAVED_AS[way])) == RIGHT


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(GERMAN.encode()))))
    table = read.read("-")
    assert meaning(table) == RIGHT
    assert (table.place(0), table.dialect.decimal) == ("line 2 of standard input", ",")


def test_a_clean_file_is_read_by_polars_alone(load, monkeypatch):
    monkeypatch.setattr(delimited, "_refuse_bad_row", None)
    table = load('name,n,a,b\n"x, y",1,0.1234567,1.5\nz,NA,NA,\nz,3,1.234567e-07,2\n\n')
    assert table.frame.rows() == [
        ("x, y", 1, 0.1234567, 1.5),
        ("z", None, None, None),
        ("z", 3, 1.234567e-07, 2.0),
    ]


@pytest.mark.parametrize("odd", ["06", "1e5", "1969.10", "+1", "12345678901234567890123", "oops"])
@pytest.mark.parametrize("usual", ["7", "7.5"])
def test_a_cell_that_a_number_would_not_spell_back_keeps_its_column_text(load, usual, odd):
    table = load(lines("id,y", *[f"{usual},1"] * 300, f"{odd},1"))
    assert table.frame["id"].to_list() == [usual] * 300 + [odd]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("t,y\n1,2\n3,x\n", 3),
        ("Title\n\nt,y\n\n\n1,2\n\n3,x\n", 8),
        ("t,y\n\n3,x\n", 3),
        ('t,y\n"two\nlines",2\n3,x\n', 4),
        ("t,y\n" + "1,0.1234567\n" * 300 + "3,x\n", 302),
    ],
)
def test_a_bad_cell_is_placed_on_its_line(load, text, line):
    with pytest.raises(InputError, match=rf"'x' is not a number \(line {line} of today.csv, column 'y'\)"):
        cells.numbers(load(text), "y")


def test_a_quote_inside_a_cell_is_text(load):
    table = load('item,note,y\n12" pipe,"a ""b"", c",1\n3" x 4",  "d",2\n')
    assert table.frame.rows() == [('12" pipe', 'a "b", c', 1), ('3" x 4"', "d", 2)]


def test_rows_without_values_keep_their_position(load):
    assert load("y\n1\n\n3\n\n").frame["y"].to_list() == [1, None, 3]
    assert load("a,b\n0.123456,0.234567\nNA,NA\n0.345678,0.456789\n").frame.height == 3


def test_a_lone_column_with_decimal_commas(load):
    assert meaning(load("y\n1,5\n2,25\n3\n")) == {"y": [1.5, 2.25, 3.0]}


def test_headers_may_be_numbers_or_look_like_patterns(load):
    assert load("y,1,2,*,^a$\n1,2,3.5,4,5\n").frame.to_dicts() == [
        {"y": 1, "1": 2, "2": 3.5, "*": 4, "^a$": 5}
    ]


def test_a_very_wide_file(load):
    names = [f"{'model' * 200}{i}" for i in range(200)]
    assert load(lines(";".join(names), ";".join("1" * 200))).frame.columns == names


def test_row_names_that_say_something_are_kept(load):
    assert load(",y\n2024-01-01,1\n2024-01-02,2\n").frame.columns == ["time", "y"]
    assert load(",y\nnorth,1\nsouth,2\n").frame.columns == ["row_name", "y"]


def test_a_series_may_be_called_total(load):
    assert load("series,time,y\na,1,1\nb,1,2\nTotal,1,3\n").frame.height == 3


def test_encodings(load):
    late = ("name,y\n" + "town,1\n" * 40_000 + "Orléans,2\n").encode()
    assert load(late).frame[-1, 0] == "Orléans"
    assert "Windows-1252" in load(CLEAN.encode("cp1252")).notes[0]
    assert load(CLEAN).notes == load("a,b\n1,2\n").notes == ()
    assert load("name,y\nМосква,1\n".encode("cp1251"), encoding="cp1251").frame[0, 0] == "Москва"  # noqa: RUF001
    assert load(("name,y\n" + "town,1\n" * 40_000 + "Orléans,2\n").encode("cp1252")).frame[-1, 0] == "Orléans"
    with pytest.raises(InputError, match="--encoding"):
        load(CLEAN.encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "today.csv is empty"),
        ("\n \n,,\n", "today.csv is empty"),
        ("t,y,a\n1,2,3\n4,5\n6,7,8\n", r"3 columns, but this row has 2 \(line 3"),
        ("t,y,a\n" + "1,2,3\n" * 300 + "4,5", r"has 2 \(line 302.*cut short"),
        ('t,y,a\n"1,5",2,3\n4,5\n', r"has 2 \(line 3"),
        ("t,y,a\n1,2,3\n4,5,6,7\n8,9\n", r"has 4 \(line 3"),
        ("t,y,a\n1,2,3\n4,5,6,7\n", r"has 4 \(line 3"),
        ("t,y\n1,2\n3,4\n5,6,7,8,9,10\n", r"has 6 \(line 4"),
        ("t,y,a\n1,2,3,4\n2,5,6,7\n", r"has 4 \(line 2"),
        ('t,y\n1,"2\n3,4\n', r"not closed.*line 2"),
        ("t,y, y\n1,2,3\n", "Columns 2 and 3 are both called 'y'"),
        ("t,,a\n1,2,3\n", r"Column 2 has no name.*line 2"),
        ("t,y,,,\nx,2,3,4,5\nz,2,3,4,5\n", "Column 3 has no name"),
        ("2024-01-01,1.5\n2024-01-02,2.5\n", "Add a header"),
        ("t,y\n1,2\n2,3\nTotal,5\n", r"sums up the others \(line 4"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (CLEAN.encode() + bytes(500), "line 5.*cut short"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_file_is_refused(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "xlsx", "jsonl", "csv.gz"])
def test_a_truncated_file_is_refused(load, tmp_path, suffix):
    whole = tmp_path / f"whole.{suffix}"
    write.write(pl.DataFrame(RIGHT), whole)
    with pytest.raises(InputError, match="cut short"):
        load(whole.read_bytes()[:-20], f"cut.{suffix}")


def test_a_path_that_is_no_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        read.read(tmp_path)
    with pytest.raises(InputError, match=r"Cannot read .*absent"):
        read.read(tmp_path / "absent.csv")


@pytest.mark.parametrize("option", ["decimal", "date_format", "encoding"])
def test_a_wrong_option_is_refused_by_name(option):
    with pytest.raises(SettingError, match="--" + option.replace("_", "-")):
        Dialect(**{option: "dd/mm"})


@pytest.mark.parametrize("missing", [None, float("nan")])
def test_json_keeps_mixed_cells(load, missing):
    records = [{"series": 6, "y": 1}, {"series": "06", "y": missing}, {"series": "x", "y": 2.5, "a": "7"}]
    right = {"series": ["6", "06", "x"], "y": [1, None, 2.5], "a": [None, None, 7]}
    assert meaning(load(lines(*map(json.dumps, records)), "a.jsonl")) == right
    assert meaning(load(json.dumps(records, indent=1), "a.json")) == right


def test_stack_matches_headers_and_loses_nothing(load, tmp_path):
    pl.DataFrame({"series": [6], "time": [date(2024, 1, 15)], "y": [1.234]}).write_parquet("b.parquet")
    more = load("TIME,Series ,Y,b\n2024-01-16,7,3,4\n", "c.csv")
    table = stack([load(GERMAN.replace("980", "1.980")), read.read("b.parquet"), more])
    assert meaning(table) == {
        "series": [*RIGHT["series"], "6", "7"],
        "time": [date(2024, 1, day) for day in range(12, 17)],
        "y": [1200.5, None, 1980, 1.234, 3],
        "a": [*RIGHT["a"], None, None],
        "b": [None] * 4 + [4],
    }
    assert [table.place(row) for row in (2, 3, 4)] == [
        "line 4 of today.csv",
        "row 1 of b.parquet",
        "line 2 of c.csv",
    ]


def test_stack_keeps_typed_numbers_under_a_decimal_comma(load):
    pl.DataFrame({"y": [1.234]}).write_parquet("b.parquet")
    tables = [load("y;a\n1,5;2\n", decimal=","), read.read("b.parquet", Dialect(decimal=","))]
    assert meaning(stack(tables))["y"] == [1.5, 1.234]


def test_stack_does_not_round_long_ids_or_mix_up_zones():
    noon = pl.Series(["2024-01-01 12:00"]).str.to_datetime()
    paris = pl.DataFrame({"id": [2**60 + 1], "t": noon.dt.replace_time_zone("Europe/Paris")})
    london = pl.DataFrame({"id": [0.5], "t": noon.dt.replace_time_zone("Europe/London")})
    table = stack([Table(paris), Table(london)])
    assert cells.labels(table, "id").to_list() == [str(2**60 + 1), "0.5"]
    assert cells.times(table, "t").dt.hour().to_list() == [11, 12]
    naive = stack([Table(paris), Table(pl.DataFrame({"t": noon}))])
    with pytest.raises(InputError, match="no UTC offset"):
        cells.times(naive, "t")


def test_gzip_is_refused_past_its_limit(tmp_path, monkeypatch):
    path = tmp_path / "in.csv.gz"
    path.write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 99))
    monkeypatch.setattr(read, "_AT_ONCE", 100)
    monkeypatch.setattr(read, "MAX_UNPACKED_BYTES", 400)
    assert read.read(path).frame.height == 99
    monkeypatch.setattr(read, "MAX_UNPACKED_BYTES", 399)
    with pytest.raises(InputError, match="limit for gzip"):
        read.read(path)


def test_ids_with_decimals_stay_text_beside_rounded_measurements(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text(lines("id,a", *(f"1.{i},{round(i * 1.37, 2)}" for i in range(1, 200))))
    frame = read.read(path).frame
    assert frame["id"].n_unique() == 199 and frame["a"].dtype == pl.Float64
