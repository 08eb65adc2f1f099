"""What a recogniser proposes, and what the engine asks of one."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from birdwatchd.detection.intake import Piece
from birdwatchd.detection.records import Note
from birdwatchd.detection.sounds import Sounds
from birdwatchd.tracks.binding import Floats, Ints

MAX_CONFIDENCE = 0.999  # no calibration set is large enough to promise more
NOTE_RANGE_DB = 22  # a segment so far under a bird's loudest is its echo, or another singer's


class Extent(NamedTuple):
    """The sound that a candidate rests on."""

    start_ms: int
    end_ms: int
    low_hz: int
    high_hz: int
    notes: tuple[Note, ...] = ()
    side_hz: tuple[float, float] = (0, math.inf)  # sounds beyond these pitches are known to be another's


class Candidate(NamedTuple):
    """A species that may be singing."""

    species: int  # its row in `model.species`
    at_ms: int
    confidence: float
    score: float  # the t-norm
    cues: Floats  # that the confidence comes from
    # It takes some work, and holds only until the next candidate. It is told whether the species is surely there.
    extent: Callable[[bool], Extent]
    embedding: Floats  # of the second look, as `trace_of` extends it
    birdnet_confidence: float | None = None


class Evidence(NamedTuple):
    """The last sounds, as they bear on one species."""

    sounds: Sounds
    votes: Floats  # the log odds that each is the species', and 0 where nothing is known
    elements: Callable[[Ints], list[int | None]]  # of some of them that are segments


Wanted = Callable[[int], bool]  # whether a candidate of this species is of any use


class Recogniser(Protocol):
    """Follows one run of unbroken audio. Its candidates do not depend on how that is cut into pieces."""

    known_ms: int  # every candidate up to this time has been given

    def listen_for(self, shares: Floats) -> None:
        """As `Scope.shares` gives them."""

    def process(self, piece: Piece, wanted: Wanted) -> Iterator[Candidate]: ...

    def evidence(self, species: int, now_ms: int, anchor: Extent) -> Evidence:
        """As it stood at a time within the last piece. `anchor` is of one of the species' candidates."""


def confidence_of(log_odds: float) -> float:
    return min(round((1 + math.tanh(log_odds / 2)) / 2, 3), MAX_CONFIDENCE)


def notes_of(sounds: Sounds, elements: Sequence[int | None], origin_ms: int) -> tuple[Note, ...]:
    """Of some segments, each with its element."""
    columns = (sounds[name].astype(int).tolist() for name in ("start_ms", "end_ms", "low_hz", "high_hz"))
    rows = sorted(zip(*columns, elements, strict=True), key=lambda row: row[:4])
    return tuple(Note((start - origin_ms) / 1000, (end - start) / 1000, *rest) for start, end, *rest in rows)


def extent_of(sounds: Sounds, elements: Sequence[int | None]) -> Extent:
    start_ms = int(sounds["start_ms"].min())
    band = int(sounds["low_hz"].min()), int(sounds["high_hz"].max())
    return Extent(start_ms, int(sounds["end_ms"].max()), *band, notes_of(sounds, elements, start_ms))
