"""Segments: the sinusoid tracks that stand for notes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from birdwatchd.tracks.binding import Floats, Ints, lib

FEATURES: int = lib.BW_FEATURES
KHZ, MAGNITUDE = 0, 1  # columns of the features; their deltas and accelerations follow in the same order

# bw_segment of native/birdwatch.h. Times are in ms, which is also frames.
SEGMENT = np.dtype(
    [("start", "i8"), ("closed", "i8"), ("frames", "i4")]
    + [(name, "f4") for name in ("level_db", "snr_db", "low_hz", "high_hz")],
    align=True,
)


def offsets_of(lengths: NDArray[Any]) -> Ints:
    """Where each run starts when runs of these lengths lie end to end, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def rows_of(offsets: Ints, chosen: Ints) -> Ints:
    """The rows of the chosen runs, end to end."""
    lengths = offsets[chosen + 1] - offsets[chosen]
    return np.repeat(offsets[chosen] - offsets_of(lengths)[:-1], lengths) + np.arange(lengths.sum())


@dataclass(frozen=True)
class Segments:
    """Segments in the order in which they closed."""

    records: NDArray[Any]  # [segments] of SEGMENT
    features: Floats  # [all their frames, FEATURES]

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(self.records["frames"])

    def track(self, index: int) -> Floats:
        return self.features[self.offsets[index] : self.offsets[index + 1]]

    def between(self, first: int, end: int) -> "Segments":
        return Segments(self.records[first:end], self.features[self.offsets[first] : self.offsets[end]])

    def take(self, chosen: Ints) -> "Segments":
        return Segments(self.records.take(chosen), self.features[rows_of(self.offsets, chosen)])

    @staticmethod
    def join(parts: Sequence["Segments"]) -> "Segments":
        parts = [part for part in parts if len(part)] or [NO_SEGMENTS]
        if len(parts) == 1:
            return parts[0]
        records = np.frombuffer(bytearray().join([part.records.tobytes() for part in parts]), SEGMENT)
        return Segments(records, np.concatenate([part.features for part in parts]))


NO_SEGMENTS = Segments(np.empty(0, SEGMENT), np.empty((0, FEATURES), np.float32))
