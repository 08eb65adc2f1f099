"""Draws the spectrogram windows that the second look learns from, each time mixed and bent anew."""

from collections.abc import Iterator, Sequence

import numpy as np

from birdwatchd.models.looks.spectrogram import BANDS, HOP, WINDOW_FRAMES, picture
from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.training.data.sampling import take_shares
from birdwatchd.training.data.takes import POWER_OF_CODE, Take

FRAME_MS = 1000 * HOP / RATE
TEMPO_RANGE = 0.25  # of the tempo, either way
SHIFT, SPAN = 1.3, 0.06  # deviations of the pitch, in bands, and of its range
DUET, NEIGHBOUR, NOISE, ECHO, SHORT, MASK = 0.45, 0.25, 0.5, 0.25, 0.08, 0.8  # how often each change is made


def window(take: Take, rng: np.random.Generator, *, bend: bool = True) -> Floats:
    """[frames, BANDS] of unit mean power around a foreground segment, or anywhere if there is none."""
    end = rng.uniform(0, len(take.codes))
    if len(take.foreground):
        record = take.records[take.foreground[rng.integers(len(take.foreground))]]
        end = (record["start"] + record["frames"]) / FRAME_MS + rng.uniform(0, 0.75) * WINDOW_FRAMES
    tempo = np.exp(rng.uniform(-TEMPO_RANGE, TEMPO_RANGE)) if bend else 1
    end = min(max(end, WINDOW_FRAMES * tempo), len(take.codes))
    rows = (end - 1 - np.arange(WINDOW_FRAMES)[::-1] * tempo).astype(int) % len(take.codes)
    power = POWER_OF_CODE.take(take.codes[rows])
    if bend:
        bands = np.arange(BANDS)
        source = np.clip(
            bands + rng.normal(0, SHIFT) + rng.normal(0, SPAN) * (bands - BANDS / 2), 0, BANDS - 1
        )
        gains = np.exp(np.interp(bands, np.linspace(0, BANDS, 5), rng.normal(0, 0.8, 5)))
        power = power @ (np.maximum(1 - abs(bands[:, None] - source), 0) * gains).astype(np.float32)
    return power * (1 / power.mean())


def _echo(power: Floats, rng: np.random.Generator) -> Floats:
    fade = np.float32(10 ** (-6 * FRAME_MS / 1000 / rng.uniform(0.3, 1.5)))
    tail = power * np.float32(10 ** rng.uniform(-1, 0.5) * (1 - fade))
    for lag in 2 ** np.arange(7):  # each pass doubles the length of the exponential tail
        tail[lag:] += tail[:-lag] * max(float(fade**lag), 1e-9)
    return power + tail * np.roll(_SPECKLE, rng.integers(WINDOW_FRAMES), axis=0)


_SPECKLE = np.random.default_rng(0).gamma(2, 0.5, (WINDOW_FRAMES, BANDS)).astype(np.float32)


def scenes(
    takes: Sequence[Take], labels: Ints, species: int, rng: np.random.Generator
) -> Iterator[tuple[Floats, int, int, float]]:
    """Pictures without end, each with the two takes that sing in it and the first one's share of the label."""
    usable = np.array([len(take.codes) > 0 for take in takes])
    cumulative = np.cumsum(take_shares(takes, labels, species) * usable)
    noises = [
        take
        for take, label, ok in zip(takes, labels, usable, strict=True)
        if ok and label > species and not take.recording.synthetic
    ]

    def draw() -> int:
        return int(np.searchsorted(cumulative, rng.uniform(0, cumulative[-1]), "right"))

    while True:
        first = second = draw()
        power, share = window(takes[first], rng), 1.0
        company = rng.random()
        if labels[first] <= species and company < DUET + NEIGHBOUR:
            other = draw()
            level_db = rng.uniform(-10, 0) if company < DUET else rng.uniform(-28, -13)
            power += window(takes[other], rng) * 10 ** (level_db / 10)
            if company < DUET and labels[other] <= species:
                second, share = other, 1 / (1 + 10 ** (level_db / 30))
        if rng.random() < ECHO:
            power = _echo(power, rng)
        if noises and rng.random() < NOISE:
            power += window(noises[rng.integers(len(noises))], rng) * 10 ** rng.uniform(-2.5, 0)
        if rng.random() < SHORT:  # as at the start of a stream
            power = power[: rng.integers(WINDOW_FRAMES // 2, WINDOW_FRAMES)]
        planes = picture(power)
        if rng.random() < MASK:
            frame, band = rng.integers(WINDOW_FRAMES), rng.integers(BANDS)
            planes[:, frame : frame + rng.integers(40)] = 0
            planes[:, :, band : band + rng.integers(6)] = 0
        yield planes, first, second, share
