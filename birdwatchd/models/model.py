"""A trained model: everything that the engine needs."""

from functools import cached_property
from pathlib import Path

import msgspec

from birdwatchd.models.bundle import read_part
from birdwatchd.models.elements.scoring import BACKGROUNDS, ElementModel
from birdwatchd.models.looks.small import Look
from birdwatchd.models.species import Species
from birdwatchd.tracks.tracker import TrackerSettings

BUNDLED = Path(__file__).parents[1] / "data" / "songbirds.model"


class Calibration(msgspec.Struct, frozen=True):
    """Fitted on recordings that the scoring models had not met."""

    track_weight: float = 1.0  # in the fused score
    look_weight: float = 1.0
    cue_weights: list[float] = []  # from a candidate's cues to the log odds that it is right...
    offsets: list[float] = []  # ...with a constant for each bird
    intercept: float = 0.0  # the offset of a species that is added later


class Model(msgspec.Struct, frozen=True, dict=True):
    id: str
    birds: list[Species]  # the classes, less the backgrounds
    tracker: TrackerSettings
    elements: ElementModel
    look: Look
    calibration: Calibration
    unlisted: list[str] = []  # birds that are never reported: they serve only as the cohort

    def __post_init__(self) -> None:
        if len(self.elements.repertoires) != len(self.birds) + BACKGROUNDS:
            raise ValueError("the elements do not match the species")

    @cached_property
    def species(self) -> list[Species]:
        """The birds that the model reports."""
        return [bird for bird in self.birds if bird.scientific_name not in self.unlisted]

    @property
    def low_hz(self) -> float:
        return self.tracker.low_hz


def load_model(path: Path | None = None) -> Model:
    """The bundled model unless a path is given. Raises UsageError if it is missing, damaged or too new."""
    return read_part(path or BUNDLED, "model", Model)
