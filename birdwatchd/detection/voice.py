"""Whether somebody speaks in a clip.

BirdNET's class for voices misses much speech that birds sing over, and the light models have none. So a clip is
also searched for what marks a voice: rows of harmonics that come and go, at the pitch of speech.
"""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from birdwatchd.models.birdnet.look import RATE as FULL_RATE
from birdwatchd.models.birdnet.look import WINDOW_SAMPLES, BirdnetLook
from birdwatchd.models.model import Model
from birdwatchd.tracks.binding import Floats

RATE, FRAME, HOP, FFT = 4000, 200, 64, 1024
PITCHES_HZ = np.geomspace(75, 360, 110)
HARMONICS, TOP_HZ = 8, 1500
IGNORED = 2  # of the clearest harmonics: an owl or a dove has as many
MOST_DB = 12  # that one harmonic counts for
RANGE_DB = 20  # under a frame's strongest peak, where harmonics stop counting
SYLLABLE = 5  # frames over which the pitch glides
VOICED_FRAMES = 8  # the best so many decide
MIN_VOICING = 9
LIGHT_VOICING = (
    6  # a light model has no second opinion, and reports no crows or ducks, which come near a voice
)
MIN_LOGIT = -3  # of BirdNET's class for voices
HINT_LOGIT, HINT_VOICING = -5.5, 4.5  # less of each is enough if both are there


def voicing(samples: Floats) -> float:
    """Mono at FULL_RATE -> dB by which harmonics stand out in its most voiced syllables, summed over them."""
    low = np.pad(soxr.resample(samples, FULL_RATE, RATE), FRAME)
    frames = sliding_window_view(low, FRAME)[::HOP] * np.hanning(FRAME).astype(np.float32)
    power = abs(np.fft.rfft(frames, FFT)).T ** 2
    # What is steady, such as an engine's harmonics, is no voice.
    floor = 3 * np.quantile(power, 0.4, axis=1, keepdims=True) + 1e-6 * power.max() + 1e-30
    # An owl's harmonics are far under its fundamental, and those of a voice are not.
    floor = floor + 10 ** (-RANGE_DB / 10) * np.maximum(power - 3 * floor, 0).max(0)
    level = 10 * np.log10(1 + power / floor)
    total = np.zeros((HARMONICS, len(PITCHES_HZ), len(frames)), np.float32)
    for number, heights in enumerate(total, 1):
        below, on, above = (
            level[np.rint(np.minimum(PITCHES_HZ * (number + side), TOP_HZ) * FFT / RATE).astype(int)]
            for side in (-0.5, 0, 0.5)
        )
        heights[:] = (on - np.maximum(below, above)).clip(-MOST_DB / 4, MOST_DB)
    score = np.sort(total, axis=0)[:-IGNORED].sum(0)
    path = score
    for _ in range(SYLLABLE - 1):
        nearby = sliding_window_view(np.pad(path, ((2, 2), (1, 0)))[:, :-1], 5, axis=0).max(-1)
        path = score + nearby
    return float(np.sort(path.max(0))[-VOICED_FRAMES:].mean() / SYLLABLE)


def _voice_logit(look: BirdnetLook, samples: Floats) -> float:
    spare = max(len(samples) - WINDOW_SAMPLES, 0)
    starts = np.linspace(0, spare, 1 - -spare // (WINDOW_SAMPLES * 2 // 3)).astype(int)
    windows = (look.embed(look.draw(samples[start : start + WINDOW_SAMPLES])).mean(0) for start in starts)
    return float(look.logits(windows, look.voice).max())


def holds_voice(model: Model, samples: Floats) -> bool:
    """Mono at FULL_RATE. In doubt it says yes."""
    samples = np.nan_to_num(samples, posinf=0, neginf=0)
    voiced = voicing(samples)
    if not model.birdnet:
        return voiced >= LIGHT_VOICING
    if voiced >= MIN_VOICING:
        return True
    return _voice_logit(model.birdnet, samples) >= (HINT_LOGIT if voiced >= HINT_VOICING else MIN_LOGIT)
