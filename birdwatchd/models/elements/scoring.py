"""Scores segments against the elements of every class (Jancovic and Kokuer 2019, equation 6).

A class is a species, or one of the two backgrounds that follow the species: other birds, and other sounds.
"""

from functools import cached_property
from itertools import pairwise

import msgspec
import numpy as np

from birdwatchd.models.elements.frames import (
    FrameSettings,
    frame_features,
    neighbourhoods,
    neighbours,
    network_inputs,
    outlines,
    scored_frames,
)
from birdwatchd.models.elements.hmms import Hmms, with_squares
from birdwatchd.models.graph import Graph
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.tracks.segments import Segments, offsets_of

BACKGROUNDS = 2


class Element(msgspec.Struct, frozen=True):
    """A type of note, as it was in training. A class's first is its general model."""

    hz: list[int]  # the mean of each state
    state_ms: list[float]  # the mean stay in each state
    share: float  # of the class's segments


class ElementModel(msgspec.Struct, frozen=True, dict=True):
    """With a network, a DNN-HMM with one bank that holds each class's elements in turn.

    Without one, GMM-HMMs: a bank of the classes' general models and, if there are any, one of the others.
    """

    settings: FrameSettings
    network: Graph | None  # from a frame, its outline and its context to the bottleneck
    context: Graph | None  # from a neighbourhood to a context
    banks: list[Hmms]
    repertoires: list[list[Element]]  # for each class

    def __post_init__(self) -> None:
        if sum(map(len, self.banks)) != self.first[-1] or not all(self.repertoires):
            raise ValueError("the HMMs do not match the repertoires")

    @cached_property
    def first(self) -> Ints:
        """Class c has the elements from first[c] up to first[c + 1]."""
        return offsets_of(np.array([len(repertoire) for repertoire in self.repertoires]))

    def _whole(self, context: Graph, segments: Segments, chosen: Ints) -> Floats:
        outline, records = outlines(segments, self.settings), segments.records
        around = neighbours(records["start"], records["level_db"], chosen, self.settings)
        return np.concatenate(
            [outline[chosen], context(neighbourhoods(outline, around, self.settings))], axis=1
        )

    def frames(self, segments: Segments, chosen: Ints | None = None) -> tuple[Floats, Ints]:
        """What the HMMs read of the chosen segments, or of all, and its offsets. The rest serve as neighbours."""
        if chosen is None:
            chosen = np.arange(len(segments))
        scored = scored_frames(segments.records["frames"][chosen], self.settings)
        where = segments, chosen[scored.segment], scored.position, self.settings
        if self.network is None:
            return with_squares(frame_features(*where)), scored.offsets
        inputs = network_inputs(*where)
        if self.context is not None:
            whole = self._whole(self.context, segments, chosen)
            inputs = np.concatenate([inputs, whole.take(scored.segment, axis=0)], axis=1)
        return self.network(inputs), scored.offsets

    def score(self, frames: Floats, offsets: Ints) -> Floats:
        """[segments, elements]: log-likelihoods for each scored frame, up to a constant for each segment."""
        scores = [bank.viterbi(frames, offsets) for bank in self.banks]
        if len(scores) > 1:
            generals, others = scores
            scores = [np.insert(others, self.first[:-1] - np.arange(generals.shape[1]), generals, axis=1)]
        return scores[0] * (1 / np.diff(offsets)).astype(np.float32)[:, None]

    def _frames_of_some(self, segments: Segments, rows: Ints) -> tuple[Floats, Ints]:
        """Only these segments and their neighbours are prepared."""
        first = max(rows.min() - self.settings.neighbours, 0)
        return self.frames(segments.between(first, rows.max() + 1), rows - first)

    def score_some(self, segments: Segments, rows: Ints) -> Floats:
        """[rows, elements]."""
        return self.score(*self._frames_of_some(segments, rows))

    @cached_property
    def _class_banks(self) -> list[Hmms]:
        (bank,) = self.banks
        return [Hmms(bank.emissions[a:b], bank.transitions[a:b]) for a, b in pairwise(self.first.tolist())]

    def elements_of(self, bird: int, segments: Segments, rows: Ints) -> Ints:
        """[rows]: the number of the best element of one class."""
        if len(self.banks) > 1:
            return self.best_elements(self.score_some(segments, rows))[:, bird]
        return self._class_banks[bird].viterbi(*self._frames_of_some(segments, rows)).argmax(1)

    def best_of_each_class(self, scores: Floats) -> Floats:
        """[segments, elements] -> [segments, classes]."""
        return np.maximum.reduceat(scores, self.first[:-1], axis=1)

    @cached_property
    def _by_class(self) -> Ints:
        """[classes, the most elements]. A class with fewer repeats its last."""
        return np.minimum(
            self.first[:-1, None] + np.arange(np.diff(self.first).max()), self.first[1:, None] - 1
        )

    def best_elements(self, scores: Floats) -> Ints:
        """[segments, elements] -> [segments, classes]: the number of the best one within each class."""
        return scores.take(self._by_class, axis=1).argmax(2)
