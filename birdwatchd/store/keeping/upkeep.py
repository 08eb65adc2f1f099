"""A station's chores in its database. Each does a bounded piece of work, and writes only if it must."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from birdwatchd.detection.records import format_time
from birdwatchd.store import rows
from birdwatchd.store.events import Event
from birdwatchd.store.files import transaction
from birdwatchd.store.records import DamagedRowError, Delivery, pack, summarise, to_ms, unpack

OUTBOX_LIMIT = 1_000_000  # for each output: a month of one alert and its bout every 5.4 s, day and night
SHORT_OF_BYTES = 30_000_000  # less than clips leave free, so that clips never cost any history
SPARE_PAGES = 256  # that a database on a full disk keeps free, for its new rows
ALWAYS_KEPT = 10_000  # detections. They take so little room that deleting them would not help.
BATCH = 1000
PAGE_BYTES = 100_000  # of packed events, which take five times as much in memory
CLOCK_STEP_S = 0.1
_REDATED_MS = 1000  # by which a row and its object may differ after the clock has stepped
_PRUNED_KEY = "last deleted"


def redated(json: bytes, start_s: float, synced: bool) -> bytes:
    """The published object with another start, in Unix time. It is the same object if little would change."""
    old = summarise(json)
    if old.start is None or old.end is None:
        return json
    step = datetime.fromtimestamp(start_s, UTC) - old.start
    if not synced and abs(step.total_seconds()) < CLOCK_STEP_S:
        return json
    times = {
        "start": format_time(old.start + step),
        "end": format_time(old.end + step),
        "clock_synced": synced,
    }
    return msgspec.json.encode(msgspec.json.decode(json, type=dict[str, msgspec.Raw]) | times)


def redate(db: sqlite3.Connection, boot_id: str, boot_time: float, synced: bool) -> int:
    """Dates anew a batch of what was stored in this boot before the clock was set. Returns how many rows."""
    start = "CAST(1000 * (:boot_time + uptime_s) AS INTEGER)"
    wrong = f"boot_id = :boot_id AND (:synced OR abs(start - {start}) > {2000 * CLOCK_STEP_S})"
    dating = f"start = {start}, boot_id = iif(:synced, NULL, boot_id)"
    values = {"boot_id": boot_id, "boot_time": boot_time, "synced": synced}
    query = f"SELECT seq, uptime_s, payload FROM detections LEFT JOIN details USING (seq) WHERE {wrong}"
    found = db.execute(f"{query} LIMIT {BATCH}", values).fetchall()
    if not found and not db.execute(f"SELECT 1 FROM minutes WHERE {wrong}", values).fetchone():
        return 0
    with transaction(db):
        for seq, uptime_s, packed in found:
            db.execute(
                f"UPDATE detections SET {dating}, clock_synced = :synced WHERE seq = :seq",
                values | {"seq": seq},
            )
            try:
                json = redated(unpack(packed), boot_time + uptime_s, synced)
            except DamagedRowError:
                continue
            db.execute("UPDATE details SET payload = ? WHERE seq = ?", (pack(json), seq))
        return len(found) + db.execute(f"UPDATE minutes SET {dating} WHERE {wrong}", values).rowcount


def unfinished_bouts(db: sqlite3.Connection) -> Iterator[Event]:
    """Closes the bouts that were open at a crash, with what had been stored of them."""
    query = """
        SELECT seq, unfinished, payload, uptime_s FROM detections LEFT JOIN details USING (seq)
        WHERE unfinished IS NOT NULL ORDER BY seq
    """
    for seq, packed_event, packed, uptime_s in db.execute(query).fetchall():
        closed = "unfinished = NULL, songs = max(1, songs), sung_s = iif(songs, sung_s, duration_s)"
        db.execute(f"UPDATE detections SET {closed} WHERE seq = ?", (seq,))
        try:
            alert, json = rows.unpack_event(packed_event), unpack(packed)
        except DamagedRowError:
            continue
        payload, summary = msgspec.json.decode(json), summarise(json)
        band = {key: payload[key] for key in ("low_hz", "high_hz")}
        song = {"offset_s": 0.0, "duration_s": summary.duration_s, **band, "notes": len(payload["elements"])}
        json = msgspec.json.encode(payload | {"songs": payload.get("songs") or [song], "interrupted": True})
        db.execute("UPDATE details SET payload = ? WHERE seq = ?", (pack(json), seq))
        dating = {"uptime_s": uptime_s or alert.uptime_s, "clock_synced": bool(summary.clock_synced)}
        yield msgspec.structs.replace(alert, kind="bout", json=json, **dating)


def verify(db: sqlite3.Connection, after: int) -> int | None:
    """Sets aside the damaged notes in a batch of rows. Returns where to go on, or None at the end.

    The columns of `detections` have no checksum, so one that differs from the published object is mended.
    """
    found = db.execute(
        """SELECT seq, payload, start, id, scientific_name, common_name, confidence
           FROM details LEFT JOIN detections USING (seq) WHERE seq > ? ORDER BY seq LIMIT ?""",
        (after, BATCH),
    ).fetchall()
    for seq, packed, start, *stored in found:
        try:
            one = summarise(unpack(packed))
        except (DamagedRowError, msgspec.DecodeError):
            with transaction(db):
                rows.set_aside(db, "details", packed)
                db.execute("DELETE FROM details WHERE seq = ?", (seq,))
            continue
        right, right_start = [one.id, one.scientific_name, one.common_name, one.confidence], to_ms(one.start)
        if stored != right or not (isinstance(start, int) and abs(start - right_start) <= _REDATED_MS):
            db.execute(
                """UPDATE OR IGNORE detections SET id = ?1, scientific_name = ?2, common_name = ?3,
                   confidence = ?4, start = ?5, species = iif(verdict IS NULL, ?2, species) WHERE seq = ?6""",
                (*right, right_start, seq),
            )
    return found[-1][0] if len(found) == BATCH else None


def last_heard(db: sqlite3.Connection) -> dict[str, int]:
    """The last start of each species that was ever heard, even if its rows have been deleted since."""
    query = """
        SELECT scientific_name, (SELECT max(start) FROM detections WHERE species = names.scientific_name) AS last
        FROM names WHERE last IS NOT NULL
    """
    return _pruned(db) | dict(db.execute(query).fetchall())


def _pruned(db: sqlite3.Connection) -> dict[str, int]:
    try:
        return msgspec.json.decode(rows.get_state(db, _PRUNED_KEY) or b"{}", type=dict[str, int])
    except msgspec.DecodeError:
        return {}


def is_short_of_room(db: sqlite3.Connection, folder: Path) -> bool:
    """Deleting rows frees pages for new ones, and never shrinks the file. So whatever else fills the disk,
    history gives way only as fast as new birds come.
    """
    if shutil.disk_usage(folder).free >= SHORT_OF_BYTES:
        return False
    return db.execute("PRAGMA freelist_count").fetchone()[0] < SPARE_PAGES


def prune(db: sqlite3.Connection, keep: int, most: int = BATCH) -> int:
    """Deletes some of the oldest beyond the newest `keep`, but none that is unsent, open or judged.

    Rows are counted and not dated, so that a wrong clock deletes nothing.
    """
    found = db.execute(
        """SELECT seq, species, start FROM detections WHERE seq <= (SELECT max(seq) FROM detections) - ?
           AND delivery != 'unsent' AND verdict IS NULL AND unfinished IS NULL AND recording IS NULL
           ORDER BY seq LIMIT ?""",
        (keep, most),
    ).fetchall()
    if not found:
        return 0
    with transaction(db):
        deleted = db.executemany(
            "DELETE FROM detections WHERE seq = ? AND verdict IS NULL", [one[:1] for one in found]
        )
        last = _pruned(db) | {species: start for _, species, start in found}
        rows.put_state(db, _PRUNED_KEY, msgspec.json.encode(last))
        # Or the time whose birds are gone would pass for silence.
        db.execute(
            "DELETE FROM minutes WHERE recording IS NULL"
            " AND start < min(?, (SELECT start FROM detections ORDER BY seq DESC LIMIT 1))",
            (found[-1][2],),
        )
    return deleted.rowcount


def count_outbox(db: sqlite3.Connection, output: str) -> tuple[int, int]:
    """Its events, and how many of them a detection's `delivery` follows."""
    count = "SELECT count(*) FROM outbox WHERE output = ?1"
    return db.execute(f"SELECT ({count}), ({count} AND alert_id IS NOT NULL)", (output,)).fetchone()


def read_outbox(
    db: sqlite3.Connection, output: str, after: int, before: int | None
) -> tuple[list[tuple[int, bytes]], bool]:
    """A page of numbered events, and whether that was all."""
    query = """
        SELECT seq, coalesce(CAST(event AS BLOB), x'') FROM outbox
        WHERE output = ? AND seq > ? AND seq < ? ORDER BY seq
    """
    found, size = [], 0
    with closing(db.execute(query, (output, after, before or 1 << 62))) as cursor:
        for seq, packed in cursor:
            found.append((seq, packed))
            size += len(packed)
            if size > PAGE_BYTES:
                return found, False
    return found, True


def remove_from_outbox(db: sqlite3.Connection, seqs: list[int], delivery: Delivery) -> tuple[int, int]:
    """Returns what `count_outbox` would have given for these rows."""
    if not seqs:
        return 0, 0
    query = "DELETE FROM outbox WHERE seq IN (SELECT value FROM json_each(?)) RETURNING alert_id"
    with transaction(db):
        removed = db.execute(query, [msgspec.json.encode(seqs).decode()]).fetchall()
        alerts = [alert_id for (alert_id,) in removed if alert_id]
        db.execute(
            "UPDATE detections SET delivery = ? WHERE id IN (SELECT value FROM json_each(?))",
            (delivery, msgspec.json.encode(alerts).decode()),
        )
    return len(removed), len(alerts)


def trim_outbox(db: sqlite3.Connection, output: str, excess: int) -> tuple[int, int]:
    query = "SELECT seq FROM outbox WHERE output = ? ORDER BY seq LIMIT ?"
    return remove_from_outbox(db, [seq for (seq,) in db.execute(query, (output, excess))], "dropped")
