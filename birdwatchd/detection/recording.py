"""The engine's two halves, applied to one whole recording."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from birdwatchd.detection.bouts import fuse
from birdwatchd.detection.decider import Decider
from birdwatchd.detection.phrases import Listener, Stretch
from birdwatchd.detection.records import Detection
from birdwatchd.detection.scores import log_softmax
from birdwatchd.models.model import Model
from birdwatchd.models.species import Target
from birdwatchd.tracks.binding import Floats

LOUDNESS_DB = 30  # a segment so much louder counts ten times: the subject of a recording is the nearest bird
STRETCH_FLOOR = 0.03  # the least that one stretch says for a class
SHARPNESS = 2  # a recording says more than its average stretch, but far less than their sum
BACKGROUND_PRIOR = 0.01  # whoever asks for a ranking expects a known bird


def _stretches(listener: Listener, blocks: Iterable[Floats]) -> Iterator[Stretch]:
    for block in blocks:
        yield from listener.process(block)
    yield from listener.flush()


def _rank(model: Model, stretches: Iterable[Stretch]) -> dict[str, float]:
    """Log odds of each species against the others, from its mean log posterior: one scale for all files."""
    total, weight = np.zeros(len(model.elements.repertoires)), 0.0
    for stretch in stretches:
        if stretch.look is not None:
            weights = stretch.weights * 10 ** (stretch.records["level_db"].astype(float) / LOUDNESS_DB)
            posterior = np.exp(log_softmax(weights @ fuse(stretch, model.calibration) / weights.sum()))
            total += weights.sum() * np.log(posterior + STRETCH_FLOOR)
            weight += weights.sum()
    if not weight:
        return {}
    scores = SHARPNESS * total[: len(model.birds)] / weight
    scores -= np.log(
        np.exp(scores) @ (1 - np.eye(len(scores)))
        + np.exp(SHARPNESS * total[len(scores) :] / weight).sum() * BACKGROUND_PRIOR
    )
    pairs = zip((bird.scientific_name for bird in model.birds), scores.tolist(), strict=False)
    return {name: round(score, 4) for name, score in pairs if name not in model.unlisted}


@dataclass(frozen=True)
class Hearing:
    """All the evidence in a recording."""

    model: Model
    stretches: list[Stretch]

    def detections(self, targets: Sequence[Target] | None = None) -> list[Detection]:
        return Decider(self.model, targets).decide(self.stretches)

    def scores(self) -> dict[str, float]:
        return _rank(self.model, self.stretches)


def hear(model: Model, rate: float, blocks: Iterable[Floats], *, exact: bool = False) -> Hearing:
    """`exact` turns off the shortcuts, as the reference for them."""
    return Hearing(model, list(_stretches(Listener(model, rate, exact=exact), blocks)))


def identify(model: Model, rate: float, blocks: Iterable[Floats]) -> dict[str, float]:
    """`Hearing.scores`, in constant memory. Empty if there is nothing to score."""
    return _rank(model, _stretches(Listener(model, rate), blocks))
