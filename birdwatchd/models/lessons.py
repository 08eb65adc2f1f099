"""Corrections to a model, from examples that were judged right or wrong. training/lessons.py fits them.

An example moves its own species' log odds, and only for sounds that are like it. Likeness is the cosine between
embeddings as seen from that species' usual one, so that what a false sound shares with the real bird counts
for nothing.
"""

from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from birdwatchd.models.bundle import Attachment
from birdwatchd.tracks.binding import Floats, ffi, floats, lib, longs

UNLIKE = 0.2  # an example says nothing about a sound with a cosine under this
UNIT = 2**15 - 1  # the length of a stored direction
TRACE_EXTRAS = 2
MOST_TRACES, TRACE_BYTES = 5, 4200  # of a bout: BirdNET's are large, but two of them will do


def trace_of(embedding: Floats, log_odds: float, network_mark: int) -> Floats:
    """What is kept of a look for learning: its embedding, its untaught log odds, and whose network it was."""
    return np.concatenate([embedding, np.array([log_odds, network_mark], np.float32)])


class Traces:
    """Those of a bout: of its surest look, and of a few that are spread over it."""

    def __init__(self, first: Floats) -> None:
        self.best, self._others = first, list[Floats]()
        self._count, self._step = 0, 1

    def add(self, trace: Floats) -> None:
        if self._count % self._step == 0:
            self._others.append(trace)
        if len(self._others) > 2 * MOST_TRACES:
            self._others, self._step = self._others[::2], 2 * self._step
        self._count += 1

    def packed(self) -> bytes:
        others = [one for one in self._others if one is not self.best]
        room = min(MOST_TRACES - 1, TRACE_BYTES // (2 * len(self.best)) - 1, len(others))
        spread = (others[(2 * at + 1) * len(others) // (2 * room)] for at in range(room))
        return np.array([self.best, *spread], "<f2").tobytes()


def likeness(cosines: Floats) -> Floats:
    return np.maximum(cosines - UNLIKE, 0) / (1 - UNLIKE)


def placed(embeddings: Floats, axes: np.ndarray | None) -> Floats:
    """Embeddings in the space in which they are compared."""
    return embeddings - embeddings.mean(-1, keepdims=True) if axes is None else embeddings @ axes


class Lessons(msgspec.Struct, frozen=True, dict=True):
    origin: str  # the id of the model, before it learnt from any verdicts
    axes: np.ndarray | None  # [embedding, embedding], which whiten it; None if it needs only to lose its mean
    species: list[str]  # scientific names
    centres: np.ndarray  # [species, embedding]
    offsets: np.ndarray  # [species]: added to the log odds of every sound
    owners: np.ndarray  # [examples], among `species`
    directions: np.ndarray  # [examples, embedding] of int16, from their species' centres
    weights: np.ndarray  # [examples]: what each adds to the log odds of its very own sound
    # For fitting again.
    keys: list[str]  # [examples]
    right: list[bool]
    traces: Attachment  # [examples, embedding + TRACE_EXTRAS]

    def __post_init__(self) -> None:
        count, width = self.directions.shape
        fits = (
            self.centres.shape == (len(self.species), width)
            and len(self.owners) == len(self.weights) == count
        )
        if not (fits and self.directions.dtype == np.int16 and width % 32 == 0 and width <= lib.BW_MAX_ROW):
            raise ValueError("the lessons' arrays do not match")

    @cached_property
    def _buffers(self) -> tuple[Any, Any]:
        return ffi.from_buffer("int16_t[]", self.directions), longs(np.arange(len(self.directions)))

    def _along(self, point: Floats) -> Floats:
        """[embedding] -> [examples]."""
        (count, width), (matrix, rows) = self.directions.shape, self._buffers
        products = np.empty(count, np.float32)
        lib.bw_dot_rows(matrix, width, rows, count, floats(point), floats(products))
        return products

    @cached_property
    def _centres_along(self) -> Floats:
        each = [self._along(centre) * (self.owners == own) for own, centre in enumerate(self.centres)]
        return np.sum(each, axis=0)

    def shifts(self, embedding: Floats) -> Floats:
        """[embedding] -> [species], to be added to their log odds."""
        if embedding.shape != self.centres.shape[1:]:
            raise ValueError("the lessons are of another network")
        point = placed(embedding, self.axes)
        distances = np.linalg.norm(point - self.centres, axis=1)[self.owners]
        cosines = (self._along(point) - self._centres_along) / (UNIT * distances + 1e-6)
        return self.offsets + np.bincount(self.owners, self.weights * likeness(cosines), len(self.species))
