"""The engine's two halves, applied to one whole recording."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from birdwatchd.detection.bouts import fuse
from birdwatchd.detection.decider import Decider
from birdwatchd.detection.phrases import Phrase, PhraseScorer
from birdwatchd.detection.records import Detection
from birdwatchd.detection.scores import log_softmax
from birdwatchd.models.model import Model
from birdwatchd.models.species import Target
from birdwatchd.tracks.binding import Floats

LOUDNESS_DB = 30  # a segment so much louder counts ten times: the subject of a recording is the nearest bird
PHRASE_FLOOR = 0.03  # the least that one phrase says for a class
SHARPNESS = 2  # a recording says more than its average phrase, but far less than their sum
BACKGROUND_PRIOR = 0.01  # whoever asks for a ranking expects a known bird


def _phrases(scorer: PhraseScorer, blocks: Iterable[Floats]) -> Iterator[Phrase]:
    for block in blocks:
        yield from scorer.process(block)
    yield from scorer.flush()


def _rank(model: Model, phrases: Iterable[Phrase]) -> dict[str, float]:
    """Log odds of each species against the others, from its mean log posterior: one scale for all files."""
    total, weight = np.zeros(len(model.elements.repertoires)), 0.0
    for phrase in phrases:
        if phrase.look is not None:
            weights = phrase.weights * 10 ** (phrase.records["level_db"].astype(float) / LOUDNESS_DB)
            posterior = np.exp(log_softmax(weights @ fuse(phrase, model.calibration) / weights.sum()))
            total += weights.sum() * np.log(posterior + PHRASE_FLOOR)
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
class Evidence:
    """All the evidence in a recording."""

    model: Model
    phrases: list[Phrase]

    def detections(self, targets: Sequence[Target] | None = None) -> list[Detection]:
        return Decider(self.model, targets).decide(self.phrases)

    def scores(self) -> dict[str, float]:
        return _rank(self.model, self.phrases)


def gather_evidence(model: Model, rate: float, blocks: Iterable[Floats], *, exact: bool = False) -> Evidence:
    """`exact` turns off the shortcuts, as the reference for them."""
    return Evidence(model, list(_phrases(PhraseScorer(model, rate, exact=exact), blocks)))


def identify(model: Model, rate: float, blocks: Iterable[Floats]) -> dict[str, float]:
    """`Evidence.scores`, in constant memory. Empty if there is nothing to score."""
    return _rank(model, _phrases(PhraseScorer(model, rate), blocks))
