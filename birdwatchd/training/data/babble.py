"""Made-up songs and calls of no species. They show a network what sound outdoors is like in general."""

import numpy as np

from birdwatchd.models.birdnet.look import RATE, WINDOW_SAMPLES
from birdwatchd.tracks.binding import Floats

SILENT_SHARE = 0.12  # of the scenes: they are weather alone


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _note(rng: np.random.Generator, hz: float) -> Floats:
    """A whistle, a buzz or a rasp."""
    seconds = np.arange(int(_between(rng, 0.02, 0.45) * RATE)) / RATE
    knots = np.linspace(0, seconds[-1], rng.integers(2, 6))
    octaves = np.interp(seconds, knots, rng.normal(0, _between(rng, 0.03, 0.5), len(knots)))
    if rng.random() < 0.3:
        octaves += rng.uniform(0.02, 0.2) * np.sin(2 * np.pi * _between(rng, 20, 250) * seconds)
    if rng.random() < 0.2:
        octaves += rng.normal(0, 0.5, len(seconds) // 8 + 1).repeat(8)[: len(seconds)]
    pitch = hz * 2 ** (octaves + rng.normal(0, 0.25))
    phase = (2 * np.pi * np.cumsum(pitch) / RATE).astype(np.float32)
    harmonics = rng.uniform(0.2, 1, 5) if rng.random() < 0.25 else [1, 0.03]
    partials = [level * np.sin(k * phase) * (k * pitch < RATE / 2) for k, level in enumerate(harmonics, 1)]
    return np.sum(partials, axis=0) * np.hanning(len(seconds)) ** rng.uniform(0.3, 1)


def _song(rng: np.random.Generator) -> Floats:
    hz = _between(rng, 2000, 7500) if rng.random() < 0.75 else _between(rng, 300, 2000)
    samples, at = np.zeros(2 * WINDOW_SAMPLES, np.float32), int(rng.uniform(0, 1.2) * RATE)
    end = min(at + rng.uniform(0.4, 3) * RATE, WINDOW_SAMPLES)
    while at < end:
        note, pause = _note(rng, hz) * rng.uniform(0.3, 1), int(_between(rng, 0.01, 0.3) * RATE)
        for _ in range(rng.choice([1, 1, 2, 4, 10])):
            if at < end:
                samples[at : at + len(note)] += note
                at += len(note) + pause
    return samples[:WINDOW_SAMPLES]


def scene(seed: int) -> Floats:
    """One of BirdNET's windows: a singer or two, with an echo, in noise."""
    rng = np.random.default_rng(seed)
    voices = _song(rng) + _song(rng) * rng.choice([0, 0.05, 0.2])
    seconds, hz = np.arange(WINDOW_SAMPLES) / RATE, np.fft.rfftfreq(WINDOW_SAMPLES, 1 / RATE)
    echo = rng.standard_normal(WINDOW_SAMPLES) * np.exp(-seconds / rng.uniform(0.03, 0.2))
    echo *= _between(rng, 0.05, 1) / np.linalg.norm(echo)
    noise = np.fft.rfft(rng.standard_normal(WINDOW_SAMPLES)) * np.maximum(hz, 100) ** rng.uniform(-1.2, -0.2)
    sound = np.fft.rfft(voices) * (1 + np.fft.rfft(echo)) * (rng.random() > SILENT_SHARE)
    sound += noise * (_between(rng, 0.03, 1.5) * (np.linalg.norm(sound) or 1) / np.linalg.norm(noise))
    return np.fft.irfft(sound).astype(np.float32)
