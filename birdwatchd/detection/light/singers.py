"""Gathers evidence over a run of phrases, and proposes the species that may be singing in it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from birdwatchd.detection.light.phrases import Phrase
from birdwatchd.detection.scores import best_partition, log_softmax, t_norm
from birdwatchd.models.elements.scoring import BACKGROUNDS
from birdwatchd.models.model import Calibration
from birdwatchd.tracks.binding import Floats

MAX_PAUSE_MS, MAX_RUN_MS = 4000, 20_000  # after either, the evidence starts afresh
EVIDENCE_MS = 7000  # older evidence may be of another bird
PAST_MS = 20_000  # what was heard fades so slowly, across runs: a bird that sings again is likelier real
MIN_SHARE = 0.1  # of the newest phrase, for a species to be worth judging
SLIGHT_WEIGHT = 0.3  # segments that weigh no more in all leave even a clear phrase in doubt
SINGERS = range(1, 4)  # classes at once
SHORTLIST = 4
BIC_PENALTY = 0.1
MIN_SINGER_MS = 60
# No cue counts against a bird because others sing too: recordings have one subject, but a wood has many.
CUES = ("lead", "presence", "past")
PRESENCE_DOUBT, LEAST_PAST = 0.003, 0.01  # keep the cues finite


@dataclass(frozen=True)
class Singer:
    bird: int
    score: float  # the t-norm
    cues: Floats  # in the order of CUES
    phrases: tuple[Phrase, ...]
    own: np.ndarray  # for each of their segments, whether it is this bird's


def fuse(phrase: Phrase, calibration: Calibration) -> Floats:
    """[segments, classes]: each segment's own scores, plus the second look at its phrase."""
    assert phrase.look is not None
    return calibration.track_weight * phrase.tracks + calibration.look_weight * phrase.look


def _lead(scores: Floats, bird: int) -> float:
    """Over the best of the other classes."""
    ranked = np.sort(scores)
    return scores[bird] - (ranked[-2] if scores[bird] == ranked[-1] else ranked[-1])


class Singers:
    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._recent: list[tuple[Phrase, Floats]] = []  # each with its fused segments
        self._start_ms = self._last_ms = 0
        self._past = np.zeros(1)  # each class's fading count of the phrases in which it was clear

    def add(self, phrase: Phrase, wanted: Callable[[int], bool]) -> list[Singer]:
        """The birds that have notes of their own in this phrase, and fit them better than the backgrounds do."""
        if phrase.look is None:
            return []
        now = phrase.end_ms
        if (
            not self._recent
            or now - self._recent[-1][0].end_ms > MAX_PAUSE_MS
            or now - self._start_ms > MAX_RUN_MS
        ):
            self._recent, self._start_ms = [], now
        fused = fuse(phrase, self._calibration)
        posteriors = np.exp(log_softmax(fused))
        claimed = phrase.weights @ posteriors
        # Judged on the segments that a class claims, so another singer's take nothing from it.
        clarity = phrase.weights @ posteriors**3 / (claimed + SLIGHT_WEIGHT)
        self._past = self._past * math.exp((self._last_ms - now) / PAST_MS) + clarity
        self._last_ms = now
        self._recent = [old for old in self._recent if now - old[0].end_ms < EVIDENCE_MS]
        self._recent.append((phrase, fused))
        likely = np.flatnonzero(claimed > MIN_SHARE * phrase.weights.sum()).tolist()
        birds = [bird for bird in likely if wanted(bird)]
        return self._judge(birds) if birds else []

    def _judge(self, birds: list[int]) -> list[Singer]:
        phrases, fused_parts = zip(*self._recent, strict=True)
        fused, weights = np.concatenate(fused_parts), np.concatenate([s.weights for s in phrases])
        singer = best_partition(
            fused * weights[:, None],
            np.concatenate([s.sounds["end_ms"] - s.sounds["start_ms"] for s in phrases], dtype=np.float32),
            sizes=SINGERS,
            penalty=BIC_PENALTY,
            min_length=MIN_SINGER_MS,
            shortlist=SHORTLIST,
        )
        singers, sizes = [], [len(s.weights) for s in phrases]
        for bird in birds:
            own = singer == bird
            if not own[-sizes[-1] :].any():
                continue
            shares = weights * own / weights[own].sum()
            scores = shares @ fused
            presence = shares @ np.exp([s.look[bird] for s in phrases]).repeat(sizes)
            cues = [
                _lead(scores, bird),
                math.log((presence + PRESENCE_DOUBT) / (1 - presence + PRESENCE_DOUBT)),
                math.log(self._past[bird] + LEAST_PAST),
            ]
            if scores[bird] > scores[-BACKGROUNDS:].max():
                singers.append(
                    Singer(bird, float(t_norm(scores)[bird]), np.array(cues, np.float32), phrases, own)
                )
        return singers
