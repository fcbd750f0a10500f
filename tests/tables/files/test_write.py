import os
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import datetime

import polars as pl
import pytest

from hedgecast.errors import InputError, SettingError
from hedgecast.tables import cells
from hedgecast.tables.files import folders, read, write
from hedgecast.tables.table import Dialect

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")
FRAME = pl.DataFrame(
    {
        "series": ["06", 'a "b", c;\td'],
        "time": [datetime(2024, 3, 4, 5, 6), datetime(2024, 3, 5)],
        "y": [0.123456789012345, None],
    }
)
SMALL = pl.DataFrame({"y": [1.5]})


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("suffix", ["csv", "TSV", "csv.gz", "jsonl", "jsonl.gz", "parquet", "arrow", "xlsx"])
def test_what_is_written_reads_back(tmp_path, suffix, decimal):
    path = tmp_path / f"out.{suffix}"
    write.write(FRAME, path, Dialect(decimal=decimal))
    table = read.read(path)
    back = [cells.labels(table, "series"), cells.times(table, "time"), cells.numbers(table, "y")]
    assert pl.DataFrame(back).equals(FRAME)
    assert path.read_bytes().startswith(b"\x1f\x8b") == suffix.endswith(".gz")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("path", ["-", "/dev/stdout"])
def test_standard_output(capfd, path):
    write.write(FRAME.head(1), path, Dialect(decimal=","))
    assert capfd.readouterr().out == "series;time;y\n06;2024-03-04 05:06:00;0,123456789012345\n"


def test_check(tmp_path):
    for name, message in [("out.xls", "names no format"), ("no/out.csv", "no folder"), ("", "is a folder")]:
        with pytest.raises(SettingError, match=message):
            write.check(tmp_path / name)
    write.check(tmp_path / "report.html", table=False)
    assert not list(tmp_path.iterdir())


def test_outputs_appear_together_or_not_at_all(tmp_path, capfd):
    old, report = tmp_path / "out.csv", tmp_path / "report.html"
    old.write_text("old")

    def run(refuse):
        with write.staged() as stage:
            stage.table(SMALL, old)
            stage.table(SMALL, "-")
            stage.text("<p>é</p>", report)
            assert old.read_text() == "old" and not report.exists()
            if refuse:
                raise InputError("refused")

    with pytest.raises(InputError):
        run(refuse=True)
    assert (list(tmp_path.iterdir()), old.read_text(), capfd.readouterr().out) == ([old], "old", "")
    run(refuse=False)
    assert old.read_text() == capfd.readouterr().out == "y\n1.5\n"
    assert report.read_text("utf-8") == "<p>é</p>"


def test_two_outputs_to_one_file_are_refused(tmp_path):
    with pytest.raises(SettingError, match="Two outputs"), write.staged() as stage:
        stage.table(SMALL, tmp_path / "out.csv")
        stage.table(SMALL, tmp_path / "." / "out.csv")
    assert not list(tmp_path.iterdir())


@posix
def test_links_and_permissions_survive(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch()
    real.chmod(0o640)
    link.symlink_to(real)
    write.write(SMALL, link)
    assert link.is_symlink() and real.read_text() == "y\n1.5\n"
    assert real.stat().st_mode & 0o777 == 0o640


@posix
def test_a_named_pipe_is_written_to_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write.write(SMALL, tmp_path / "pipe")
    assert os.read(reader, 100) == b"y\n1.5\n"
    os.close(reader)


FULL_DISK_THEN_KILL = """
import os, resource, signal, sys
import polars as pl
from hedgecast.errors import HedgecastError
from hedgecast.tables.files import write

frame = pl.select(y=pl.int_range(2000).sqrt())
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for path in sys.argv[1:]:
    try:
        write.write(frame, path)
    except HedgecastError as error:
        print(error, flush=True)
with write.staged() as stage:
    stage.table(frame.head(1), sys.argv[1])
    os.kill(os.getpid(), signal.SIGKILL)
"""


@posix
def test_old_files_survive_a_full_disk_and_a_kill(tmp_path):
    paths = [
        tmp_path / f"out.{suffix}" for suffix in ("csv", "csv.gz", "jsonl.gz", "parquet", "arrow", "xlsx")
    ]
    for path in paths:
        path.write_text("old")
    child = subprocess.run([sys.executable, "-B", "-c", FULL_DISK_THEN_KILL, *paths], capture_output=True)
    assert child.returncode == -signal.SIGKILL, child.stderr
    assert child.stdout.count(b"Cannot write") == len(paths)
    assert [path.read_bytes() for path in paths] == [b"old"] * len(paths)


def test_a_failed_folder_is_removed_though_a_worker_still_writes_to_it(tmp_path, monkeypatch):
    remove, attempts = os.rmdir, []

    def write_then_remove(*arguments, **keywords):
        attempts.append(new / "late.parquet")
        with suppress(OSError):
            attempts[-1].touch()
        remove(*arguments, **keywords)

    monkeypatch.setattr(os, "rmdir", write_then_remove)
    with pytest.raises(InputError), folders.whole(tmp_path / "out") as new:
        raise InputError("Another worker met a bad value.")
    assert attempts and not list(tmp_path.iterdir())
