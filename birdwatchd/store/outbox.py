"""Keeps detections until the broker has them, on disk or, while the disk fails, in memory."""

import logging
import sqlite3
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import msgspec

from birdwatchd.audio.capture.clock import Clock
from birdwatchd.detection.records import format_time
from birdwatchd.store.database import DATABASE_NAME, Record, Store

log = logging.getLogger(__name__)

MEMORY_LIMIT = 2_000  # detections that wait for the disk: about 15 MB
CLOCK_STEP_S = 0.1
CORRECTION_BATCH = 200


def _is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # SQLITE_ERROR, for statements that are known to be right, means that the tables are not ours.
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class Outbox:
    """Safe to call from any thread. No fault of the disk raises; `problem` tells of it."""

    def __init__(self, state_dir: Path, clock: Clock) -> None:
        """Raises UsageError if the database is of a newer format."""
        self.problem: str | None = None
        self.dropped = 0  # alerts lost to a limit
        self._path = state_dir / DATABASE_NAME
        self._clock = clock
        self._lock = threading.RLock()
        self._store: Store | None = None
        self._unsaved: deque[Record] = deque()
        self._unsaved_acks: set[str] = set()
        self._sent_through = 0  # the last row acknowledged, while the disk could not be told
        self._depth_on_disk: int | None = None
        self._needs_pruning = True
        self._corrected_for: tuple[bool, float] | None = None
        self._correcting_after: int | None = None  # a row, while a correction is under way
        with self._lock, self._guard():
            self._open()

    def _open(self) -> Store:
        if self._store is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._store = Store(self._path)
        return self._store

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if _is_damage(error):
                with suppress(OSError):
                    self._set_aside(error)
                    return
            if self.problem is None:
                log.warning("cannot use %s: %s. Alerts go on, and wait in memory.", self._path, error)
            self.problem = str(error)
            # A connection that was opened on a read-only disk would stay read-only.
            self._close_store()

    def _close_store(self) -> None:
        if self._store:
            self._store.close()
        self._store = self._depth_on_disk = None

    def _set_aside(self, error: Exception) -> None:
        rescued = self._store.salvage(self._sent_through, MEMORY_LIMIT) if self._store else []
        self._close_store()
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("damaged-%Y%m%d-"), dir=self._path.parent))
        for name in (f"{DATABASE_NAME}-wal", f"{DATABASE_NAME}-shm", DATABASE_NAME):
            with suppress(FileNotFoundError):
                self._path.with_name(name).rename(folder / name)
        log.error("%s is damaged (%s). It is now in %s, and a new one starts.", self._path, error, folder)
        self._unsaved.extendleft(msgspec.structs.replace(one, seq=None) for one in reversed(rescued))
        self._sent_through = 0

    def _save(self) -> None:
        if not (self._unsaved or self._unsaved_acks):
            return
        with self._guard():
            self._open().save(self._unsaved, self._unsaved_acks)
            self._needs_pruning = self._needs_pruning or bool(self._unsaved)
            self._unsaved.clear()
            self._unsaved_acks.clear()
            self._sent_through, self._depth_on_disk = 0, None
            if self.problem:
                log.info("storing works again")
            self.problem = None

    def add(self, record: Record) -> None:
        with self._lock:
            self._unsaved.append(record)
            self._save()
            if self.problem is None:
                self._save()  # if the database was just set aside, into the new one
            while len(self._unsaved) > MEMORY_LIMIT:
                self._forget_one()

    def _forget_one(self) -> None:
        """History goes before alerts do."""
        index = next((i for i, record in enumerate(self._unsaved) if record.delivery != "unsent"), 0)
        self.dropped += self._unsaved[index].delivery == "unsent"
        self._unsaved_acks.discard(self._unsaved[index].id)
        del self._unsaved[index]

    def oldest(self, limit: int) -> list[Record]:
        """The first unsent records, which stay until they are acknowledged."""
        with self._lock:
            records = []
            with self._guard():
                records = self._open().unsent(self._sent_through, limit)
            records += [record for record in self._unsaved if record.delivery == "unsent"]
            del records[limit:]
            corrected = [one for one in records if self._correct(one) and one.seq]
            if corrected:
                with self._guard():
                    self._open().save(corrected)
            return records

    def acknowledge(self, records: Sequence[Record]) -> None:
        """Takes out records that `oldest` gave, in the order that it gave them."""
        with self._lock:
            for record in records:
                record.delivery = "sent"
                self._unsaved_acks.add(record.id)
                self._sent_through = record.seq or self._sent_through
            self._save()

    def depth(self) -> int:
        with self._lock:
            if self._depth_on_disk is None:
                with self._guard():
                    self._depth_on_disk = self._open().count_unsent(self._sent_through)
            return (self._depth_on_disk or 0) + sum(one.delivery == "unsent" for one in self._unsaved)

    def _correct(self, record: Record) -> bool:
        """Dates a record anew if the clock has been set since, and says whether that changed it."""
        old = record.payload
        if old["clock_synced"] or record.boot_id != self._clock.boot_id or record.delivery == "sent":
            return False
        synced = self._clock.synced()
        start, end = (datetime.fromisoformat(old[key]) for key in ("start", "end"))
        step = self._clock.at(record.uptime_s) - start
        if not synced and abs(step.total_seconds()) < CLOCK_STEP_S:
            return False
        times = {"start": format_time(start + step), "end": format_time(end + step)}
        record.payload = old | times | {"clock_synced": synced}
        return True

    def _correct_history(self) -> None:
        """A batch at a time, since a station may have been offline for months."""
        synced, boot_time = self._clock.synced(), self._clock.boot_time()
        before = self._corrected_for
        if before is None or before[0] != synced or abs(before[1] - boot_time) > CLOCK_STEP_S:
            self._corrected_for, self._correcting_after = (synced, boot_time), 0
        if self._correcting_after is None or self.problem:
            return
        with self._guard():
            records = self._open().unsynced(self._clock.boot_id, self._correcting_after, CORRECTION_BATCH)
            self._open().save([one for one in records if self._correct(one)])
            self._correcting_after = records[-1].seq if records else None

    def maintain(self, keep: int) -> None:
        """Catches up with the disk and the clock. With nothing to do, it writes nothing."""
        with self._lock:
            for record in self._unsaved:
                self._correct(record)
            self._save()
            self._correct_history()
            if (self._needs_pruning or self.problem) and not (self._unsaved or self._unsaved_acks):
                with self._guard():
                    self.dropped += self._open().prune(keep)
                    self._needs_pruning, self._depth_on_disk, self.problem = False, None, None

    def close(self) -> None:
        with self._lock:
            self._save()
            self._close_store()
