"""BirdNET's range model: the share of birders' lists on which each species stands, by place and week."""

from functools import cached_property, lru_cache
from typing import Any

import msgspec
import numpy as np

from birdwatchd.models.bundle import Attachment
from birdwatchd.place import WEEKS, Location
from birdwatchd.tracks.binding import Floats

PHASES = np.arange(48) * np.pi / 48
DIGITS = 1  # of a degree: the model knows no finer, and a GPS gives each file a position of its own
NIGHT_FACTOR = 10  # birders go out by day, so a recorder hears night birds far more often than they list them
PLACES_KEPT = 4


class RangeNetwork(msgspec.Struct, frozen=True, dict=True):
    """Dense layers, each [outputs, inputs + 1] with the bias last."""

    hidden: list[Attachment]
    night_birds: list[int]
    last: list[Attachment]  # in runs of rows, so that it never has to be in memory whole

    def shares(self, location: Location) -> Floats:
        """[WEEKS, classes]."""
        return self._cached(round(location.latitude, DIGITS), round(location.longitude, DIGITS))

    @cached_property
    def _cached(self) -> Any:
        return lru_cache(PLACES_KEPT)(self._compute)

    def _compute(self, latitude: float, longitude: float) -> Floats:
        turns = np.array(
            [[(latitude + 90) / 180, (longitude + 180) / 360, week / WEEKS] for week in range(WEEKS)]
        )
        values = (
            (np.sqrt(2) * np.sin(2 * np.pi * turns[..., None] + PHASES)).reshape(WEEKS, -1).astype(np.float32)
        )
        for layer in self.hidden:
            values = np.maximum(_dense(layer, values), 0)
        logits = np.concatenate([_dense(rows, values) for rows in self.last], axis=1)
        logits[:, self.night_birds] += np.log(NIGHT_FACTOR)
        return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def _dense(layer: Attachment, values: Floats) -> Floats:
    weights = layer.array().astype(np.float32)
    return values @ weights[:, :-1].T + weights[:, -1]
