"""Which frames of a segment are scored, and what the models are told about each."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from birdwatchd.tracks.binding import Floats, Ints, lib
from birdwatchd.tracks.segments import FEATURES, KHZ, MAGNITUDE, Segments, offsets_of

MAX_SCORED = 20  # frames of a segment
OUTLINE = (np.arange(6) + 0.5) / 6  # where a segment is sampled for its outline
MAX_GAP_MS = 3000  # a neighbour further back is no neighbour
# These bring kHz, magnitude, their deltas and their accelerations to about zero mean and unit spread.
CENTRE = np.array([4.5, -0.5, 0, 0, 0, 0], np.float32)
SCALE = np.array([0.7, 2, 15, 10, 50, 30], np.float32)


class FrameSettings(msgspec.Struct, frozen=True):
    states: Annotated[int, msgspec.Meta(ge=1, le=lib.BW_MAX_STATES)] = 6  # of each HMM; the paper has 13
    step: Annotated[int, msgspec.Meta(ge=1)] = 4  # ms between scored frames; 1 scores them all
    magnitude: bool = True  # False leaves frequency alone
    splice: Annotated[int, msgspec.Meta(ge=0)] = 2  # frames each side that the DNN also sees...
    splice_step: int = 4  # ...this many ms apart
    # The DNN also sees the outline of the whole segment, and of those before it: so many in all. The paper: 0.
    neighbours: Annotated[int, msgspec.Meta(ge=0)] = 20


@dataclass(frozen=True)
class Scored:
    """The frames that stand for some segments."""

    offsets: Ints  # [segments + 1]
    segment: Ints  # [frames]
    position: Floats  # [frames], from 0 to 1 within the segment


def scored_frames(lengths: Ints, settings: FrameSettings) -> Scored:
    """Evenly spread, and enough for a path to have a choice of states."""
    most = MAX_SCORED if settings.step > 1 else lib.BW_MAX_FRAMES
    counts = np.maximum(np.minimum(lengths // settings.step, most), settings.states + 1)
    offsets = offsets_of(counts)
    segment = np.repeat(np.arange(len(lengths)), counts)
    position = (np.arange(len(segment)) - offsets[segment] + 0.5) / counts[segment]
    return Scored(offsets, segment, position.astype(np.float32))


def frame_features(
    segments: Segments, segment: Ints, position: Floats, settings: FrameSettings, splice: int = 0
) -> Floats:
    """[frames, (2 splice + 1) * features]. A segment's end frames repeat."""
    lengths = segments.records["frames"][segment][:, None]
    around = (position[:, None] * lengths).astype(np.int64) + np.arange(
        -splice, splice + 1
    ) * settings.splice_step
    rows = np.minimum(np.maximum(around, 0), lengths - 1) + segments.offsets[segment][:, None]
    copies = 2 * splice + 1
    features = segments.features.take(rows.ravel(), axis=0).reshape(len(rows), copies * FEATURES)
    return ((features - np.tile(CENTRE, copies)) * np.tile(SCALE, copies))[
        :, :: 1 if settings.magnitude else 2
    ]


def outlines(segments: Segments, settings: FrameSettings) -> Floats:
    """[segments, width]: each one's log length, mean pitch, shape around that pitch, and loudness over time."""
    frames = segments.records["frames"][:, None]
    sampled = segments.features[segments.offsets[:-1, None] + (OUTLINE * frames).astype(np.int64)]
    pitch = sampled[..., KHZ].mean(1, keepdims=True)
    parts = [
        np.log(frames / 25),
        (pitch - CENTRE[KHZ]) * SCALE[KHZ],
        2 * np.tanh(2 * (sampled[..., KHZ] - pitch)),
    ]
    if settings.magnitude:
        parts.append((sampled[..., MAGNITUDE] - CENTRE[MAGNITUDE]) * SCALE[MAGNITUDE])
    return np.concatenate(parts, axis=1, dtype=np.float32)


class Neighbours(NamedTuple):
    """[segments, neighbours] each. A segment is its own first neighbour."""

    rows: np.ndarray
    earlier_ms: np.ndarray  # MAX_GAP_MS if there is none
    louder_db: np.ndarray


def neighbours(start_ms: Ints, level_db: Floats, chosen: Ints, settings: FrameSettings) -> Neighbours:
    """Each chosen segment, and those that closed before it."""
    before = chosen[:, None] - np.arange(settings.neighbours)
    rows = np.maximum(before, 0)
    earlier_ms = np.where(before < 0, MAX_GAP_MS, start_ms[chosen, None] - start_ms[rows])
    return Neighbours(rows, earlier_ms.astype(np.float32), level_db[rows] - level_db[chosen, None])


def neighbourhoods(outline: Floats, around: Neighbours, settings: FrameSettings) -> Floats:
    """[segments, neighbours, width]: each neighbour set against its segment, or zeros if it is too far back."""
    before, gap, louder_db = around
    shapes = outline[:, : 2 + len(OUTLINE)].take(before, axis=0)
    change = shapes - shapes[:, :1]
    rows = np.empty((*before.shape, shapes.shape[2] + 6), np.float32)
    rows[..., 6:] = shapes
    rows[..., 0] = 1
    rows[..., 1] = np.sqrt(abs(gap)) / 10 - 1.5
    rows[..., 2] = np.tanh(gap / 80) * 2 - 1
    rows[..., 3] = np.tanh(3 * change[..., 1]) * 1.5
    rows[..., 4] = np.sqrt(np.einsum("...i,...i", change, change)) - 2
    rows[..., 5] = louder_db * (settings.magnitude / 8)
    rows[abs(gap) >= MAX_GAP_MS] = 0
    return rows


def network_inputs(segments: Segments, segment: Ints, position: Floats, settings: FrameSettings) -> Floats:
    """[frames, width]: the spliced features, and with `neighbours` the frame's place in its segment."""
    features = frame_features(segments, segment, position, settings, settings.splice)
    return np.column_stack([features, position * 3 - 1.5]) if settings.neighbours else features
