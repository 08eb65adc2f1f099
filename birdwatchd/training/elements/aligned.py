"""The DNN's training data: segments aligned to their elements."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from birdwatchd.models.elements.frames import FrameSettings, Neighbours, neighbourhoods, neighbours
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.tracks.segments import offsets_of

TAKE_SPACING_MS = 2**32  # on one time line, takes lie so far apart that none is another's neighbour
DUET, DUET_LAG_MS, DUET_DB = 0.35, 400, 7  # how often another singer joins, and how far off it is


def _with_duets(own: Neighbours, rng: np.random.Generator) -> Neighbours:
    """Interleaves the neighbours of some segments with those of others, in order of time."""
    count, width = own.rows.shape
    joined = np.flatnonzero(rng.random(count) < DUET)
    others, shape = rng.integers(count, size=len(joined)), (len(joined), 1)
    theirs = Neighbours(
        own.rows[others],
        own.earlier_ms[others] + rng.uniform(0, DUET_LAG_MS, shape),
        own.louder_db[others] + rng.normal(0, DUET_DB, shape),
    )
    nearest = abs(np.hstack([own.earlier_ms[joined], theirs.earlier_ms])).argsort(kind="stable")[:, :width]

    def merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        first[joined] = np.take_along_axis(np.hstack([first[joined], second]), nearest, axis=1)
        return first

    return Neighbours(*map(merged, own, theirs))


@dataclass(frozen=True)
class Aligned:
    """Labelled segments, each as one frame from each of its states. A take's segments lie together."""

    settings: FrameSettings
    frames: np.ndarray  # [segments, states, width]
    element: Ints
    weight: np.ndarray  # how often the segment is drawn
    take: Ints  # counted in order of appearance
    source: Ints  # the same take, as the caller numbers it
    row: Ints  # its place in the next three, which hold the takes' unlabelled segments too
    outline: Floats
    start_ms: Ints
    level_db: Floats

    def inputs(self, chosen: Ints, rng: np.random.Generator | None = None) -> tuple[Floats, Floats, Floats]:
        """The frames, outlines and neighbourhoods of some segments. Given `rng`, some are heard in a duet."""
        rows = self.row[chosen]
        around = neighbours(self.start_ms, self.level_db, rows, self.settings)
        if rng is not None:
            around = _with_duets(around, rng)
        context = neighbourhoods(self.outline, around, self.settings)
        return self.frames[chosen].astype(np.float32), self.outline[rows], context

    @staticmethod
    def join(parts: Sequence["Aligned"], first_elements: Ints) -> "Aligned":
        first_takes = offsets_of(np.array([part.take.max() + 1 for part in parts]))
        first_rows = offsets_of(np.array([len(part.outline) for part in parts]))

        def joined(name: str, shifts: Ints | None = None) -> np.ndarray:
            arrays = [getattr(part, name) for part in parts]
            return np.concatenate(arrays if shifts is None else [a + shifts[i] for i, a in enumerate(arrays)])

        return Aligned(
            parts[0].settings,
            joined("frames"),
            joined("element", first_elements),
            joined("weight"),
            joined("take", first_takes),
            joined("source"),
            joined("row", first_rows),
            joined("outline"),
            joined("start_ms", first_takes * TAKE_SPACING_MS),
            joined("level_db"),
        )
