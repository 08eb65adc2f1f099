"""What the triggers have heard: one sound at a time, and the last of them as a table."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.tracks.segments import KHZ, Segments

CONTEXT_MS = 40_000  # of sounds, among which a bout's songs are looked for
UNIT_FRAMES, FULL_SNR_DB = 16, 30  # a segment so long and so clear has a weight of 1
NO_SEGMENT = -1


class Sound(NamedTuple):
    """A segment, or an onset."""

    known_ms: int  # when its trigger knew of it
    start_ms: int
    end_ms: int
    hz: float
    low_hz: float
    high_hz: float
    snr_db: float
    weight: float
    level_db: float  # an onset's is counted from the noise
    sweep: float = 0  # how far it rises, in octaves
    segment: int = NO_SEGMENT  # its number, from the start of the audio


SOUND = np.dtype([(name, "i8" if kind is int else "f4") for name, kind in Sound.__annotations__.items()])
Sounds = NDArray[Any]  # of SOUND. `take` and `compress` pick rows ten times as fast as indexing.


def weigh(records: NDArray[Any]) -> Floats:
    """How much each segment counts."""
    clarity = np.minimum(records["snr_db"] / FULL_SNR_DB, 1) ** 2
    return np.sqrt(records["frames"] / UNIT_FRAMES, dtype=np.float32) * clarity


def sounds_of(segments: Segments, chosen: Ints, first_number: int = 0) -> Sounds:
    records, first, khz = segments.records.take(chosen), segments.offsets[chosen], segments.features[:, KHZ]
    sounds = np.empty(len(records), SOUND)
    for name in ("low_hz", "high_hz", "snr_db", "level_db"):
        sounds[name] = records[name]
    sounds["known_ms"], sounds["start_ms"] = records["closed"], records["start"]
    sounds["end_ms"], sounds["hz"] = (
        records["start"] + records["frames"],
        (records["low_hz"] + records["high_hz"]) / 2,
    )
    sounds["sweep"] = np.log2(khz[first + records["frames"] - 1] / khz[first])
    sounds["weight"], sounds["segment"] = weigh(records), chosen + first_number
    return sounds


def join_sounds(parts: list[Sounds]) -> Sounds:
    """By way of their bytes, as numpy would copy a field at a time."""
    return np.frombuffer(b"".join([part.tobytes() for part in parts]), SOUND)
