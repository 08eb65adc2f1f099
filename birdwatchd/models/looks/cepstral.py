"""The GMM-UBM as a second look: from samples to a log-likelihood ratio for each class."""

from collections.abc import Sequence

import msgspec
import numpy as np

from birdwatchd.models.graph import Graph
from birdwatchd.models.looks.mfcc import FrontEnd, features
from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats

FRONT_ENDS_KEY = "front_ends"  # in the graph's metadata


class CepstralLook:
    """The graph has an input for each front end, and averages those that each class chose in training."""

    def __init__(self, serialised: bytes) -> None:
        self._session = Graph(serialised).session
        listed = self._session.get_modelmeta().custom_metadata_map[FRONT_ENDS_KEY]
        self.fronts = msgspec.json.decode(listed, type=list[FrontEnd])
        self.classes: int = self._session.get_outputs()[0].shape[1]

    def scores(self, samples: Floats) -> Floats:
        """Mono samples at RATE -> [classes]: the mean over active frames, or zeros if there are none."""
        samples = np.nan_to_num(samples, posinf=0, neginf=0)
        return self.score_features([features(samples, RATE, front) for front in self.fronts])

    def score_features(self, frames: Sequence[Floats]) -> Floats:
        if not all(map(len, frames)):
            return np.zeros(self.classes, np.float32)
        return self._session.run(None, {f"x{n}": one for n, one in enumerate(frames)})[0][0]
