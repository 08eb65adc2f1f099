"""One output's outbox, as its thread sees it. Nothing here touches the disk: the keeper does that."""

import math
import os
import select
import threading
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice, takewhile
from typing import Any

from birdwatchd.audio.capture.wire import uptime
from birdwatchd.store.events import Event

COMMIT_WAIT_S = 0.25  # an event goes out once it is on disk, or after this long if the disk is slow
READ_WAIT_S = 0.5  # that an alert waits for older events which the disk has yet to give
FRESH_S = 60.0  # an older event is backlog
SHORT_BACKLOG = 32  # sent so soon that a new alert keeps its place behind it
MAX_RECENT = 256  # beyond these, events that are on disk leave memory until their turn
MAX_UNSAVED = 4000  # events that wait for the disk
READ_AHEAD = 128
FIRST_RETRY_S, LONGEST_RETRY_S = 1.0, 300.0  # for refused events
MAX_RETRY_S = 6 * 3600.0  # however many they are


class Letter:
    """An event on its way to one output."""

    __slots__ = ("event", "ready_at", "seq", "settled")

    def __init__(self, event: Event, seq: int | None = None) -> None:
        self.event = event
        self.seq = seq  # its row in the table `outbox`, once it has one
        self.ready_at = -math.inf
        self.settled = False  # it has been delivered

    @property
    def is_alert(self) -> bool:
        return self.event.kind == "alert"


class Outbox:
    """The oldest events are in `_loaded`, the newest in `_recent`, and any between them only on disk.

    The first group of methods is for the output's thread. The second is for the keeper, which holds the lock.
    """

    def __init__(self, name: str, changed: threading.Condition) -> None:
        self.name = name
        self.read_ahead = READ_AHEAD  # events that the keeper keeps loaded
        self.sent = self.dropped = 0
        self.wake_fd = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)  # readable when there may be news
        self._changed = changed
        self._recent: dict[Letter, None] = {}
        self._loaded: dict[Letter, None] = {}
        self._out: set[Letter] = set()  # taken, and neither settled nor returned
        self.unsaved: dict[Letter, None] = {}  # those that the keeper has yet to write
        self.on_disk = self.alerts_on_disk = 0
        self.cursor = 0  # the last row that has been loaded
        self.more_on_disk = True  # between the cursor and `_recent`
        self.unreadable = False
        self.delivered: dict[int, bool] = {}  # rows that the keeper has yet to delete, and which are alerts
        self.put_off = 0  # events that wait for `retry`
        self._retry_s, self._retry_at = FIRST_RETRY_S, math.inf
        self._wanted_at = -math.inf  # about when the page that is awaited was asked for
        self._first_own = math.inf  # rows before this one are from an earlier run

    def __del__(self, close: Any = os.close) -> None:
        close(self.wake_fd)

    def wake(self) -> None:
        os.eventfd_write(self.wake_fd, 1)

    def clear_wake(self) -> None:
        with suppress(BlockingIOError):
            os.eventfd_read(self.wake_fd)

    def sleep(self, seconds: float) -> None:
        """Until there may be news, or for so long at most."""
        poll = select.poll()
        poll.register(self.wake_fd, select.POLLIN)
        poll.poll(1000 * max(0, min(seconds, MAX_RETRY_S)))

    def depth(self, *, alerts_only: bool = False) -> int:
        """The events that have not been delivered."""
        with self._changed:
            unsaved = [one.is_alert for one in self.unsaved if not one.settled]
            if alerts_only:
                return max(0, self.alerts_on_disk - sum(self.delivered.values())) + sum(unsaved)
            return max(0, self.on_disk - len(self.delivered)) + len(unsaved)

    @property
    def is_drained(self) -> bool:
        """Nothing is left but what has been put off, or cannot be read."""
        with self._changed:
            return not (self._recent or self._loaded or (self.more_on_disk and not self.unreadable))

    def wait_s(self) -> float:
        """How long `wake_fd` may be relied on: retries, and what the disk is slow to take, come unannounced."""
        now = uptime()
        with self._changed:
            unread = now + COMMIT_WAIT_S if self._recent and self.more_on_disk else math.inf
            moments = chain([self._retry_at, unread], (one.ready_at for one in self._recent))
            return min((moment - now for moment in moments if moment > now), default=math.inf)

    def take(self, limit: int) -> list[Letter]:
        """The oldest, but fresh alerts go before a long backlog. They stay until they are settled."""
        now = uptime()
        with self._changed:
            waiting = (one for one in self._recent if one not in self._out)
            recent = list(takewhile(lambda one: one.ready_at <= now, waiting))
            taken = [one for one in recent if one.is_alert and one.event.raised_s > now - FRESH_S][:limit]
            if not (taken and self._is_behind(taken[0], now, max(limit, SHORT_BACKLOG))):
                taken = list(islice((one for one in self._loaded if one not in self._out), limit))
                if not self.more_on_disk or self.unreadable:
                    taken += recent[: limit - len(taken)]
            self._out.update(taken)
            return taken

    def _is_behind(self, alert: Letter, now: float, short: int) -> bool:
        if self.more_on_disk and not self._loaded:
            is_long = self.on_disk > short + len(self._recent) and self.cursor < self._first_own - 1
            return is_long or now > max(alert.event.raised_s, self._wanted_at) + READ_WAIT_S
        oldest = next(chain(self._loaded, self._recent))
        is_old = (oldest.seq or math.inf) < self._first_own or oldest.event.raised_s <= now - FRESH_S
        return is_old and (self.more_on_disk or len(self._loaded) + len(self._recent) > short)

    def settle(self, letters: Iterable[Letter]) -> None:
        """They have been delivered."""
        with self._changed:
            keeper_knows = bool(self.delivered)
            self._wanted_at = uptime() if self._loaded else self._wanted_at
            for letter in letters:
                self._remove(letter)
                self.sent += 1
                letter.settled = True
                if letter.seq:
                    self.delivered[letter.seq] = letter.is_alert
            if self.wants_page or not keeper_knows:
                self._changed.notify_all()

    def put_back(self, letters: Iterable[Letter]) -> None:
        """They will be taken again, in their old places."""
        with self._changed:
            self._out.difference_update(letters)

    def postpone(self, letters: Iterable[Letter]) -> None:
        """They were refused. They stay on disk, and `retry` brings them back."""
        with self._changed:
            for letter in letters:
                self._remove(letter)
                self.put_off += 1
            self._changed.notify_all()

    def retry(self, each_s: float) -> None:
        """Brings back what was put off, when all else has gone and a pause of at least `each_s` for each."""
        now = uptime()
        with self._changed:
            if not self.is_drained:
                return
            if not self.put_off:
                self._retry_s, self._retry_at = FIRST_RETRY_S, math.inf
            elif self._retry_at == math.inf:
                self._retry_at = now + min(MAX_RETRY_S, max(self._retry_s, each_s * self.put_off))
                self._retry_s = min(2 * self._retry_s, LONGEST_RETRY_S)
            elif self._retry_at <= now:
                self.cursor, self.put_off, self.more_on_disk, self._retry_at = 0, 0, True, math.inf
                self._recent = {one: None for one in self.unsaved if not one.settled}
                self._changed.notify_all()

    def hurry(self) -> None:
        """The settings have changed, so what was refused may be taken now."""
        with self._changed:
            self._retry_s, self._retry_at = FIRST_RETRY_S, -math.inf
        self.wake()

    def _remove(self, letter: Letter) -> None:
        self._out.discard(letter)
        self._recent.pop(letter, None)
        self._loaded.pop(letter, None)

    # For the keeper.

    def post(self, event: Event, *, wait_for_disk: bool) -> None:
        letter = Letter(event)
        if wait_for_disk:
            letter.ready_at = uptime() + COMMIT_WAIT_S
        self._recent[letter] = self.unsaved[letter] = None
        if len(self.unsaved) > MAX_UNSAVED:
            spare = min(self.unsaved, key=lambda one: (not one.settled, one in self._out, one.is_alert))
            del self.unsaved[spare]
            self._remove(spare)
            self.dropped += not spare.settled
        self.wake()

    def stored(self, letter: Letter, seq: int | None) -> None:
        """One that was settled before its turn needed no row."""
        self.unsaved.pop(letter, None)
        letter.seq, letter.ready_at = seq, -math.inf
        if seq:
            self.on_disk += 1
            self.alerts_on_disk += letter.is_alert
            self._first_own = min(self._first_own, seq)
            if letter.settled:  # while it was being written
                self.delivered[seq] = letter.is_alert
        while len(self._recent) > MAX_RECENT:
            oldest = next(iter(self._recent))
            if not oldest.seq or oldest in self._out:
                break
            del self._recent[oldest]
            self.more_on_disk = True

    def deleted(self, seqs: Iterable[int], rows: int, alerts: int) -> None:
        for seq in seqs:
            self.delivered.pop(seq, None)
        self.on_disk -= rows
        self.alerts_on_disk -= alerts

    @property
    def wants_page(self) -> bool:
        return self.more_on_disk and len(self._loaded) - len(self._out) < self.read_ahead

    def load(self, letters: list[Letter], after: int, through: int, is_last: bool) -> None:
        """Takes the rows that follow the cursor, up to the first that it has in memory anyway."""
        if after != self.cursor:
            return  # a retry began meanwhile
        end = next((one.seq for one in self._recent if one.seq), through + 1)
        self._loaded |= {
            one: None for one in letters if one.seq and one.seq < end and one.seq not in self.delivered
        }
        self.cursor = min(through, end - 1)
        self.more_on_disk, self.unreadable = not is_last and through < end, False
        self.wake()
