"""The file itself: its format, and one transaction on it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hedgecast.errors import StateError
from hedgecast.tables.files import write

FORMAT = 1
APPLICATION = int.from_bytes(b"hdgc")
PATIENCE = 60.0  # seconds to wait for another run

# Format 1. docs/daily.md says what the columns mean. Times have no declared type: they are whole or not.
SCHEMA = f"""
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE runs (id INTEGER PRIMARY KEY, release TEXT NOT NULL);
CREATE TABLE rosters (id INTEGER PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE series (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE streams (
    id INTEGER PRIMARY KEY, series INTEGER NOT NULL, "group" TEXT NOT NULL, pool TEXT NOT NULL, latest
);
CREATE TABLE rounds (
    id INTEGER PRIMARY KEY, series INTEGER NOT NULL, time NOT NULL, origin, stream INTEGER NOT NULL,
    run INTEGER NOT NULL, roster INTEGER NOT NULL, forecasts BLOB NOT NULL, issued BLOB
);
CREATE INDEX rounds_by_time ON rounds (series, time);
CREATE TABLE outcomes (
    series INTEGER, time, version INTEGER, y NOT NULL, known_at, due, known, run INTEGER NOT NULL,
    PRIMARY KEY (series, time, version)
) WITHOUT ROWID;
CREATE INDEX corrections ON outcomes (known) WHERE version > 1;
CREATE TABLE checkpoint (digest BLOB NOT NULL, value BLOB NOT NULL);
CREATE TABLE notes (round INTEGER PRIMARY KEY, digest INTEGER NOT NULL, value BLOB NOT NULL)
"""


class OvertakenError(StateError):
    """Another run created the file first."""


@contextmanager
def reading(path: str) -> Iterator[sqlite3.Connection]:
    """One consistent view of the file."""
    if not os.access(path, os.F_OK):
        raise StateError(f"There is no state file {path}. Check the path; `combine --state` creates one.")
    with _explained(path), closing(_connect(Path(path))) as db:
        db.execute("BEGIN")
        _recognise(db, path)
        yield db


@contextmanager
def writing(path: str) -> Iterator[sqlite3.Connection]:
    """One transaction, committed if the block ends without an error. Other writers wait.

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
                yield db
                db.commit()
            return
        # The journal of a deleted file would be rolled back into this one.
        Path(f"{target}-journal").unlink(missing_ok=True)
        draft = target.with_name(write.draft_name(target))
        draft.touch(exist_ok=False)
        try:
            with closing(_connect(draft)) as db:
                db.execute("PRAGMA journal_mode = MEMORY")
                db.executescript(f"BEGIN; {SCHEMA}")
                yield db
                db.commit()
            os.link(draft, target)  # Unlike a rename, this never replaces a file.
        except FileExistsError:
            raise OvertakenError(f"Another run has just created {path}. Run this one again.") from None
        finally:
            draft.unlink()
        write.sync_folder(target.parent)


def _connect(path: Path) -> sqlite3.Connection:
    # Readers ask for write access too: they may have to roll back what a killed run left.
    db = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode=rw", timeout=PATIENCE, isolation_level=None, uri=True
    )
    try:
        db.executescript("PRAGMA synchronous = EXTRA; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -65536")
    except sqlite3.Error:
        db.close()
        raise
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
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            raise _foreign(path) from None
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
            raise damaged(path, str(error)) from None
        if code == sqlite3.SQLITE_BUSY:
            raise StateError(
                f"Another run has held {path} for {PATIENCE:g} seconds. Nothing was changed. "
                "Run this one again when it has finished."
            ) from None
        raise StateError(
            f"Cannot use the state file {path}: {getattr(error, 'strerror', None) or error}. Nothing was "
            "changed. Check the disk and the permissions of the file and its folder, and run again."
        ) from None
