"""Calibration, on made-up phrases whose truth is known."""

from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from birdwatchd.corpus.manifest import Recording
from birdwatchd.detection.light.evidence import judge
from birdwatchd.detection.light.phrases import Phrase
from birdwatchd.detection.scores import log_softmax
from birdwatchd.detection.sounds import SOUND, Sound
from birdwatchd.training.calibration import LIMITS, ScoredRecording, calibrate

NOTES = np.array(
    [Sound(900, n * 200, n * 200 + 100, 4000, 3900, 4100, 30, 1, -30, 0, n) for n in range(4)], SOUND
)


def recordings(model, seed, track_lift, look_lift, count=600):
    """One phrase each. Its true class stands so many standard deviations above the others."""
    rng, classes, heard = np.random.default_rng(seed), len(model.elements.repertoires), []
    for label in rng.integers(len(model.birds), size=count).tolist():
        tracks, look = (
            log_softmax(2 * (rng.normal(size=classes) + lift * (np.arange(classes) == label))).astype(
                np.float32
            )
            for lift in (track_lift, look_lift)
        )
        phrase = Phrase(
            1000, NOTES, NOTES["weight"], np.tile(tracks, (4, 1)), np.zeros((4, classes), int), look
        )
        recording = Recording(Path("made up"), model.birds[label].scientific_name)
        heard.append(ScoredRecording(recording, label, "plain", 1, [phrase]))
    return heard


def test_confidences_are_probabilities_on_new_recordings(model):
    calibrated, _ = calibrate(model, recordings(model, 0, 2, 2))
    lenient = replace(calibrated, birds=[replace(bird, min_confidence=0) for bird in model.birds])
    confidence, right = np.array(
        [
            (bout.confidence, bout.scientific_name == one.recording.species)
            for one in recordings(model, 1, 2, 2)
            for bout in judge(lenient, one.phrases).detections
        ]
    ).T
    for band in (confidence < 0.7, confidence >= 0.7):
        assert band.sum() > 100
        assert right[band].mean() == pytest.approx(confidence[band].mean(), abs=0.07)
    assert right[confidence >= 0.7].mean() > right[confidence < 0.7].mean() + 0.3


def test_a_look_that_knows_nothing_gets_little_weight(model):
    calibration = calibrate(model, recordings(model, 0, 3, 0, 200))[0].calibration
    assert calibration.look_weight < calibration.track_weight / 10


def test_the_limit_rises_only_when_strangers_pass_it(model):
    own = recordings(model, 0, 4, 4, 200)
    strangers = [
        ScoredRecording(Recording(Path("made up"), "Strix aluco"), len(model.birds), "plain", 1, one.phrases)
        for one in own[:10]
    ]
    limits = [calibrate(model, heard)[0].birds[0].min_confidence for heard in (own, own + strangers)]
    assert limits[0] == LIMITS[0] < limits[1]
