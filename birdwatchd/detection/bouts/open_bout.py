"""One species' bout, from its first candidate to its finished record. Nothing here depends on a limit."""

from collections.abc import Callable

import numpy as np

from birdwatchd.detection.bouts.songs import own_sounds, songs_of
from birdwatchd.detection.candidates import Candidate, Extent, Recogniser, notes_of
from birdwatchd.detection.records import Song
from birdwatchd.detection.sounds import NO_SEGMENT, Sounds, join_sounds
from birdwatchd.models.lessons import Traces

PAUSE_MS = 8000  # so long after its last song, a bout ends
LATE_MS = 3000  # a candidate may come so long after its sound, and a sound be judged so long after it
REVIEW_MS = 20_000  # the sounds of a long bout are sorted this often, while the recogniser still has them
HOLD_SHARE = 0.45  # of a bout's highest confidence: a weaker likeness does not keep it open
# Under this confidence a bout is only its candidates: its songs are not followed until it ends.
FOLLOWED_FROM = 0.75
# A bout is cut if the looks have not found its bird for so long, or when it has lasted so long.
UNCONFIRMED_MS, LONGEST_MS = 30_000, 600_000


class OpenBout:
    def __init__(self, first: Candidate, floor_ms: int, recogniser: Recogniser) -> None:
        """No sound before `floor_ms` is its own."""
        self.species, self._recogniser = first.species, recogniser
        self.number: int | None = None  # once it has passed its limit
        self.confidence, self.score = -1.0, first.score
        self.birdnet_confidence, self.traces = first.birdnet_confidence, Traces(first.embedding)
        self.cut = False  # it ended while the bird sang on
        self.held_ms = self._began_ms = self._reviewed_ms = first.at_ms
        self.last_ms = 0  # the end of the bird's last sound, as far as is known
        self._settled_ms = floor_ms  # sounds that start before this have been sorted
        self._early: list[tuple[int, float]] = []  # the candidates before the first review
        self._anchor: Extent | None = None
        self._sounds: list[Sounds] = []
        self._elements: list[int | None] = []
        self.due_ms = self._next_review_ms()  # when to call `review`

    @property
    def followed(self) -> bool:
        return self.confidence >= FOLLOWED_FROM

    def _next_review_ms(self) -> int:
        quiet_ms = self.held_ms + PAUSE_MS + (-LATE_MS if self.followed else LATE_MS)
        return min(max(quiet_ms, self.last_ms + PAUSE_MS), self._reviewed_ms + REVIEW_MS)

    def add(self, one: Candidate, passes: bool) -> Extent | None:
        """Returns the candidate's extent, if that had to be worked out."""
        extent = None
        if one.confidence >= HOLD_SHARE * self.confidence:
            self.held_ms = one.at_ms
        if not self._sounds:
            self._early.append((one.at_ms, one.confidence))
        # Finding a bird's pitch may take more looks, so a doubtful one gets that only if it is to be reported.
        if not self.followed and (one.confidence > self.confidence or self._anchor is None):
            sure = one.confidence >= FOLLOWED_FROM
            if sure or passes:
                self._anchor = extent = one.extent(sure)
        if one.confidence > self.confidence:
            self.confidence, self.traces.best = one.confidence, one.embedding
        self.score = max(self.score, one.score)
        if one.birdnet_confidence is not None:
            self.birdnet_confidence = max(self.birdnet_confidence or 0, one.birdnet_confidence)
        self.due_ms = self._next_review_ms()
        return extent

    def review(self, now_ms: int, last: bool = False) -> bool:
        """Sorts the sounds up to now. Returns whether the bout has ended, as it must if this is the `last`."""
        self._reviewed_ms = now_ms
        if self._anchor is None:
            return True
        sounds, elements = self._unsettled(now_ms)
        if len(sounds):
            self.last_ms = max(self.last_ms, int(sounds["end_ms"].max()))
        overdue = now_ms - self.held_ms >= UNCONFIRMED_MS or now_ms - self._began_ms >= LONGEST_MS
        self.due_ms = self._next_review_ms()
        goes_on = self.due_ms > now_ms
        ends = last or overdue or not goes_on or not self.followed
        self.cut = ends and goes_on and not last
        count = len(sounds) if ends else int(sounds["start_ms"].searchsorted(now_ms - LATE_MS))
        self._sounds.append(sounds[:count])
        self._elements += elements(count)
        self._settled_ms = now_ms - LATE_MS
        return ends

    def _unsettled(self, now_ms: int) -> tuple[Sounds, Callable[[int], list[int | None]]]:
        """The bird's sounds since the last review, and a function that gives the elements of the first so many."""
        assert self._anchor
        from_ms = self._settled_ms
        if not self._sounds:
            first_ms = next(
                at for at, confidence in self._early if confidence >= HOLD_SHARE * self.confidence
            )
            from_ms = max(from_ms, first_ms - LATE_MS - PAUSE_MS)
        heard = self._recogniser.evidence(self.species, now_ms, self._anchor)
        rows = own_sounds(heard.sounds, heard.votes)
        rows = rows[heard.sounds["start_ms"][rows] >= from_ms]
        tonal = heard.sounds["segment"][rows] != NO_SEGMENT
        return heard.sounds.take(rows), lambda count: heard.elements(rows[:count][tonal[:count]])

    def pause_before(self, now_ms: int) -> tuple[int, int] | None:
        """The end of the last song but one, and the start of the last."""
        sounds = join_sounds([*self._sounds[-2:], self._unsettled(now_ms)[0]])
        songs = songs_of(sounds) if len(sounds) else ()
        if len(songs) < 2:
            return None
        ends = songs[-2].offset_s + songs[-2].duration_s, songs[-1].offset_s
        end_ms, start_ms = (int(sounds["start_ms"][0]) + round(1000 * one) for one in ends)
        return end_ms, start_ms

    def record(self, now_ms: int | None = None) -> tuple[Extent, tuple[Song, ...]]:
        """Of a bout that has ended, or else as it stands at `now_ms`."""
        assert self._anchor
        parts, elements = self._sounds, self._elements
        if now_ms is not None:
            more, more_elements = self._unsettled(now_ms)
            parts, elements = [*parts, more], elements + more_elements(len(more))
        sounds = join_sounds(parts)
        if not len(sounds):
            start_ms, end_ms, low_hz, high_hz, notes, _ = self._anchor
            return self._anchor, (Song(0, (end_ms - start_ms) / 1000, low_hz, high_hz, len(notes)),)
        start_ms, songs = int(sounds["start_ms"][0]), songs_of(sounds)
        notes = notes_of(sounds.compress(sounds["segment"] != NO_SEGMENT), elements, start_ms)
        band = min(song.low_hz for song in songs), max(song.high_hz for song in songs)
        return Extent(start_ms, int(np.max(sounds["end_ms"])), *band, notes), songs
