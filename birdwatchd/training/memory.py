"""What a bundle keeps of its training data, so that it can be built on without that audio."""

from collections.abc import Sequence

import msgspec
import numpy as np


class Exemplars(msgspec.Struct, frozen=True):
    """Examples as the networks' last hidden layers see them. Each has the column of the look's head it is of."""

    embeddings: np.ndarray  # [windows, embedding]
    window_columns: np.ndarray
    bottlenecks: np.ndarray  # [bouts, BOUT, states, bottleneck]
    bout_elements: np.ndarray  # [bouts, BOUT]
    bout_columns: np.ndarray

    def where(self, windows: np.ndarray | slice, bouts: np.ndarray | slice) -> "Exemplars":
        arrays = msgspec.structs.astuple(self)
        return Exemplars(*(array[windows] for array in arrays[:2]), *(array[bouts] for array in arrays[2:]))

    @staticmethod
    def join(parts: Sequence["Exemplars"]) -> "Exemplars":
        return Exemplars(*map(np.concatenate, zip(*map(msgspec.structs.astuple, parts), strict=True)))
