"""The one thread of a station that uses its database. Neither audio nor a new alert ever waits for it."""

import logging
import math
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from birdwatchd.audio.capture.clock import Clock
from birdwatchd.audio.capture.wire import uptime
from birdwatchd.errors import UsageError
from birdwatchd.store import migration, rows
from birdwatchd.store.events import Event
from birdwatchd.store.files import DamagedError, connect_read_only, is_damage, transaction
from birdwatchd.store.keeping import upkeep
from birdwatchd.store.keeping.changes import MAX_ENTRIES, Changes
from birdwatchd.store.keeping.disk import Disk
from birdwatchd.store.keeping.outbox import COMMIT_WAIT_S, Letter, Outbox
from birdwatchd.store.records import DamagedRowError, Entry, Minute
from birdwatchd.store.schema import BROKER

log = logging.getLogger(__name__)

START_S = 2.0  # that the daemon waits for the database, before it goes ahead without
CHORES_S, RETRY_S = 5.0, 1.0
ACKNOWLEDGE_S = 0.1  # deliveries are written together
MINUTES_S = 600.0  # the minutes heard wait for a bird to be written with, or this long
VERIFY_AGAIN_S = 7 * 86400
STALLED_S = 5.0
_DISK_ERRORS = (sqlite3.Error, OSError, UsageError)

Wants = Callable[[Event], bool]


class Keeper:
    """Its public methods are for any thread, touch no disk, and raise for no fault of one."""

    def __init__(self, state_dir: Path, clock: Clock) -> None:
        """Raises UsageError if the database is of a newer format."""
        self.folder = state_dir
        self.keep: int | None = None  # detections; None is as many as fit
        self.damaged_rows = 0
        self.lost = 0  # detections that the disk never took
        self._disk, self._clock = Disk(state_dir), clock
        self._changed = threading.Condition()
        self._changes = Changes()
        self._outboxes: dict[str, Outbox] = {}
        self._wants: dict[str, Wants] = {}
        self._after_write: deque[Callable[[], None]] = deque(maxlen=MAX_ENTRIES)
        self._state: dict[str, bytes] = {}
        self._last_heard: dict[str, int] | None = None  # by species; None until the database has been read
        self._heard_since: dict[str, int] = {}
        self._problem: str | None = None
        self._busy_since = math.inf
        self._write_due = self._chores_due = 0.0
        self._stopping = False
        self._ready = threading.Event()
        self._thread = threading.Thread(target=self._work, name="store", daemon=True)
        # The rest belongs to that thread.
        self._db: sqlite3.Connection | None = None  # the connection that the counts in memory came from
        self._counted: set[str] = set()
        self._migrating = self._recovered = self._may_be_too_many = False
        self._kept: int | None = None
        self._dated_for: tuple[bool, float] | None = None
        self._verified: int | None = 0
        self._verify_due = 0.0
        self._data_version = None

    def start(self) -> None:
        """Attach the outputs first: bouts that a crash left open are closed now."""
        self._thread.start()
        self._ready.wait(START_S)

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def outbox(self, name: str) -> Outbox:
        with self._changed:
            if name not in self._outboxes:
                self._outboxes[name] = Outbox(name, self._changed)
                self._changed.notify_all()
            return self._outboxes[name]

    def route(self, wants: dict[str, Wants]) -> None:
        """Says which events enter which outbox from now on. The others keep what they hold."""
        with self._changed:
            for name in wants:
                self.outbox(name)
            self._wants = wants

    def add(self, entry: Entry, event: Event, after_write: Callable[[], None] | None = None) -> None:
        """Stores a detection, and posts its event. `after_write` is called when the disk has been tried."""
        with self._changed:
            self._post(event)
            if after_write:
                self._after_write.append(after_write)
            self.update(event.id, entry, 0)

    def _post(self, event: Event) -> None:
        is_well = not self._problem and time.monotonic() < self._busy_since + COMMIT_WAIT_S
        for name, wants in self._wants.items():
            if wants(event):
                self._outboxes[name].post(event, wait_for_disk=is_well)

    def update(self, detection_id: str, entry: Entry, within_s: float) -> None:
        with self._changed:
            self._changes.entries[detection_id] = entry
            self._write_within(within_s)

    def heard(self, species: str, start_ms: int) -> int | None:
        """Notes a bout, and returns the start of its species' last: 0 if there was none, None if not known."""
        with self._changed:
            stored = None if self._last_heard is None else self._last_heard.get(species, 0)
            before, self._heard_since[species] = self._heard_since.get(species, stored), start_ms
            return before

    def species_heard(self) -> list[str]:
        with self._changed:
            return list((self._last_heard or {}) | self._heard_since)

    def add_clip(self, detection_id: str, start_s: float | None) -> None:
        """With no start, the clip was withheld for a voice."""
        with self._changed:
            self._changes.clips[detection_id] = start_s
            self._write_within(RETRY_S)

    def add_minute(self, minute: Minute, uptime_s: float, synced: bool) -> None:
        with self._changed:
            self._changes.minutes[minute.source, uptime_s] = minute, None if synced else self._clock.boot_id
            self._write_within(MINUTES_S)

    @property
    def can_recall(self) -> bool:
        """False at a start, until the database has been read or has failed."""
        return self._db is not None or self._problem is not None

    def recall(self, key: str) -> bytes | None:
        return self._state.get(key)

    def remember(self, key: str, value: bytes) -> None:
        with self._changed:
            if self._state.get(key) != value:
                self._state[key] = self._changes.state[key] = value
                self._write_within(0)

    def _write_within(self, seconds: float) -> None:
        self.lost += self._changes.trim()
        self._write_due = min(self._write_due, time.monotonic() + seconds)
        self._changed.notify_all()

    def age_s(self, event: Event) -> float:
        """Since it was raised. Infinite if that was before the last boot."""
        return uptime() - event.raised_s if event.boot_id == self._clock.boot_id else math.inf

    def dated(self, event: Event) -> Event:
        """With its true times, if the clock has been set since it was raised."""
        if event.clock_synced:
            return event
        if event.boot_id == self._clock.boot_id:
            synced, boot_time = self._clock.synced(), self._clock.boot_time()
        else:
            try:
                synced, boot_time = True, float(self._state[f"boot {event.boot_id}"])
            except (KeyError, ValueError):
                return event
        json = upkeep.redated(event.json, boot_time + event.uptime_s, synced)
        return msgspec.structs.replace(event, json=json, clock_synced=synced)

    @property
    def status(self) -> str:
        """`ok`, or what is wrong and what has happened."""
        stalled = "the disk is slow to answer" if time.monotonic() > self._busy_since + STALLED_S else ""
        lost = f"{self.lost:,} detections could not be stored" if self.lost else ""
        return "; ".join(filter(None, [self._problem or stalled, self._disk.incident, lost])) or "ok"

    def stop(self, wait_s: float) -> tuple[int, int]:
        """Returns what is lost, as the disk did not take it: detections, and undelivered events."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join(wait_s)
        with self._changed:
            unsent = sum(not one.settled for box in self._outboxes.values() for one in box.unsaved)
            return len(self._changes.entries), unsent

    # The keeper's own thread.

    def _work(self) -> None:
        while True:
            stopping = self._stopping
            self._busy_since = time.monotonic()
            self._turn(stopping)
            self._busy_since = math.inf
            if not self._migrating or self._problem:
                self._ready.set()
            if stopping:
                with suppress(*_DISK_ERRORS):
                    self._disk.close()
                return
            self._rest()

    def _rest(self) -> None:
        not_before = time.monotonic() + (RETRY_S if self._problem else 0)
        with self._changed:
            while not self._stopping:
                now, boxes = time.monotonic(), self._outboxes.values()
                if any(box.delivered for box in boxes):
                    self._write_due = min(self._write_due, now + ACKNOWLEDGE_S)
                due = max(not_before, now if self._migrating else min(self._write_due, self._chores_due))
                if due <= now or any(box.wants_page and not box.unreadable for box in boxes):
                    return
                self._changed.wait(due - now)

    def _turn(self, stopping: bool) -> None:
        try:
            try:
                self._use_disk(stopping)
            except sqlite3.Error as error:
                if not (is_damage(error) and self._disk.repair(error)):
                    raise
                self._use_disk(stopping)
        except _DISK_ERRORS as error:
            problem = getattr(error, "strerror", None) or str(error)
            if self._problem is None:
                log.warning("cannot use %s: %s. Alerts go on, and wait in memory.", self._disk.path, problem)
            self._problem, self._write_due = problem, 0
            self._disk.after_fault(error)
            self._read_what_it_can()
        else:
            if self._problem:
                log.info("storing works again")
            self._problem = None

    def _use_disk(self, stopping: bool) -> None:
        with self._changed:
            waiting = len(self._after_write)
        try:
            db = self._disk.open()
            self._take_stock(db)
            if not self._recovered:
                self._close_unfinished(db)
            if stopping or time.monotonic() >= self._write_due:
                self._write(db)
        except sqlite3.Error as error:
            waiting = 0 if is_damage(error) and not self._problem else waiting  # a repair comes first
            raise
        finally:
            for _ in range(waiting):
                self._after_write.popleft()()
        if stopping:
            return
        if self._migrating:
            self._migrating = migration.step(db)
            self._counted.clear()
            self._take_stock(db)
        self._load_pages(db)
        if time.monotonic() >= self._chores_due and not self._migrating:
            self._do_chores(db)

    def _take_stock(self, db: sqlite3.Connection) -> None:
        if db is not self._db:
            self._migrating = migration.is_under_way(db)
            state = dict(db.execute("SELECT key, CAST(value AS BLOB) FROM state").fetchall())
            with self._changed:
                self._state = state | self._state
                self._changes.state = {key: one for key, one in self._state.items() if state.get(key) != one}
                for box in self._outboxes.values():
                    box.put_off += bool(box.cursor or box.sent)  # a repair may have added rows
            self._counted.clear()
            self._db, self._chores_due, self._data_version = db, 0, None
        for box in list(self._outboxes.values()):
            if box.name not in self._counted:
                box.on_disk, box.alerts_on_disk = upkeep.count_outbox(db, box.name)
                self._counted.add(box.name)

    def _close_unfinished(self, db: sqlite3.Connection) -> None:
        with transaction(db):
            for event in upkeep.unfinished_bouts(db):
                for name in [name for name, wants in self._wants.items() if wants(event)]:
                    rows.put_event(db, name, event)
        self._recovered = True
        self._counted.clear()
        self._take_stock(db)
        with self._changed:
            for box in self._outboxes.values():
                box.more_on_disk = True

    def _write(self, db: sqlite3.Connection) -> None:
        with self._changed:
            changes, self._write_due = self._changes.copy(), math.inf
            boxes = [(box, list(box.unsaved), list(box.delivered)) for box in self._outboxes.values()]
        places, removed = dict[Letter, int](), dict[Outbox, tuple[int, int]]()
        with transaction(db):
            changes.write(db)
            for box, letters, delivered in boxes:
                for letter in letters:
                    if not letter.settled:
                        places[letter] = rows.put_event(db, box.name, letter.event)
                    elif box.name == BROKER and letter.event.kind == "alert":
                        db.execute("UPDATE detections SET delivery = 'sent' WHERE id = ?", (letter.event.id,))
                removed[box] = upkeep.remove_from_outbox(db, delivered, "sent")
        self._may_be_too_many |= bool(changes.entries) or any(map(any, removed.values()))
        self._disk.last_in_outbox = max([self._disk.last_in_outbox, *places.values()])
        with self._changed:
            self._changes.remove(changes)
            for box, letters, delivered in boxes:
                box.deleted(delivered, *removed[box])
                for letter in letters:
                    box.stored(letter, places.get(letter))
                if letters:
                    box.wake()

    def _load_pages(self, db: sqlite3.Connection, *, can_write: bool = True) -> None:
        for box in list(self._outboxes.values()):
            if not box.wants_page:
                continue
            after, end = box.cursor, migration.first_unmoved(db)
            found, is_all = upkeep.read_outbox(db, box.name, after, end)
            letters, through = [], after
            for seq, packed in found:
                if seq <= through:
                    raise DamagedError("the outbox is out of order")
                through = seq
                try:
                    letters.append(Letter(rows.unpack_event(packed), seq))
                except DamagedRowError:
                    if can_write:
                        with transaction(db):
                            rows.set_aside(db, "outbox", packed)
                            removed = upkeep.remove_from_outbox(db, [seq], "dropped")
                        self._count_dropped(box, *removed)
                        self._count_damaged(db)
            self._disk.last_in_outbox = max(self._disk.last_in_outbox, through)
            with self._changed:
                box.load(letters, after, through, is_last=is_all and not end)
                box.unreadable = not (found or can_write) and box.more_on_disk

    def _count_dropped(self, box: Outbox, events: int, alerts: int) -> None:
        with self._changed:
            box.deleted((), events, alerts)
            box.dropped += events

    def _count_damaged(self, db: sqlite3.Connection) -> None:
        (damaged,) = db.execute("SELECT count(*) FROM damaged").fetchone()
        if damaged > self.damaged_rows:
            log.warning("%s: damaged rows that have been set aside: %d", self._disk.path, damaged)
        self.damaged_rows = damaged

    def _read_what_it_can(self) -> None:
        """A disk that takes nothing may still give its backlog."""
        try:
            with closing(connect_read_only(self._disk.path)) as db:
                if self._db is None:
                    self._take_stock(db)
                    self._last_heard = None if self._migrating else upkeep.last_heard(db)
                self._load_pages(db, can_write=False)
        except _DISK_ERRORS:
            with self._changed:
                for box in self._outboxes.values():
                    box.unreadable = True
                    box.wake()

    def _do_chores(self, db: sqlite3.Connection) -> None:
        self._chores_due = time.monotonic() + CHORES_S
        if any([self._redate(db), self._verify(db), self._prune(db)]):
            self._chores_due = time.monotonic() + RETRY_S
        for box in list(self._outboxes.values()):
            if box.on_disk > upkeep.OUTBOX_LIMIT:
                self._count_dropped(box, *upkeep.trim_outbox(db, box.name, box.on_disk - upkeep.OUTBOX_LIMIT))
        self._count_damaged(db)
        version = db.execute("PRAGMA data_version").fetchone()
        if version != self._data_version:  # a verdict may have taken a species away
            last_heard = upkeep.last_heard(db)
            with self._changed:
                self._last_heard = last_heard
                if not self._changes.entries:
                    self._heard_since, self._data_version = {}, version

    def _redate(self, db: sqlite3.Connection) -> bool:
        """These three say whether they have more to do."""
        clock, before = self._clock, self._dated_for
        synced, boot_time = clock.synced(), clock.boot_time()
        if not synced and before and abs(before[1] - boot_time) < upkeep.CLOCK_STEP_S:
            return False
        if not upkeep.redate(db, clock.boot_id, boot_time, synced):
            self._dated_for = synced, boot_time
            return False
        if synced and not self.recall(f"boot {clock.boot_id}"):  # for events that outlast this boot
            self.remember(f"boot {clock.boot_id}", b"%.3f" % boot_time)
        return True

    def _verify(self, db: sqlite3.Connection) -> bool:
        if time.monotonic() < self._verify_due:
            return False
        self._verified = upkeep.verify(db, self._verified or 0)
        if self._verified is None:
            self._verify_due = time.monotonic() + VERIFY_AGAIN_S
        return self._verified is not None

    def _prune(self, db: sqlite3.Connection) -> bool:
        keep, deleted = self.keep, 0
        if self._may_be_too_many or keep != self._kept:
            deleted = upkeep.prune(db, keep) if keep else 0
            if not deleted and upkeep.is_short_of_room(db, self._disk.folder):
                deleted = upkeep.prune(db, upkeep.ALWAYS_KEPT, upkeep.SPARE_PAGES)
                if deleted:
                    self._disk.note(
                        "the disk is nearly full, so the oldest detections make room for new ones"
                    )
        self._may_be_too_many, self._kept = bool(deleted), keep
        return deleted > 0
