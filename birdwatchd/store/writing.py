"""Changes to a store: detections, recordings and verdicts. Several processes may make them at once."""

import fcntl
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.models.species import Species
from birdwatchd.store import migration, rows
from birdwatchd.store.files import (
    DATABASE_NAME,
    JOURNAL_NAME,
    DamagedError,
    connect,
    format_of,
    is_damage,
    transaction,
)
from birdwatchd.store.queries import History
from birdwatchd.store.records import Entry, Minute, Recording, Verdict, to_ms
from birdwatchd.store.schema import FORMAT_VERSION

WAL_LIMIT_BYTES = 8_000_000


def connect_for_writing(path: Path, timeout_s: float, *, synced: bool = True) -> sqlite3.Connection:
    """Makes the database, or begins its migration. Raises sqlite3.Error, and UsageError for a newer format."""
    db = connect(path.absolute(), timeout_s)
    try:
        version = format_of(db, path)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
        db.execute(f"PRAGMA journal_size_limit = {WAL_LIMIT_BYTES}")
        db.execute("PRAGMA secure_delete = OFF")  # it would write each freed page again
        if version < FORMAT_VERSION:
            if version and db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise DamagedError("database disk image is malformed")
            with transaction(db):
                if format_of(db, path) < FORMAT_VERSION:  # or another process came first
                    migration.begin(db)
    except BaseException:
        db.close()
        raise
    return db


class Store(History):
    """Each method is one transaction, unless it is called within `transaction`."""

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self.db)

    def put_state(self, key: str, value: bytes) -> None:
        rows.put_state(self.db, key, value)

    def put(self, entries: Iterable[Entry], minutes: Iterable[Minute] = ()) -> None:
        """Detections that come from no recording. Their site is their station."""
        with self.transaction():
            for entry in entries:
                rows.put_entry(self.db, entry)
            self.db.executemany(
                "INSERT INTO minutes (start, seconds, notes, site, source) VALUES (?, ?, ?, ?, ?)",
                ((to_ms(one.start), one.seconds, one.notes, one.site, one.source) for one in minutes),
            )

    def put_recording(
        self,
        recording: Recording,
        entries: Iterable[Entry],
        minutes: Iterable[Minute],
        *,
        replaces: bytes | None = None,
    ) -> None:
        """Its rows take the place of any that it had, and of those of the recording with the key `replaces`.

        A verdict passes to the new row with its id, or else to the one of its species that overlaps it most.
        If there is none, its row stays.
        """
        db = self.db
        with self.transaction():
            number = self.update_recording(recording)
            if replaces not in (None, recording.key):
                for (old,) in db.execute(
                    "DELETE FROM recordings WHERE key = ? RETURNING seq", (replaces,)
                ).fetchall():
                    db.execute("DELETE FROM minutes WHERE recording = ?", (old,))
                    moved = number, recording.site, old
                    db.execute("UPDATE detections SET recording = ?, site = ? WHERE recording = ?", moved)
            db.execute("DELETE FROM minutes WHERE recording = ?", (number,))
            db.execute("DELETE FROM detections WHERE recording = ? AND verdict IS NULL", (number,))
            judged = {
                one for (one,) in db.execute("SELECT id FROM detections WHERE recording = ?", (number,))
            }
            for entry in entries:
                judged.discard(rows.put_entry(db, entry, site=recording.site, recording=number).id)
            for old_id in sorted(judged):
                self._pass_verdicts_on(old_id)
            db.executemany(
                "INSERT INTO minutes (start, seconds, notes, site, source, recording) VALUES (?, ?, ?, ?, '', ?)",
                ((to_ms(one.start), one.seconds, one.notes, recording.site, number) for one in minutes),
            )

    def update_recording(self, recording: Recording) -> int:
        """For one that has moved, or changed its site. A new `start` needs `put_recording`, to date its rows."""
        key, path, site, start, duration_s, name, extra = (
            getattr(recording, field) for field in Recording.__struct_fields__
        )
        with self.transaction():
            ((number,),) = self.db.execute(
                "INSERT INTO recordings VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (key) DO UPDATE"
                " SET path = ?2, site = ?3, start = ?4, duration_s = ?5, name = ?6, extra = ?7 RETURNING seq",
                (key, os.fsencode(path), site, to_ms(start), duration_s, os.fsencode(name), extra),
            ).fetchall()
            for table in ("detections", "minutes"):
                self.db.execute(
                    f"UPDATE {table} SET site = ?1 WHERE recording = ?2 AND site != ?1", (site, number)
                )
        return number

    def _pass_verdicts_on(self, old_id: str) -> None:
        heir = self.db.execute(
            """SELECT new.id, min(old.start_s + old.duration_s, new.start_s + new.duration_s)
                   - max(old.start_s, new.start_s) AS overlap
               FROM detections AS old JOIN detections AS new USING (recording, scientific_name)
               WHERE old.id = ? AND new.verdict IS NULL AND overlap > 0 ORDER BY overlap DESC""",
            (old_id,),
        ).fetchone()
        if heir:
            self.db.execute("UPDATE verdicts SET id = ? WHERE id = ?", (heir[0], old_id))
            self.db.execute("DELETE FROM detections WHERE id = ?", (old_id,))
            self._apply_verdict(heir[0])

    def judge(self, detection_id: str, verdict: Verdict, species: Species | None = None) -> None:
        """`other` needs the species that it really is. Raises UsageError if there is no such detection."""
        if (verdict == "other") != (species is not None):
            raise ValueError("the verdict `other`, and no other, names a species")
        with self.transaction():
            row = self.row(detection_id)
            if row is None:
                raise UsageError(f"there is no detection {detection_id!r}")
            counts_as = species.scientific_name if species else None if verdict == "wrong" else row.heard_as
            if species and counts_as == row.heard_as:
                verdict = "right"
            elif species and counts_as not in self.common_names():
                rows.put_names(self.db, [(species.scientific_name, species.common_name)])
            if row.verdict != verdict or (species and counts_as != row.scientific_name):
                values = detection_id, verdict, counts_as, to_ms(datetime.now(UTC))
                self.db.execute("INSERT INTO verdicts VALUES (NULL, ?, ?, ?, ?)", values)
                self._apply_verdict(detection_id)

    def undo(self, detection_id: str | None = None) -> str | None:
        """Takes back the last verdict, on this detection or on any. Returns the id that it was on."""
        where, values = ("WHERE id = ?", [detection_id]) if detection_id else ("", [])
        with self.transaction():
            query = f"DELETE FROM verdicts WHERE seq = (SELECT max(seq) FROM verdicts {where}) RETURNING id"
            for (undone,) in self.db.execute(query, values).fetchall():
                self._apply_verdict(undone)
                return undone
        return None

    def _apply_verdict(self, detection_id: str) -> None:
        query = "SELECT verdict, species FROM verdicts WHERE id = ? ORDER BY seq DESC"
        verdict, species = self.db.execute(query, (detection_id,)).fetchone() or (None, None)
        self.db.execute(
            "UPDATE detections SET verdict = ?1, species = iif(?1 IS NULL, scientific_name, ?2) WHERE id = ?3",
            (verdict, species, detection_id),
        )


def _repair(folder: Path) -> str:
    """Says what came of it. A station holds a lock on its folder, and repairs its own."""
    from birdwatchd.store.keeping.repair import rebuild

    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        kept, count = rebuild(folder / DATABASE_NAME, 0)
        with closing(connect_for_writing(folder / DATABASE_NAME, 0)) as db:
            while migration.step(db):
                pass
    except (OSError, sqlite3.Error):
        return ""
    finally:
        os.close(lock)
    return (
        f". It has been repaired, with the {count:,} detections that could be read, and the damaged file is in "
        f"{kept}. Try again; in a results folder, `analyze --again` brings back any that were lost"
    )


@contextmanager
def open_store(folder: Path, *, timeout_s: float = 60, synced: bool = True) -> Iterator[Store]:
    """Makes the database if there is none, and migrates an old one. Raises BirdwatchError, also after a repair.

    Unless it is `synced`, a power cut may undo the last transactions, though each as a whole.
    """
    path = folder / DATABASE_NAME
    try:
        with closing(connect_for_writing(path, timeout_s, synced=synced)) as db:
            while migration.is_under_way(db):
                migration.step(db)
            if (folder / JOURNAL_NAME).exists():
                from birdwatchd.survey.results.journal import migrate

                migrate(folder, Store(db))
            yield Store(db)
    except sqlite3.Error as error:
        outcome = _repair(folder) if is_damage(error) else ""
        raise BirdwatchError(f"cannot write to {path}: {error}{outcome}") from error
