"""Left-to-right HMMs whose states score a frame linearly, and Viterbi over them.

That covers both kinds of model: a Gaussian is linear in the features and their squares, and the DNN's last
layer is linear in its bottleneck.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from birdwatchd.tracks.binding import Floats, Ints, ffi, floats, lib, longs


def with_squares(rows: Floats) -> Floats:
    """[N, D] -> [N, 2 D], in which a Gaussian's log density is linear."""
    return np.concatenate([rows, rows * rows], axis=-1)


def _side_by_side(array: Floats) -> Floats:
    """[HMMs, ...] -> [blocks, ..., BW_HMM_BLOCK]."""
    spare = np.zeros((-len(array) % lib.BW_HMM_BLOCK, *array.shape[1:]), np.float32)
    return np.moveaxis(np.concatenate([array, spare]).reshape(-1, lib.BW_HMM_BLOCK, *array.shape[1:]), 1, -1)


class Hmms(msgspec.Struct, frozen=True, dict=True):
    emissions: np.ndarray  # [HMMs, states, mixtures, 1 + inputs], bias first; the best mixture counts
    transitions: np.ndarray  # [HMMs, states, 2]: log P(stay), log P(leave)

    def __post_init__(self) -> None:
        if self.emissions.ndim != 4 or self.transitions.shape != (*self.emissions.shape[:2], 2):
            raise ValueError("the HMMs' arrays do not match")
        if not (1 <= self.states <= lib.BW_MAX_STATES and self.emissions.shape[2]):
            raise ValueError(f"an HMM has from 1 to {lib.BW_MAX_STATES} states, each with a mixture")

    def __len__(self) -> int:
        return len(self.emissions)

    @property
    def states(self) -> int:
        return self.emissions.shape[1]

    @staticmethod
    def join(parts: Sequence["Hmms"]) -> "Hmms":
        return Hmms(
            np.concatenate([p.emissions for p in parts]), np.concatenate([p.transitions for p in parts])
        )

    @cached_property
    def _packed(self) -> tuple[Any, ...]:
        """The C struct, and the buffers that must outlive it."""
        weights, transitions = _side_by_side(self.emissions), _side_by_side(self.transitions)
        buffers = floats(weights), floats(transitions)
        blocks, states, mixtures, width, _ = weights.shape
        return ffi.new("bw_hmms *", [blocks, states, mixtures, width - 1, *buffers]), buffers

    def _check(self, frames: Floats, offsets: Ints) -> None:
        lengths = offsets[1:] - offsets[:-1]
        if frames.shape != (offsets[-1], self.emissions.shape[3] - 1) or offsets[0]:
            raise ValueError("the frames do not fit the HMMs")
        if len(lengths) and not self.states <= lengths.min() <= lengths.max() <= lib.BW_MAX_FRAMES:
            raise ValueError(f"a segment has from {self.states} to {lib.BW_MAX_FRAMES} frames")

    def viterbi(self, frames: Floats, offsets: Ints) -> Floats:
        """[segments, HMMs]: log-likelihoods of the best paths. Segment j is frames[offsets[j]:offsets[j + 1]]."""
        self._check(frames, offsets)
        packed = self._packed[0]
        scores = np.empty((len(offsets) - 1, packed.blocks * lib.BW_HMM_BLOCK), np.float32)
        lib.bw_viterbi(packed, floats(frames), longs(offsets), len(scores), floats(scores))
        return scores[:, : len(self)]

    def align(self, frames: Floats, offsets: Ints, chosen: Ints) -> Ints:
        """The state of each frame on its segment's best path through that segment's chosen HMM."""
        self._check(frames, offsets)
        emitted = np.empty((len(frames), self.states), np.float32)
        owners = np.repeat(chosen, np.diff(offsets))
        for hmm in np.unique(chosen):
            rows = np.flatnonzero(owners == hmm)
            linear = self.emissions[hmm]
            emitted[rows] = (linear[..., 1:] @ frames[rows].T + linear[..., :1]).max(1).T
        path = np.empty(len(frames), np.int32)
        transitions, out = floats(self.transitions[chosen]), ffi.from_buffer("int32_t[]", path)
        lib.bw_align(floats(emitted), transitions, self.states, longs(offsets), len(chosen), out)
        return path.astype(np.int64)
