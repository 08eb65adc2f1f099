"""The SQLite database of detections. Its rows whose delivery is `unsent` are the outbox."""

import sqlite3
import uuid
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec

from birdwatchd.errors import UsageError

DATABASE_NAME = "detections.db"
FORMAT_VERSION = 1
OUTBOX_LIMIT = 500_000  # a month of one alert every 5.4 s, day and night
BUSY_TIMEOUT_S = 0.25  # only a stranger's write can block ours, and it must not hold up an alert

# held: a cooldown, a window or a count of bouts kept it back. local: there was no broker to send it to.
Delivery = Literal["unsent", "sent", "held", "local", "dropped"]

_SCHEMA = f"""
BEGIN;
CREATE TABLE detections (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    start TEXT NOT NULL,            -- UTC, as in the payload
    scientific_name TEXT NOT NULL,
    common_name TEXT NOT NULL,
    source TEXT NOT NULL,
    confidence REAL NOT NULL,
    clock_synced INTEGER NOT NULL,
    delivery TEXT NOT NULL,
    boot_id TEXT NOT NULL,
    uptime_s REAL NOT NULL,         -- of the start, in that boot: true whatever the clock said
    checksum INTEGER NOT NULL,      -- CRC-32 of the payload: SQLite would not notice a flipped bit
    payload TEXT NOT NULL           -- the published JSON
);
CREATE INDEX by_start ON detections (start, scientific_name);
CREATE INDEX by_delivery ON detections (delivery);
CREATE INDEX unsynced ON detections (boot_id) WHERE NOT clock_synced AND delivery != 'sent';
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_SAVE = """
INSERT INTO detections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
SET start = excluded.start, clock_synced = excluded.clock_synced,
    checksum = excluded.checksum, payload = excluded.payload
"""
_PAYLOAD_COLUMNS = ("id", "start", "scientific_name", "common_name", "source", "confidence", "clock_synced")


class Record(msgspec.Struct):
    payload: dict[str, Any]
    delivery: Delivery
    boot_id: str
    uptime_s: float
    seq: int | None = None  # set on records that were read from the database

    @property
    def id(self) -> str:
        return self.payload["id"]


class DamagedRowError(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def _row(record: Record) -> tuple[Any, ...]:
    text = msgspec.json.encode(record.payload)
    columns = [record.payload[column] for column in _PAYLOAD_COLUMNS]
    return (*columns, record.delivery, record.boot_id, record.uptime_s, zlib.crc32(text), text.decode())


def _record(text: bytes, checksum: int, *rest: Any) -> Record:
    if not text or zlib.crc32(text) != checksum:
        raise DamagedRowError("a detection fails its checksum")
    return Record(msgspec.json.decode(text), *rest)


def clips_dir(state_dir: Path) -> Path:
    return state_dir / "clips"


def clip_path(state_dir: Path, detection_id: str) -> Path:
    """Where a detection's clip is, if it has one. Raises ValueError for anything but an id."""
    return clips_dir(state_dir) / f"{uuid.UUID(detection_id)}.wav"


def _version(connection: sqlite3.Connection, path: Path) -> int:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise UsageError(f"{path} was written by a newer birdwatchd (format {version}); upgrade to open it")
    return version


def open_for_reading(state_dir: Path) -> sqlite3.Connection:
    """A read-only connection, which never blocks the daemon. Raises UsageError. The caller closes it."""
    path = state_dir.absolute() / DATABASE_NAME
    try:
        path.stat()
        connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
        _version(connection, path)
    except FileNotFoundError:
        raise UsageError(f"{path} does not exist: no station has run with this state_dir") from None
    except (OSError, sqlite3.Error) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    connection.row_factory = sqlite3.Row
    return connection


class Store:
    """The daemon's connection. Raises sqlite3.Error; one thread at a time."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, check_same_thread=False)
        self._db.text_factory = lambda text: text.decode(errors="replace")
        try:
            version = _version(self._db, path)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")  # solar stations lose power
            self._db.execute("PRAGMA cache_size = -256")  # KB
            if version == 0:
                self._db.executescript(_SCHEMA)
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def save(self, records: Iterable[Record], sent_ids: Iterable[str] = ()) -> None:
        """Adds or rewrites the records, and marks the ids as sent, in one transaction."""
        with self._db:
            self._db.executemany(_SAVE, map(_row, records))
            self._db.executemany("UPDATE detections SET delivery = 'sent' WHERE id = ?", zip(sent_ids))

    def _records(self, condition: str, *values: object) -> list[Record]:
        columns = "CAST(payload AS BLOB), checksum, delivery, boot_id, uptime_s, seq"
        rows = self._db.execute(f"SELECT {columns} FROM detections {condition}", values).fetchall()
        return [_record(*row) for row in rows]

    def unsent(self, after_seq: int, limit: int) -> list[Record]:
        return self._records("WHERE delivery = 'unsent' AND seq > ? ORDER BY seq LIMIT ?", after_seq, limit)

    def salvage(self, after_seq: int, limit: int) -> list[Record]:
        """As `unsent`, but steps over what cannot be read. It makes `limit` attempts."""
        found: list[Record] = []
        for _ in range(limit):
            try:
                (record,) = self.unsent(after_seq, 1)
            except sqlite3.Error:
                after_seq += 1
            except ValueError:
                break
            else:
                found.append(record)
                after_seq = record.seq or after_seq
        return found

    def count_unsent(self, after_seq: int = 0) -> int:
        query = "SELECT count(*) FROM detections WHERE delivery = 'unsent' AND seq > ?"
        return self._db.execute(query, (after_seq,)).fetchone()[0]

    def unsynced(self, boot_id: str, after_seq: int, limit: int) -> list[Record]:
        """Records of this boot whose times may be wrong, and which nobody has received."""
        return self._records(
            "WHERE NOT clock_synced AND delivery != 'sent' AND boot_id = ? AND seq > ? ORDER BY seq LIMIT ?",
            *(boot_id, after_seq, limit),
        )

    def prune(self, keep: int, outbox_limit: int = OUTBOX_LIMIT) -> int:
        """Keeps the newest rows and the outbox, and returns how many unsent rows were over its limit.

        Rows are counted and not dated, so that a wrong clock deletes nothing.
        """
        with self._db:
            dropped = self._db.execute(
                "UPDATE detections SET delivery = 'dropped' WHERE seq IN"
                " (SELECT seq FROM detections WHERE delivery = 'unsent' ORDER BY seq LIMIT ?)",
                (max(0, self.count_unsent() - outbox_limit),),
            ).rowcount
            self._db.execute(
                "DELETE FROM detections WHERE delivery IN ('sent', 'held', 'local', 'dropped')"
                " AND seq <= (SELECT max(seq) FROM detections) - ?",
                (keep,),
            )
        return dropped
