"""The files of a store, and connections to its database."""

import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from birdwatchd.errors import UsageError
from birdwatchd.store import schema

DATABASE_NAME = "detections.db"
JOURNAL_NAME = "birdwatchd-journal.sqlite"  # in its place, in a results folder of format 1
_LAST_FORMAT = 99  # a greater number is damage
_NOT_WRITABLE = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL)


def clips_dir(folder: Path) -> Path:
    return folder / "clips"


def clip_path(folder: Path, detection_id: str) -> Path:
    """Where a detection's clip is, if it has one. Raises ValueError for anything but an id."""
    return clips_dir(folder) / f"{uuid.UUID(detection_id)}.wav"


class DamagedError(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def error_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_damage(error: Exception) -> bool:
    is_bad_header = str(error) == "unsupported file format"  # it has no code of its own
    return is_bad_header or error_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def connect(name: str | Path, timeout_s: float = 5) -> sqlite3.Connection:
    """`name` may be a URI. The empty one is a temporary file, which goes when it is closed."""
    db = sqlite3.connect(name, timeout_s, isolation_level=None, check_same_thread=False, uri=True)
    db.text_factory = lambda text: text.decode(errors="replace")
    return db


def connect_read_only(path: Path) -> sqlite3.Connection:
    """It never blocks a writer, and reads what there is of a file that was cut short."""

    def attempt(options: str, locking: str) -> sqlite3.Connection:
        db = connect(f"{path.absolute().as_uri()}?mode=ro{options}")
        try:
            db.execute(f"PRAGMA locking_mode = {locking}")
            db.execute("PRAGMA writable_schema = ON")  # or SQLite refuses a file shorter than its header says
            db.execute("PRAGMA user_version")
        except BaseException:
            db.close()
            raise
        return db

    try:
        return attempt("", "NORMAL")
    except sqlite3.Error as error:
        if error_code(error) not in _NOT_WRITABLE:
            raise
    # Readers and writers share a file beside the database. Where it cannot be made, nobody is writing.
    has_log = path.with_name(f"{path.name}-wal").exists()
    return attempt("&vfs=unix-none" if has_log else "&immutable=1", "EXCLUSIVE")


def is_cut_short(db: sqlite3.Connection) -> bool:
    """Of a connection from `connect_read_only`."""
    try:
        db.execute("PRAGMA writable_schema = OFF")
        db.execute("PRAGMA user_version")
    except sqlite3.DatabaseError as error:
        return is_damage(error)
    return False


def format_of(db: sqlite3.Connection, path: Path) -> int:
    """0 for an empty database. Raises UsageError for a format that is yet to come."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if not 0 <= version <= _LAST_FORMAT or (not version and has_table(db, "details")):
        raise DamagedError(f"its header gives the format {version}")
    if version > schema.FORMAT_VERSION:
        raise UsageError(f"{path} was written by a newer birdwatchd (format {version}); upgrade to open it")
    return version


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """All or nothing. Inside another, it is part of that one."""
    if db.in_transaction:
        yield
        return
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def execute_all(db: sqlite3.Connection, statements: Iterable[str]) -> None:
    for statement in statements:
        db.execute(statement)


def create_tables(db: sqlite3.Connection) -> None:
    execute_all(db, (f"CREATE TABLE {name} {columns}" for name, columns in schema.TABLES.items()))
    db.execute(f"PRAGMA user_version = {schema.FORMAT_VERSION}")


def has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone())
