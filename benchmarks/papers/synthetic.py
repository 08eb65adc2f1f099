"""Pairs of made-up species, each of which only one more part of the paper's system can tell apart."""

import numpy as np
import soundfile

from birdwatchd.corpus.manifest import Recording
from birdwatchd.tracks import RATE

NOTE_MS, PERIOD_MS = (90, 130), 300
RUBATO = (0.6, 1.4)  # each step's length, against the others'
SWING_HZ, JITTER_HZ = 600, 30
NOISE, AMPLITUDE = 0.001, 0.1
EVEN, SWELLING, FADING = (1, 1), (0.5, 1), (1, 0.5)
# Each species has notes, as pitches in steps around its own, and a loudness over the note.
PAIRS = {
    "pitch": [(2500, [(0, 0)], EVEN), (3000, [(0, 0)], EVEN)],
    # The same frames, in another order.
    "order": [
        (4500, [(0, 0, 0, 1, 0, 0, 0, -1, 0, 0, 0)], EVEN),
        (4500, [(0, 0, 0, -1, 0, 0, 0, 1, 0, 0, 0)], EVEN),
    ],
    # The same beginnings and the same ends, joined otherwise: the paper's Figure 3.
    "pairing": [
        (6500, [(1, 0, 0, -1), (-1, 0, 0, 1)], EVEN),
        (6500, [(1, 0, 0, 1), (-1, 0, 0, -1)], EVEN),
    ],
    "loudness": [(8500, [(0, 0)], SWELLING), (8500, [(0, 0)], FADING)],
}


def song(centre_hz, notes, loudness, count, rng):
    samples = rng.normal(0, NOISE, (count + 1) * PERIOD_MS * RATE // 1000)
    for number in range(1, count + 1):
        time = np.linspace(0, 1, int(rng.uniform(*NOTE_MS) * RATE / 1000))
        pitches = notes[number % len(notes)]
        steps = np.cumsum([0, *rng.uniform(*RUBATO, len(pitches) - 1)])
        hz = SWING_HZ * np.interp(time, steps / steps[-1], pitches)
        phase = 2 * np.pi * np.cumsum(rng.normal(centre_hz, JITTER_HZ) + hz) / RATE
        note = AMPLITUDE * np.interp(time, (0, 1), loudness) * np.sin(phase)
        samples[number * PERIOD_MS * RATE // 1000 :][: len(note)] += note
    return samples


def write(folder, notes):
    """One recording of so many notes for each species. Pair p of PAIRS gets the labels 2 p and 2 p + 1."""
    rng, recordings = np.random.default_rng(0), []
    for label, species in enumerate(one for pair in PAIRS.values() for one in pair):
        soundfile.write(folder / f"{label}.wav", song(*species, notes, rng), RATE)
        recordings.append(Recording(folder / f"{label}.wav", f"Avis {label}", fold=label % 2))
    return recordings
