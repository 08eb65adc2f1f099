"""What a station has yet to write. It waits here for a moment, or for as long as the disk fails."""

import sqlite3
from collections.abc import Iterable

import msgspec

from birdwatchd.store import rows
from birdwatchd.store.records import Entry, Minute, to_ms

MAX_ENTRIES = 2_000  # about 15 MB
MAX_MINUTES = 20_000


class Changes(msgspec.Struct):
    entries: dict[str, Entry] = {}  # by id
    clips: dict[str, float | None] = {}  # where each begins, by id; None if it holds a voice
    # By source and uptime, with the boot's id if the clock was not synced.
    minutes: dict[tuple[str, float], tuple[Minute, str | None]] = {}
    state: dict[str, bytes] = {}

    def _parts(self) -> Iterable[dict]:
        return msgspec.structs.astuple(self)

    def copy(self) -> "Changes":
        return Changes(*map(dict, self._parts()))

    def remove(self, written: "Changes") -> None:
        """But not what has been replaced since."""
        for part, done in zip(self._parts(), written._parts(), strict=True):
            for key, value in done.items():
                if part.get(key) is value:
                    del part[key]

    def trim(self) -> int:
        """Gives up the oldest beyond the limits, and returns how many detections that was."""
        lost = max(0, len(self.entries) - MAX_ENTRIES)
        for part, limit in zip(self._parts(), (MAX_ENTRIES, MAX_ENTRIES, MAX_MINUTES), strict=False):
            while len(part) > limit:
                del part[next(iter(part))]
        return lost

    def write(self, db: sqlite3.Connection) -> None:
        for entry in self.entries.values():
            rows.put_entry(db, entry)
        db.executemany(
            "UPDATE detections SET clip_s = ?2, voice = ?2 IS NULL WHERE id = ?1", self.clips.items()
        )
        db.executemany(
            "INSERT INTO minutes VALUES (NULL, ?, ?, ?, ?, ?, NULL, ?, ?)",
            (
                (
                    to_ms(one.start),
                    one.seconds,
                    one.notes,
                    one.site,
                    one.source,
                    boot_id,
                    boot_id and uptime_s,
                )
                for (_, uptime_s), (one, boot_id) in self.minutes.items()
            ),
        )
        for key, value in self.state.items():
            rows.put_state(db, key, value)
