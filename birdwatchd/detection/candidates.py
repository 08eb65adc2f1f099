"""What a recogniser proposes, and what the engine asks of one."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from birdwatchd.detection.intake import Piece
from birdwatchd.detection.records import Note
from birdwatchd.tracks.binding import Floats

MAX_CONFIDENCE = 0.999  # no calibration set is large enough to promise more
MAX_PAUSE_MS = 4000  # a longer one ends a bout
MAX_BOUT_MS = 20_000  # a chorus never pauses
NOTE_RANGE_DB = 22  # a segment so far under a bird's loudest is its echo, or another singer's


class Extent(NamedTuple):
    """The sound that a candidate rests on."""

    start_ms: int
    end_ms: int
    low_hz: int
    high_hz: int
    notes: tuple[Note, ...] = ()


class Candidate(NamedTuple):
    """A species that may be singing."""

    species: int  # its row in `model.species`
    bout: int  # when its bout began, in ms
    confidence: float
    score: float  # the t-norm
    cues: Floats  # that the confidence comes from
    extent: Callable[[], Extent]  # it takes some work, and holds only until the next candidate
    birdnet_confidence: float | None = None


Wanted = Callable[[int, int], bool]  # whether a candidate of this species, in this bout, is of any use


class Recogniser(Protocol):
    """Follows one run of unbroken audio. Its candidates do not depend on how that is cut into pieces."""

    def listen_for(self, shares: Floats) -> None:
        """As `Scope.shares` gives them."""

    def process(self, piece: Piece, wanted: Wanted) -> Iterator[Candidate]: ...


def confidence_of(log_odds: float) -> float:
    return min(round((1 + math.tanh(log_odds / 2)) / 2, 3), MAX_CONFIDENCE)


def extent_of(records: NDArray[Any], elements: Sequence[int | None]) -> Extent:
    """Of some segments, each with its element."""
    columns = (records[name].astype(int).tolist() for name in ("start", "frames", "low_hz", "high_hz"))
    rows = sorted(zip(*columns, elements, strict=True), key=lambda row: row[:4])
    start = rows[0][0]
    notes = tuple(Note((at - start) / 1000, frames / 1000, *rest) for at, frames, *rest in rows)
    band = min(note.low_hz for note in notes), max(note.high_hz for note in notes)
    return Extent(start, max(at + frames for at, frames, *_ in rows), *band, notes)
