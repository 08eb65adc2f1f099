"""Synthetic tonal sounds that are not birds. Collections of real noise hold too few of them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats

SECONDS = 7
Curve = NDArray[np.float64]
Rng = np.random.Generator
TIME = np.arange(SECONDS * RATE) / RATE


def _between(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _wander(rng: Rng, per_second: float) -> Curve:
    knots = int(SECONDS * per_second) + 2
    return np.interp(TIME, np.linspace(0, SECONDS, knots), rng.normal(size=knots))


def _pulses(per_second: float, duty: float) -> Curve:
    return (TIME * per_second % 1 < duty).astype(float)


def _siren(rng: Rng) -> tuple[Curve, Curve]:
    angle = 2 * np.pi * _between(rng, 0.1, 14) * TIME + rng.uniform(0, 7)
    shape = [np.sin(angle), signal.square(angle), signal.sawtooth(angle, rng.choice([0, 0.2, 0.5, 0.8, 1]))]
    hz = _between(rng, 500, 3500) * (1 + rng.uniform(0.05, 0.45) * shape[rng.integers(3)])
    return hz, _pulses(_between(rng, 0.3, 3), rng.choice([0.6, 1, 1, 1]))


def _beeps(rng: Rng) -> tuple[Curve, Curve]:
    rate = _between(rng, 0.6, 14)
    pitches = _between(rng, 800, 7000) * np.exp(rng.uniform(-0.3, 0.3, rng.choice([1, 1, 2, 3, 6])))
    gate = _pulses(rate, rng.uniform(0.1, 0.9)) * _pulses(rate / rng.integers(3, 10), rng.choice([0.5, 1]))
    ringing = np.exp(-(TIME * rate % 1) * rng.choice([0, 0, 5]))
    return pitches[(TIME * rate).astype(int) % len(pitches)], gate * ringing


def _squeak(rng: Rng) -> tuple[Curve, Curve]:
    rate = _between(rng, 0.3, 4)
    stroke = TIME * rate % 1 / rng.uniform(0.15, 0.7)
    glide = rng.normal(0, 0.15) * stroke + rng.normal(0, 0.12) * np.sin(np.pi * stroke)
    rough = _between(rng, 0.002, 0.02) * _wander(rng, _between(rng, 30, 400))
    hz = _between(rng, 700, 6000) * np.exp(glide * (stroke < 1) + rough + 0.04 * _wander(rng, 2))
    envelope = np.sin(np.pi * np.minimum(stroke, 1)).clip(0) ** rng.uniform(0.2, 1.5)
    return hz, envelope * np.exp(rng.uniform(0, 0.6) * _wander(rng, _between(rng, 10, 200)))


def _insect(rng: Rng) -> tuple[Curve, Curve]:
    rate = _between(rng, 12, 120)
    pulse = TIME * rate % 1 / rng.uniform(0.4, 0.9)
    hz = _between(rng, 2200, 9500) * (1 - rng.uniform(0, 0.08) * pulse + 0.003 * _wander(rng, 300))
    chirps = _pulses(rate / rng.integers(5, 40), rng.choice([rng.uniform(0.15, 0.7)] * 3 + [1]))
    return hz, np.sin(np.pi * np.minimum(pulse, 1)).clip(0) * chirps


def _whine(rng: Rng) -> tuple[Curve, Curve]:
    hz = _between(rng, 300, 8000) * np.exp(_between(rng, 0.0005, 0.2) * _wander(rng, _between(rng, 0.2, 3)))
    return hz, np.where(rng.uniform(0, 3) < TIME, np.exp(rng.uniform(0, 1) * _wander(rng, 2)), 0)


KINDS: list[Callable[[Rng], tuple[Curve, Curve]]] = [_siren, _beeps, _squeak, _insect, _whine, _squeak]


def synthesise(index: int) -> Floats:
    """The same clip for the same index: one or two sources of one kind, with harmonics, over a hiss."""
    rng = np.random.default_rng(index)
    clip = rng.standard_normal(len(TIME), np.float32) * _between(rng, 1e-3, 0.3)
    for loudness in (1, rng.uniform(0.1, 1))[: rng.choice([1, 1, 2])]:
        hz, envelope = KINDS[index % len(KINDS)](rng)
        smoothing = np.exp(-1 / (RATE * _between(rng, 3e-4, 5e-3)))
        envelope = np.roll(
            signal.lfilter([1 - smoothing], [1, -smoothing], envelope), shift := rng.integers(RATE)
        )
        hz = np.roll(hz, shift)
        phase = (2 * np.pi * (np.cumsum(hz / RATE) % 1)).astype(np.float32)
        slope = rng.choice([0.5, 1, 2, 4, 8])
        for harmonic in range(1, min(10, int(RATE / 2 / hz.min())) + 1, rng.integers(1, 3)):
            audible = hz * harmonic < RATE / 2
            clip += loudness * harmonic**-slope * envelope * audible * np.sin(harmonic * phase)
    return clip * 0.05
