"""Makes a new database from all that can be read of a damaged one, which is kept as it is."""

import sqlite3
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from birdwatchd.store import migration, rows, schema
from birdwatchd.store.events import Event
from birdwatchd.store.files import (
    connect,
    connect_read_only,
    create_tables,
    execute_all,
    is_damage,
    transaction,
)
from birdwatchd.store.keeping.pages import Values, loose_rows
from birdwatchd.store.records import DamagedRowError, Entry, unpack

_BATCH = 500
_FINE_MISSES = 500  # numbers tried one by one in an unreadable stretch, before the strides grow
_LAST_SEQ = 1 << 40
_SIDE_FILES = ("-wal", "-shm")
# How a row tells its table: by the number of its columns, or else by the types of the last two of three.
_BY_WIDTH = {
    4: "outbox",
    5: "verdicts",
    8: "recordings",
    9: "minutes",
    13: migration.OLD_TABLE,
    22: "detections",
}
_BY_TYPES: dict[tuple[type, type], str] = {
    (bytes, bytes): "details",
    (bytes, type(None)): "details",
    (str, str): "names",
    (str, bytes): "state",
}
_ORIGINS = (
    "details",
    "outbox",
    migration.OLD_TABLE,
)  # of rows in `damaged`, which look like those of `state`


def _readable(db: sqlite3.Connection, table: str, columns: str) -> Iterator[tuple[Any, ...] | None]:
    """Steps over the pages that cannot be read, and gives None there. The first column is the row's number."""
    select = f"SELECT {columns} FROM {table} WHERE seq"
    after = missed = 0
    while after < _LAST_SEQ:
        with suppress(sqlite3.DatabaseError):
            batch = db.execute(f"{select} > ? ORDER BY seq LIMIT {_BATCH}", (after,)).fetchall()
            if not batch:
                return
            if all(a < b for a, b in pairwise([after, *(row[0] for row in batch)])):
                yield from batch[:-1] or batch  # the last is not yet known to be in its place
                after, missed = (batch[:-1] or batch)[-1][0], 0
                continue
        yield None
        for _ in range(_BATCH):
            row = None
            with suppress(sqlite3.DatabaseError):
                if not (following := db.execute(f"{select} > ? ORDER BY seq LIMIT 1", (after,)).fetchone()):
                    return
                # A number that was changed is not found where it belongs.
                row = db.execute(f"{select} = ?1 AND seq > ?2", (following[0], after)).fetchone()
            if row:
                yield row
                after, missed = row[0], 0
            else:
                stride = 1 + missed // _FINE_MISSES
                after, missed = after + stride, missed + stride


def copy_table(old: sqlite3.Connection, new: sqlite3.Connection, table: str, old_name: str = "") -> bool:
    """Says whether all of it could be read. A row that repeats an id, or lacks a value, is left out."""
    names = [column[1] for column in new.execute(f"PRAGMA table_info({table})")]
    try:
        old.execute(f"SELECT {', '.join(names)} FROM {old_name or table} LIMIT 0")
    except sqlite3.DatabaseError:
        return False
    is_whole = True
    for row in _readable(old, old_name or table, ", ".join(names)):
        if row:
            _insert(new, table, row)
        else:
            is_whole = False
    return is_whole


def _insert(db: sqlite3.Connection, table: str, row: Sequence[Any]) -> None:
    db.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def _table_of(values: Values) -> str | None:
    if values[0] is not None:  # a row's number is not among its values, so this is one of SQLite's own
        return None
    if len(values) != 3:
        return _BY_WIDTH.get(len(values))
    return "damaged" if values[1] in _ORIGINS else _BY_TYPES.get((type(values[1]), type(values[2])))


def _copy_loose(path: Path, new: sqlite3.Connection, tables: set[str]) -> None:
    """Adds the rows of these tables that SQLite could not reach."""

    def is_wanted(table: str, seq: int) -> bool:
        return table in tables and not new.execute(f"SELECT 1 FROM {table} WHERE seq = ?", (seq,)).fetchone()

    for table, values in loose_rows(path, _table_of, is_wanted):
        if table != migration.OLD_TABLE:
            _insert(new, table, values)
        else:
            _insert(new, table, [values[0], *values[-5:]])
    # Pages that a migration has freed may hold its rows still.
    new.execute(f"DELETE FROM {migration.OLD_TABLE} WHERE seq IN (SELECT seq FROM detections)")


def _mend(db: sqlite3.Connection) -> None:
    """A detection is in up to three tables, so what one has lost, another may have."""
    orphans = "SELECT seq FROM details WHERE seq NOT IN (SELECT seq FROM detections)"
    for (seq,) in db.execute(orphans).fetchall():
        packed, embedding = db.execute(
            "DELETE FROM details WHERE seq = ? RETURNING payload, embedding", (seq,)
        ).fetchone()
        try:
            rows.put_entry(db, Entry(unpack(packed), embedding or b""), seq)
        except (DamagedRowError, msgspec.DecodeError):
            rows.set_aside(db, "details", packed)
    db.execute("UPDATE outbox SET output = ? WHERE alert_id IS NOT NULL", (schema.BROKER,))
    queued = "SELECT alert_id FROM outbox WHERE alert_id IS NOT NULL"
    db.execute(f"UPDATE detections SET delivery = 'unsent' WHERE id IN ({queued})")
    unqueued = (
        f"SELECT seq, id FROM detections WHERE delivery = 'unsent' AND id NOT IN ({queued}) ORDER BY seq"
    )
    for seq, detection_id in db.execute(unqueued).fetchall():
        (packed,) = db.execute("SELECT payload FROM details WHERE seq = ?", (seq,)).fetchone() or (b"",)
        try:
            rows.put_event(db, schema.BROKER, Event("alert", detection_id, unpack(packed)))
        except DamagedRowError:
            db.execute("UPDATE detections SET delivery = 'dropped' WHERE seq = ?", (seq,))
    rows.put_names(
        db,
        db.execute(
            "SELECT DISTINCT scientific_name, common_name FROM detections"
            " WHERE scientific_name NOT IN (SELECT scientific_name FROM names)"
        ).fetchall(),
    )


def copy_readable(path: Path, new: sqlite3.Connection, last_in_outbox: int = 0) -> int:
    """Fills an empty database, and returns the number of detections in it. Those of format 1 wait to be moved."""
    with transaction(new):
        create_tables(new)
        execute_all(new, schema.UNIQUE_INDEXES)
        columns = migration.OLD_COLUMNS.replace("seq", "seq INTEGER PRIMARY KEY")
        new.execute(f"CREATE TABLE {migration.OLD_TABLE} ({columns})")
        unread = {*schema.TABLES, migration.OLD_TABLE}
        try:
            old = connect_read_only(path)
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise  # the disk is at fault, and not the file
        else:
            with closing(old):
                unread = {table for table in unread if not copy_table(old, new, table)}
                if copy_table(old, new, migration.OLD_TABLE, old_name="detections"):
                    unread = set()
        if unread:
            _copy_loose(path, new, unread)
        migration.reserve_places(new)
        rows.reserve_places(new, "outbox", last_in_outbox)
        _mend(new)
        execute_all(new, schema.DERIVED)
    tables = "detections", migration.OLD_TABLE
    return sum(new.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def rebuild(path: Path, last_in_outbox: int) -> tuple[Path, int]:
    """Returns the folder that now holds the damaged file, and the number of detections carried over."""
    unfinished = _beside(path, ".unfinished")
    unfinished.unlink(missing_ok=True)
    try:
        with closing(connect(unfinished.absolute())) as new:
            new.execute("PRAGMA journal_mode = MEMORY")
            count = copy_readable(path, new, last_in_outbox)
        unfinished.rename(_beside(path, ".repaired"))
    finally:
        unfinished.unlink(missing_ok=True)
    return finish_rebuild(path) or path.parent, count


def finish_rebuild(path: Path) -> Path | None:
    """Puts a repaired database in its place, if there is one: a power cut may have come between the moves."""
    repaired = _beside(path, ".repaired")
    if not repaired.exists():
        return None
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("damaged-%Y%m%d-"), dir=path.parent))
    for old in (*(_beside(path, suffix) for suffix in _SIDE_FILES), path):
        with suppress(FileNotFoundError):
            old.rename(folder / old.name)
    repaired.rename(path)
    return folder
