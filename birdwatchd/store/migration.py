"""From format 1, which had one table, to format 2.

The old table is renamed, and its rows move a batch at a time. So a migration needs little room, may be
interrupted anywhere, and lets a station store new birds meanwhile.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

import msgspec

from birdwatchd.store import rows, schema
from birdwatchd.store.events import Event
from birdwatchd.store.files import create_tables, execute_all, has_table, transaction
from birdwatchd.store.records import Delivery, Entry, Summary, summarise

OLD_TABLE = "format_1"
OLD_COLUMNS = "seq, delivery, boot_id, uptime_s, checksum, payload"  # the rest repeated the payload
BATCH = 1000
_DELIVERIES: dict[object, Delivery] = {one: one for one in get_args(Delivery)}


def begin(db: sqlite3.Connection) -> None:
    """Within a transaction, makes a database of format 2 from an empty one or one of format 1."""
    is_old = has_table(db, "detections")
    if is_old:
        db.execute(f"SELECT {OLD_COLUMNS} FROM detections LIMIT 0")  # anything else is left as it is
        execute_all(db, (f"DROP INDEX IF EXISTS {name}" for name in ("by_start", "by_delivery", "unsynced")))
        db.execute(f"ALTER TABLE detections RENAME TO {OLD_TABLE}")
    create_tables(db)
    execute_all(db, schema.UNIQUE_INDEXES + schema.DERIVED)
    if is_old:
        reserve_places(db)


def reserve_places(db: sqlite3.Connection) -> None:
    """Old rows keep their numbers, so new ones must come after them."""
    (last,) = db.execute(f"SELECT coalesce(max(seq), 0) FROM {OLD_TABLE}").fetchone()
    for table in ("detections", "outbox"):
        rows.reserve_places(db, table, last)


def old_rows(
    db: sqlite3.Connection, table: str, limit: int = -1
) -> Iterator[tuple[int, Entry, Summary | None]]:
    """The summary is None if the row is damaged."""
    query = f"""
        SELECT seq, delivery, CAST(boot_id AS TEXT), CAST(uptime_s AS REAL), checksum, CAST(payload AS BLOB)
        FROM {table} ORDER BY seq LIMIT ?
    """
    for seq, delivery, boot_id, uptime_s, checksum, payload in db.execute(query, (limit,)):
        summary = None
        if payload and zlib.crc32(payload) == checksum:
            with suppress(msgspec.DecodeError):
                summary = summarise(payload)
        # An alert sent twice is better than one that is lost.
        delivery = _DELIVERIES.get(delivery, "unsent")
        yield seq, Entry(payload, delivery=delivery, boot_id=boot_id or "", uptime_s=uptime_s or 0), summary


def is_under_way(db: sqlite3.Connection) -> bool:
    return has_table(db, OLD_TABLE)


def first_unmoved(db: sqlite3.Connection) -> int | None:
    return db.execute(f"SELECT min(seq) FROM {OLD_TABLE}").fetchone()[0] if is_under_way(db) else None


def step(db: sqlite3.Connection) -> bool:
    """Moves a batch, and says whether there may be more."""
    with transaction(db):
        if not is_under_way(db):
            return False
        batch = list(old_rows(db, OLD_TABLE, BATCH))
        for seq, entry, one in batch:
            if one is None:
                rows.set_aside(db, OLD_TABLE, entry.json)
                continue
            rows.put_entry(db, entry, seq)
            if entry.delivery == "unsent":
                times = entry.boot_id, entry.uptime_s, entry.uptime_s + one.duration_s
                event = Event("alert", one.id, entry.json, *times, clock_synced=bool(one.clock_synced))
                rows.put_event(db, schema.BROKER, event, seq)
        if len(batch) < BATCH:
            db.execute(f"DROP TABLE {OLD_TABLE}")
            return False
        db.execute(f"DELETE FROM {OLD_TABLE} WHERE seq <= ?", (batch[-1][0],))
    return True


def index_for_reading(old: sqlite3.Connection, index: sqlite3.Connection) -> int:
    """Fills an empty database with all of format 2 but `details`, from one that is not wholly migrated.

    Returns the number of damaged rows. `old` is only read.
    """
    halfway, names, damaged = is_under_way(old), dict[tuple[str, str], None](), 0

    def converted() -> Iterator[tuple]:
        nonlocal damaged
        for seq, entry, one in old_rows(old, OLD_TABLE if halfway else "detections"):
            if one:
                names[one.scientific_name, one.common_name] = None
                yield rows.columns(entry, one, seq)
            damaged += one is None

    with transaction(index):
        create_tables(index)
        for table in ("detections", "names", "verdicts", "minutes", "state") if halfway else ():
            copied = old.execute(f"SELECT * FROM {table}")
            index.executemany(
                f"INSERT INTO {table} VALUES ({', '.join('?' * len(copied.description))})", copied
            )
        index.executemany(rows.INSERT, converted())
        execute_all(index, schema.UNIQUE_INDEXES + schema.DERIVED)
        rows.put_names(index, names)
    return damaged


def old_payload(old: sqlite3.Connection, seq: int, halfway: bool) -> bytes | None:
    """Of a row that has not been moved."""
    table = OLD_TABLE if halfway else "detections"
    row = old.execute(f"SELECT CAST(payload AS BLOB) FROM {table} WHERE seq = ?", (seq,)).fetchone()
    return row and row[0]
