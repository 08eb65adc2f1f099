"""A station's connection to its database, which outlives damage, deletion and a disk that comes and goes."""

import logging
import math
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from birdwatchd.store import rows
from birdwatchd.store.files import (
    DATABASE_NAME,
    DamagedError,
    connect_read_only,
    error_code,
    format_of,
    transaction,
)
from birdwatchd.store.keeping import repair
from birdwatchd.store.writing import connect_for_writing

log = logging.getLogger(__name__)

BUSY_TIMEOUT_S = 2.0
REPAIR_AGAIN_S = 60.0  # a repair reads and writes everything
INCIDENT_S = 7 * 86400  # how long health tells of one
_WORTH_REOPENING = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)


class Disk:
    """Its methods raise sqlite3.Error and OSError. One thread at a time."""

    def __init__(self, folder: Path) -> None:
        """Raises UsageError if the database is of a newer format."""
        self.folder, self.path = folder, folder / DATABASE_NAME
        self.db: sqlite3.Connection | None = None
        self.last_in_outbox = 0  # numbers that are in use in memory must not be given again by a new database
        self._inode = 0
        self._incident = "", -math.inf
        self._repaired_at = -math.inf
        with suppress(sqlite3.Error), closing(connect_read_only(self.path)) as db:
            format_of(db, self.path)

    @property
    def incident(self) -> str:
        """What has lately happened to the database, if anything."""
        text, at = self._incident
        return text if time.monotonic() < at + INCIDENT_S else ""

    def note(self, text: str) -> None:
        if text != self.incident:
            log.error("%s: %s", self.path, text)
        self._incident = text, time.monotonic()

    def open(self) -> sqlite3.Connection:
        """The connection, which is another one if the file has been deleted."""
        if self.db and self._is_in_place():
            return self.db
        self.folder.mkdir(mode=0o750, parents=True, exist_ok=True)
        repair.finish_rebuild(self.path)
        if self.db:
            for suffix in ("-wal", "-shm"):  # they belong to the file that is gone
                self.path.with_name(self.path.name + suffix).unlink(missing_ok=True)
        db = connect_for_writing(self.path, BUSY_TIMEOUT_S)
        try:
            db.execute("PRAGMA cache_size = -512")  # KB
            # A damaged index would hide events without any error.
            if db.execute("PRAGMA integrity_check(outbox)").fetchone() != ("ok",):
                raise DamagedError("the outbox is malformed")
            if self.db:
                self._carry_over(self.db, db)
            elif self.last_in_outbox:
                rows.reserve_places(db, "outbox", self.last_in_outbox)
            self._inode = self.path.stat().st_ino
        except BaseException:
            db.close()
            raise
        self.close()
        self.db = db
        return db

    def _is_in_place(self) -> bool:
        try:
            return self.path.stat().st_ino == self._inode
        except FileNotFoundError:
            return False

    def _carry_over(self, old: sqlite3.Connection, new: sqlite3.Connection) -> None:
        """A deleted file can be read for as long as it is open. Its owner wanted rid of the history at most."""
        with transaction(new):
            for table in ("outbox", "state"):
                repair.copy_table(old, new, table)
            rows.reserve_places(new, "outbox", self.last_in_outbox)
        self.note("the database was deleted or replaced while the station ran; what was unsent has been kept")

    def repair(self, error: Exception) -> bool:
        """Says whether it did."""
        if time.monotonic() < self._repaired_at + REPAIR_AGAIN_S:
            return False
        self._repaired_at = time.monotonic()
        self.close()
        folder, count = repair.rebuild(self.path, self.last_in_outbox)
        self.note(
            f"the database was damaged ({error}); the {count:,} detections that could be read have been "
            f"carried over, and the damaged file is in {folder}"
        )
        return True

    def after_fault(self, error: Exception) -> None:
        """A connection that was opened on a read-only disk would stay read-only."""
        if error_code(error) in _WORTH_REOPENING:
            self.close()

    def close(self) -> None:
        if self.db:
            self.db.close()
        self.db = None
