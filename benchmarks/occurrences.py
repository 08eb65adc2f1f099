"""A sound as a station hears it again and again: never twice the same."""

import csv

import numpy as np
import soxr

from birdwatchd.audio.files import read_audio
from birdwatchd.evaluation.conditions import at_level, reverberate

RATE, SECONDS = 48_000, 6
SPEED, SOUND_DBFS, NIGHT_DBFS = 0.03, (-45, -30), -55


def nights(corpus):
    """The forest's clips from midnight to three in which no bird was heard."""
    with (corpus / "field.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:12]
    return [read_audio(corpus / row["path"], RATE) for row in rows if not row["model_labelled_species"]]


def occurrence(samples, beds, rng):
    """Some passage of the samples, at another speed and level, half the time with an echo, in the forest."""
    length = SECONDS * RATE
    passage = samples[rng.integers(max(len(samples) - length, 1)) :][:length]
    passage = soxr.resample(passage, RATE * (1 + rng.uniform(-SPEED, SPEED)), RATE, quality="LQ")
    if rng.random() < 0.5:
        passage = reverberate(passage, RATE, rng)
    heard = at_level(beds[rng.integers(len(beds))][:length], NIGHT_DBFS).astype(np.float32)
    heard[: len(passage)] += at_level(passage, rng.uniform(*SOUND_DBFS))[:length]
    return heard
