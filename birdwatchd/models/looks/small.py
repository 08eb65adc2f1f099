"""The second look: the log probability that each class is heard, from the spectrum of the last three seconds.

The probabilities need not add up to one, so two birds at once differ from one that might be either.
"""

from functools import cached_property

import msgspec
import numpy as np

from birdwatchd.models.graph import Graph
from birdwatchd.models.looks.cepstral import CepstralLook
from birdwatchd.models.looks.spectrogram import FLOOR_BLOCK, band_power, picture
from birdwatchd.tracks.binding import Floats

ABSENCE = 3  # the log odds against a class whose logit is zero


def _log_probability(log_odds: Floats) -> Floats:
    return -np.logaddexp(0, -log_odds)


class NetworkLook(msgspec.Struct, frozen=True, dict=True, tag="network"):
    """The head is kept apart from the trunk, so that species can be added to it.

    Its columns are the species, then each of the other birds, and last all other sounds.
    """

    trunk: Graph
    head: np.ndarray  # [1 + embedding, columns], bias first
    strangers: list[str]  # the names of the other birds' columns

    @cached_property
    def _first_columns(self) -> np.ndarray:
        columns = self.head.shape[1]
        return np.array([*range(columns - len(self.strangers)), columns - 1])

    def embed(self, samples: Floats) -> Floats:
        """One window at RATE, of at most WINDOW_SAMPLES -> [embedding]."""
        power = band_power(samples)
        if len(power) < FLOOR_BLOCK:
            power = np.pad(power, ((FLOOR_BLOCK - len(power), 0), (0, 0)))
        return self.trunk(picture(power)[None])[0]

    def classify(self, embedding: Floats) -> Floats:
        """[embedding] -> [classes]."""
        logits = embedding @ self.head[1:] + self.head[0]
        return _log_probability(np.logaddexp.reduceat(logits, self._first_columns) - ABSENCE)

    def scores(self, samples: Floats) -> Floats:
        return self.classify(self.embed(samples))


class GmmUbmLook(msgspec.Struct, frozen=True, dict=True, tag="gmm-ubm"):
    """The verifier of Graciarena et al. 2010."""

    graph: Graph

    @cached_property
    def _verifier(self) -> CepstralLook:
        return CepstralLook(self.graph.serialised)

    def scores(self, samples: Floats) -> Floats:
        return _log_probability(self._verifier.scores(samples))
