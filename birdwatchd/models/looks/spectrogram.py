"""The picture that the second look's network sees."""

import numpy as np

from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats, floats, lib

HOP = 192  # samples: 8 ms
BANDS = 48
WINDOW_FRAMES = 384  # about 3 s
WINDOW_SAMPLES = (WINDOW_FRAMES - 1) * HOP + lib.BW_FFT
LOW_HZ, HIGH_HZ = 1000, 10000
KNEE_HZ = 2000  # bands are even in log(f + KNEE_HZ), which keeps the lowest a bin wide
FLOOR_BLOCK = 8  # frames
RANGE = 3e-5  # of the loudest power. Fainter detail tells only of the recorder and the codec.
SILENCE = 1e-16


def _positions() -> Floats:
    warped = np.log(np.arange(lib.BW_FFT // 2) * RATE / lib.BW_FFT + KNEE_HZ)
    low, high = np.log([LOW_HZ + KNEE_HZ, HIGH_HZ + KNEE_HZ])
    return ((warped - low) / (high - low) * (BANDS - 1)).astype(np.float32)


_POSITIONS = floats(_positions())


def band_power(samples: Floats) -> Floats:
    """Mono samples at RATE -> [frames, BANDS]."""
    frames = max(0, (len(samples) - lib.BW_FFT) // HOP + 1)
    power = np.empty((frames, BANDS), np.float32)
    lib.bw_spectrogram(floats(samples), frames, HOP, _POSITIONS, BANDS, floats(power))
    return power


def picture(power: Floats) -> Floats:
    """[FLOOR_BLOCK to WINDOW_FRAMES, BANDS] -> [2, WINDOW_FRAMES, BANDS], the same at any gain.

    One plane is the log of the power over each band's floor, and shows faint detail. The other is a root of
    the power, and shows the nearest singer. A short window is padded with silence in front.
    """
    blocks = len(power) // FLOOR_BLOCK
    means = np.full(FLOOR_BLOCK, 1 / FLOOR_BLOCK, np.float32) @ power[-blocks * FLOOR_BLOCK :].reshape(
        blocks, FLOOR_BLOCK, BANDS
    )
    floor = 3 * np.sort(means, axis=0)[blocks // 6]
    excess = np.maximum(power - floor, 0)
    top = excess.max() + SILENCE
    planes = np.zeros((2, WINDOW_FRAMES, BANDS), np.float32)
    planes[0, -len(power) :] = np.log(1 + excess * (1 / (floor + top * RANGE))) * 0.3
    planes[1, -len(power) :] = np.sqrt(np.sqrt(excess * (81 / top)))
    return planes
