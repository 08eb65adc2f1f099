"""Writing detections and events into their tables, within the caller's transaction."""

import sqlite3
from collections.abc import Iterable
from typing import Any

import msgspec

from birdwatchd.store.events import Event
from birdwatchd.store.records import DamagedRowError, Entry, Summary, pack, summarise, to_ms, unpack
from birdwatchd.store.schema import BROKER

_FIXED = ("seq", "id", "scientific_name", "common_name", "species", "site", "source", "recording", "delivery")
_TIMES = ("start", "duration_s", "start_s", "clock_synced", "boot_id", "uptime_s")
_CHANGING = (*_TIMES, "confidence", "songs", "sung_s", "unfinished")
_COLUMNS = _FIXED + _CHANGING
INSERT = f"INSERT INTO detections ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_UPSERT = f"""
    {INSERT} ON CONFLICT (id) DO UPDATE SET recording = excluded.recording, site = excluded.site,
    delivery = iif(delivery = 'held', excluded.delivery, delivery),
    {", ".join(f"{column} = excluded.{column}" for column in _CHANGING)} RETURNING seq
"""
_decode_event = msgspec.msgpack.Decoder(Event).decode


def columns(
    entry: Entry, one: Summary, seq: int | None = None, site: str | None = None, recording: int | None = None
) -> tuple[Any, ...]:
    """The values for INSERT."""
    synced = one.clock_synced is not False
    return (
        *(seq, one.id, one.scientific_name, one.common_name, one.scientific_name),
        *(site or one.station or "", one.source or "", recording, entry.delivery),
        *(to_ms(one.start), one.duration_s, entry.start_s if one.start_s is None else one.start_s, synced),
        *((None, None) if synced else (entry.boot_id, entry.uptime_s)),
        *(
            one.confidence,
            len(one.songs),
            round(sum(song.duration_s for song in one.songs), 3),
            entry.unfinished,
        ),
    )


def put_names(db: sqlite3.Connection, names: Iterable[tuple[str, str]]) -> None:
    """Of a species' common names, the one with the highest `seq` is shown."""
    db.executemany(
        "REPLACE INTO names SELECT NULL, ?1, ?2 WHERE ?2 IS NOT"
        " (SELECT common_name FROM names WHERE scientific_name = ?1 ORDER BY seq DESC)",
        names,
    )


def put_entry(
    db: sqlite3.Connection,
    entry: Entry,
    seq: int | None = None,
    site: str | None = None,
    recording: int | None = None,
) -> Summary:
    one = summarise(entry.json)
    # Without its own number, a row that is replaced would use up a new one, and numbers would not count rows.
    (seq,) = db.execute("SELECT seq FROM detections WHERE id = ?", (one.id,)).fetchone() or (seq,)
    ((seq,),) = db.execute(_UPSERT, columns(entry, one, seq, site, recording)).fetchall()
    db.execute("REPLACE INTO details VALUES (?, ?, ?)", (seq, pack(entry.json), entry.embedding or None))
    put_names(db, [(one.scientific_name, one.common_name)])
    return one


def pack_event(event: Event) -> bytes:
    return pack(msgspec.msgpack.encode(event))


def unpack_event(packed: bytes) -> Event:
    try:
        return _decode_event(unpack(packed))
    except msgspec.DecodeError:
        raise DamagedRowError("it is no event") from None


def put_event(db: sqlite3.Connection, output: str, event: Event, seq: int | None = None) -> int:
    alert_id = event.id if (output, event.kind) == (BROKER, "alert") else None
    row = seq, output, alert_id, pack_event(event)
    return db.execute("INSERT INTO outbox VALUES (?, ?, ?, ?)", row).lastrowid or 0


def set_aside(db: sqlite3.Connection, origin: str, content: Any) -> None:
    """Keeps what is left of a damaged row, for whoever wants to look."""
    db.execute("INSERT INTO damaged VALUES (NULL, ?, ?)", (origin, content))


def get_state(db: sqlite3.Connection, key: str) -> bytes | None:
    row = db.execute("SELECT CAST(value AS BLOB) FROM state WHERE key = ?", (key,)).fetchone()
    return row and row[0]


def put_state(db: sqlite3.Connection, key: str, value: bytes) -> None:
    if get_state(db, key) != value:
        db.execute("REPLACE INTO state VALUES (NULL, ?, ?)", (key, value))


def reserve_places(db: sqlite3.Connection, table: str, last: int) -> None:
    """New rows will be numbered after `last`."""
    if not db.execute("UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?", (last, table)).rowcount:
        db.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, last))
