"""The phrases of a whole recording, kept so that training can judge them under one calibration after another."""

from dataclasses import dataclass

from birdwatchd.detection.bouts.decider import Decider
from birdwatchd.detection.intake import Intake
from birdwatchd.detection.light.phrases import Phrase, PhraseScorer
from birdwatchd.detection.light.recogniser import LightRecogniser, MeanPosterior
from birdwatchd.detection.records import Bout
from birdwatchd.detection.scope import EVERYWHERE
from birdwatchd.models.model import Model
from birdwatchd.tracks.binding import Floats


def phrases_of(model: Model, rate: float, samples: Floats) -> list[Phrase]:
    intake, scorer = Intake(rate, model.tracker), PhraseScorer(model)
    phrases = [phrase for piece in intake.process(samples) for phrase in scorer.process(piece)]
    return phrases + scorer.process(intake.flush())


@dataclass(frozen=True)
class Judgement:
    """What the engine makes of some phrases."""

    detections: list[Bout]
    scores: dict[str, float]


def judge(model: Model, phrases: list[Phrase]) -> Judgement:
    decider, ranking = Decider(model, EVERYWHERE), MeanPosterior(model)
    decider.start(recogniser := LightRecogniser(model, ranking))
    events = decider.decide(recogniser.judge(phrases, decider.wants), last=True)
    detections = [one for one in events if isinstance(one, Bout)]
    scores = ranking.scores()
    return Judgement(detections, {} if scores is None else decider.named(scores))
