"""Fits the fusion, the confidences and the default limits, on recordings that the scoring models have not met."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import expit
from tqdm import tqdm

from birdwatchd.corpus.manifest import Recording
from birdwatchd.detection.light.evidence import judge, phrases_of
from birdwatchd.detection.light.phrases import Phrase
from birdwatchd.detection.light.singers import CUES, Singers
from birdwatchd.detection.scores import log_softmax
from birdwatchd.evaluation.conditions import ready_to_mix
from birdwatchd.evaluation.metrics import Metrics, Trial, measure
from birdwatchd.models.model import Calibration, Model
from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats
from birdwatchd.training.data.augment import vary
from birdwatchd.training.data.takes import samples_of

# A few hundred recordings place a limit poorly, so it leaves the first of these only for a clear failure on them.
LIMITS = np.arange(85, 97, 2) / 100
MIN_PRECISION, MAX_STRANGER_ALERTS = 0.88, 0.05
# The prior that a small calibration set falls back on: a clear lead, kept up over several looks.
PRIOR_CUES = {"lead": 0.5, "presence": 0.5, "past": 0.7}
PRIOR_INTERCEPT = -0.5
PRIOR_STRENGTH, OFFSET_STRENGTH = 1.0, 10.0

Version = Literal["plain", "distant", "duet"]


@dataclass(frozen=True)
class ScoredRecording:
    recording: Recording
    label: int
    version: Version
    seconds: float
    phrases: list[Phrase]


def score_recordings(
    model: Model, recordings: Sequence[tuple[Recording, int]], jobs: int, *, altered_too: bool = True
) -> list[ScoredRecording]:
    """Runs the engine over labelled recordings, a distant take of each bird, and a duet with each target."""
    targets = [pair[0] for pair in recordings if pair[1] < len(model.birds)]

    def one(job: tuple[Recording, int]) -> list[ScoredRecording]:
        recording, label = job
        samples = samples_of(recording)
        rng = np.random.default_rng(len(samples))

        def heard(truth: Recording, version: Version, audio: Floats) -> ScoredRecording:
            return ScoredRecording(truth, label, version, len(audio) / RATE, phrases_of(model, RATE, audio))

        results = [heard(recording, "plain", samples)]
        if altered_too and recording.species and len(samples):
            results.append(heard(recording, "distant", vary(samples, True, rng)))
            if label < len(model.birds):
                other = targets[rng.integers(len(targets))]
                both = (other.species, *other.background_species, *recording.background_species)
                duet = np.add(*ready_to_mix([samples, samples_of(other)]))
                results.append(heard(replace(recording, background_species=both), "duet", duet))
        return results

    with ThreadPoolExecutor(jobs) as pool:
        results = tqdm(pool.map(one, recordings), "held-out recordings", len(recordings), disable=None)
        return [heard for result in results for heard in result]


def _fit_fusion(heard: Sequence[ScoredRecording]) -> Calibration:
    rows = [
        (s.weights @ s.tracks / s.weights.sum(), s.look, one.label, s.weights.sum() / total)
        for one in heard
        if one.version != "duet" and (total := sum(s.weights.sum() for s in one.phrases))
        for s in one.phrases
        if s.look is not None
    ]
    if not rows:
        return Calibration()
    tracks, looks, labels, weights = map(np.array, zip(*rows, strict=True))

    def loss(w: np.ndarray) -> float:
        right = log_softmax(w[0] * tracks + w[1] * looks)[np.arange(len(labels)), labels]
        # The floor is for phrases of some other bird than the label's; the last term, for tiny sets.
        return -weights @ np.logaddexp(right, np.log(0.01)) + 0.1 * ((w - 1) ** 2).sum()

    track_weight, look_weight = minimize(loss, [0.5, 1], bounds=[(0.05, 20)] * 2).x.round(3).tolist()
    return Calibration(track_weight, look_weight)


def _fit_confidence(model: Model, fusion: Calibration, heard: Sequence[ScoredRecording]) -> Calibration:
    """Logistic regression. Each pair of a recording and a species weighs about the same, as in the metrics."""
    birds, rows = len(model.birds), []
    for one in heard:
        singers = Singers(fusion)
        found = [c for phrase in one.phrases for c in singers.add(phrase, lambda bird: bird < birds)]
        repeats = Counter(candidate.bird for candidate in found)
        for c in found:
            held = (
                c.bird == one.label or model.birds[c.bird].scientific_name in one.recording.background_species
            )
            rows.append([c.bird, held, repeats[c.bird] ** -0.5, *c.cues, 1])
    table = np.array(rows).reshape(-1, len(CUES) + 4)
    bird, right, weight, cues = table[:, 0].astype(int), table[:, 1], table[:, 2], table[:, 3:]
    prior = np.array([*(PRIOR_CUES[name] for name in CUES), PRIOR_INTERCEPT, *[0] * birds])
    strength = np.repeat([PRIOR_STRENGTH, OFFSET_STRENGTH], [cues.shape[1], birds])

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        odds = cues @ w[:-birds] + w[-birds:][bird]
        error = weight * (expit(odds) - right)
        value = weight @ (np.logaddexp(0, odds) - right * odds) + strength @ (w - prior) ** 2 / 2
        return value, np.concatenate([error @ cues, np.bincount(bird, error, birds)]) + strength * (w - prior)

    fitted = minimize(loss, prior, jac=True, method="L-BFGS-B").x.round(4).tolist()
    intercept, *own = fitted[len(CUES) :]
    offsets = [round(intercept + one, 4) for one in own]
    return replace(fusion, cue_weights=fitted[: len(CUES)], offsets=offsets, intercept=intercept)


def trials(model: Model, heard: Sequence[ScoredRecording]) -> list[Trial]:
    """Of the recordings as they are."""
    birds = len(model.birds)
    return [
        Trial(
            kind="target" if one.label < birds else "stranger" if one.label == birds else "non-bird",
            species=model.birds[one.label].scientific_name if one.label < birds else one.recording.species,
            background_species=one.recording.background_species,
            birds_possible=one.recording.birds_possible,
            seconds=one.seconds,
            scores=judged.scores,
            detections=tuple((d.species.scientific_name, d.confidence) for d in judged.detections),
        )
        for one in heard
        if one.version == "plain"
        for judged in [judge(model, one.phrases)]
    ]


def calibrate(model: Model, heard: Sequence[ScoredRecording]) -> tuple[Model, Metrics]:
    """The model with its calibration and limits, and its figures on `heard`."""
    model = replace(model, calibration=_fit_confidence(model, _fit_fusion(heard), heard))
    for limit in LIMITS.tolist():
        model = replace(model, birds=[replace(bird, min_confidence=limit) for bird in model.birds])
        metrics = measure(trials(model, heard), [bird.scientific_name for bird in model.birds])
        precise = metrics.precision is None or metrics.precision.value >= MIN_PRECISION
        if precise and (
            metrics.stranger_alerts is None or metrics.stranger_alerts.value <= MAX_STRANGER_ALERTS
        ):
            break
    return model, metrics
