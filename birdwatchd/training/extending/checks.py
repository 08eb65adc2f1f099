"""Whether a species was really learnt, by recordings that were held out."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from birdwatchd.audio.files import open_audio
from birdwatchd.corpus.manifest import Recording
from birdwatchd.detection.engine import Engine
from birdwatchd.models.model import Model

CHECKS = 2  # rounds of cross-validation
BLOCK_S = 3
MIN_RECALL, MIN_PRECISION = 0.2, 0.5
KEPT_SHARE = 0.8  # of the recordings in which the base model finds a species that it has already


@dataclass
class Check:
    """What became of one species in cross-validation."""

    found: dict[Recording, bool] = field(default_factory=dict)
    right: int = 0  # of the windows that were taken for it
    wrong: int = 0
    rivals: Counter[str] = field(default_factory=Counter)  # the species that it was confused with
    tonal_share: float | None = None

    @property
    def precision(self) -> float | None:
        return self.right / (self.right + self.wrong) if self.right + self.wrong else None

    def passes(self, found_before: dict[Recording, bool]) -> bool:
        """`found_before`: by the base model, of the recordings that are new to it."""
        finds, precision = sum(self.found.values()), self.precision
        kept = sum(self.found[one] for one in found_before) >= KEPT_SHARE * sum(found_before.values())
        is_precise = precision is None or precision >= MIN_PRECISION
        return finds > 0 and finds >= MIN_RECALL * len(self.found) and is_precise and kept


def is_found(model: Model, recording: Recording) -> bool:
    """Whether the model detects the recording's species in it, at default settings."""
    with open_audio(recording.path) as audio:
        engine = Engine(model, audio.rate)
        for block in audio.blocks_within(BLOCK_S, recording.spans):
            if any(one.species.scientific_name == recording.species for one in engine.process(block)):
                return True
    return any(one.species.scientific_name == recording.species for one in engine.flush())


Judge = Callable[[dict[str, Check]], set[str]]  # gives those that pass, by scientific name
