"""The file itself: its tables, opening it, and one transaction on it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import polars as pl

from hedgecast.errors import StateError
from hedgecast.tables.files import write

FORMAT = 2
APPLICATION = int.from_bytes(b"hdgc")
PATIENCE = 60.0  # seconds to wait for another run

# docs/daily.md says what the columns mean.
STATEMENTS = (
    "CREATE TABLE journal (id INTEGER PRIMARY KEY, run INTEGER, kind TEXT, form TEXT, "
    "low INTEGER, high INTEGER, first REAL, last REAL, digest INTEGER, value BLOB)",
    "CREATE INDEX blocks ON journal (kind, last, first, low, high) WHERE last IS NOT NULL",
)
# What was worked out from the journal. It is no part of the format: whatever is missing is worked out again.
CACHES = {
    "checkpoint": "stage INTEGER PRIMARY KEY, digest BLOB, value BLOB",
    "stages": "stage INTEGER PRIMARY KEY, size INTEGER, digest BLOB, value BLOB",
    "notes": "round INTEGER PRIMARY KEY, digest INTEGER, value BLOB",
    "extents": "runs INTEGER PRIMARY KEY, digest BLOB, value BLOB",
}


class OvertakenError(StateError):
    """Another run created the file first."""


@contextmanager
def reading(path: str) -> Iterator[sqlite3.Connection]:
    """One consistent view of the file. That of an older format is a copy, which may be brought up to date."""
    require(path)
    with _explained(path), closing(_connect(Path(path))) as db:
        db.execute("BEGIN")
        _recognise(db, path)
        if format_of(db) == FORMAT:
            yield db
            return
        with closing(sqlite3.connect("", isolation_level=None)) as copy:
            db.backup(copy)
            db.rollback()
            copy.execute("BEGIN")
            yield copy


def require(path: str) -> None:
    if not os.access(path, os.F_OK):
        raise StateError(f"There is no state file {path}. Check the path; `combine --state` creates one.")


@contextmanager
def writing(path: str) -> Iterator[sqlite3.Connection]:
    """One transaction, committed if the block ends without an error or a rollback. Other writers wait.

    A new file is built under another name, so that a first run which fails leaves none.
    """
    target = Path(os.path.realpath(path))
    if target.is_dir() or not os.access(target, os.F_OK):
        write.check(path, table=False)
    with _explained(path):
        if target.exists():
            with closing(_connect(target)) as db:
                db.execute("BEGIN IMMEDIATE")
                _recognise(db, path)
                _renew_caches(db)
                yield db
                db.commit()
            return
        draft = target.with_name(write.draft_name(target))
        draft.touch(exist_ok=False)
        try:
            with closing(_connect(draft)) as db:
                # Nobody reads a draft, so its pages may go straight to the disk, which is far quicker.
                db.executescript("PRAGMA page_size = 16384; PRAGMA cache_size = -2048")
                db.executescript("PRAGMA journal_mode = MEMORY; BEGIN")
                create(db)
                yield db
                wanted = db.in_transaction
                db.commit()
            if wanted:
                _publish(draft, target, path)
        finally:
            draft.unlink(missing_ok=True)


def create(db: sqlite3.Connection) -> None:
    for statement in (
        f"PRAGMA application_id = {APPLICATION}",
        f"PRAGMA user_version = {FORMAT}",
        *STATEMENTS,
    ):
        db.execute(statement)
    _renew_caches(db)


def _renew_caches(db: sqlite3.Connection) -> None:
    """Make anew any table of what was learned that is missing, or is not as this release defines it."""
    defined = _definitions(db)
    for name, columns in CACHES.items():
        if (statement := f"CREATE TABLE {name} ({columns})").encode() not in defined:
            db.execute(f"DROP TABLE IF EXISTS {name}")
            db.execute(statement)


def forget(db: sqlite3.Connection) -> None:
    """Drop all that was worked out from the journal."""
    for table in CACHES:
        db.execute(f"DELETE FROM {table}")


def _definitions(db: sqlite3.Connection) -> set[bytes]:
    return {sql for (sql,) in db.execute("SELECT CAST(sql AS BLOB) FROM sqlite_master")}


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _publish(draft: Path, target: Path, path: str) -> None:
    """Give a new file its name. First runs take turns under a lock, which the system frees if one is killed."""
    lock = target.with_name(f".{target.name[:200]}.lock.tmp")
    published = False
    try:
        with closing(sqlite3.connect(lock, timeout=PATIENCE, isolation_level=None)) as turn:
            turn.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
            if not target.exists():
                # The journal of a deleted file would be rolled back into this one.
                Path(f"{target}-journal").unlink(missing_ok=True)
                draft.rename(target)
                published = True
    except sqlite3.Error:
        if not target.exists():  # Else the run that came first has removed the lock.
            raise
    finally:
        with suppress(OSError):
            lock.unlink()
    if not published:
        raise OvertakenError(f"Another run has just created {path}. Run this one again.")
    write.sync_folder(target.parent)


def _connect(path: Path) -> sqlite3.Connection:
    # Readers ask for write access too: they may have to roll back what a killed run left.
    db = sqlite3.connect(path.absolute(), timeout=PATIENCE, isolation_level=None)
    try:
        db.executescript("PRAGMA synchronous = EXTRA; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -65536")
    except sqlite3.Error:
        db.close()
        raise
    except UnicodeDecodeError:  # SQLite's complaint quotes the damaged text.
        db.close()
        raise damaged(str(path), "its list of tables cannot be read") from None
    return db


def _recognise(db: sqlite3.Connection, path: str) -> None:
    application, version, pages, size = (
        db.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version", "page_count", "page_size")
    )
    length = Path(path).stat().st_size
    if not length:
        raise StateError(
            f"{path} is empty, so it is no state file. Restore it, or delete it to start afresh."
        )
    if application != APPLICATION:
        raise _foreign(path)
    if version > FORMAT:
        raise StateError(
            f"{path} has format {version}, from a newer release; this one reads up to format {FORMAT}. "
            "It was left as it is. Upgrade hedgecast."
        )
    if length < pages * size:
        raise damaged(path, "it is truncated")
    if version < 1 or (version == FORMAT and not _definitions(db) >= {sql.encode() for sql in STATEMENTS}):
        raise damaged(path, "its tables are not those of its format")
    if version == FORMAT and not db.execute("SELECT 1 FROM journal LIMIT 1").fetchone():
        raise damaged(path, "it has no runs")


def check_structure(db: sqlite3.Connection, path: str) -> None:
    """Have SQLite check its own pages and indexes."""
    if db.execute("SELECT count(*) FROM pragma_integrity_check(1) WHERE integrity_check != 'ok'").fetchone()[
        0
    ]:
        raise damaged(path, "SQLite finds faults in its structure")


def _foreign(path: str) -> StateError:
    return StateError(
        f"{path} is not a hedgecast state file. It was left as it is. Give --state another path."
    )


def damaged(path: str, how: str) -> StateError:
    return StateError(
        f"The state file {path} is damaged: {how}. It was left as it is. Restore it from a backup, "
        "or send the whole history to a new state file."
    )


@contextmanager
def decoding(path: str) -> Iterator[None]:
    """Refuse as damage a stored value that is not of its kind."""
    try:
        yield
    except (ValueError, TypeError, KeyError, IndexError, OverflowError, pl.exceptions.PolarsError):
        raise damaged(path, "a record cannot be read") from None
    except sqlite3.OperationalError as error:
        if getattr(error, "sqlite_errorcode", None):
            raise
        raise damaged(path, "a text is not UTF-8") from None  # The error is Python's own, and not SQLite's.


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        exact = getattr(error, "sqlite_errorcode", 0)
        code = exact & 0xFF
        # SQLite takes a damaged header for that of a later version, which it may only read, or not at all.
        if str(error) == "unsupported file format" or (
            exact == sqlite3.SQLITE_READONLY and os.access(path, os.W_OK)
        ):
            raise damaged(path, "its header cannot be read") from None
        if code == sqlite3.SQLITE_NOTADB:
            raise _foreign(path) from None
        if code == sqlite3.SQLITE_CORRUPT:
            raise damaged(path, str(error)) from None
        if code == sqlite3.SQLITE_BUSY:
            raise StateError(
                f"Another run has held {path} for {PATIENCE:g} seconds. Nothing was changed. "
                "Run this one again when it has finished."
            ) from None
        raise StateError(
            f"Cannot use the state file {path}: {getattr(error, 'strerror', None) or error}. Nothing was "
            "changed. Check the path, the disk and the permissions of the file and its folder, and run again."
        ) from None
