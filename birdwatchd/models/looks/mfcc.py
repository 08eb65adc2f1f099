"""The cepstral front end of Graciarena et al. (2010): MFCCs of the frames in which a bird is active."""

from functools import cache
from typing import Literal

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

HOP_S = 0.01
CEPSTRA = 13
DIMENSIONS = 3 * CEPSTRA  # with deltas and accelerations
DELTA_REACH = 2  # frames on each side
DYNAMIC_RANGE = 1e-8  # under the strongest band; relative, so that the level does not matter
LOWEST_SONG_HZ = 1_000
QUIET_AND_LOUD = (20, 99)  # percentiles of the frames' levels
LEAST_RISE_DB = 3
SHORTEST_CALL_FRAMES = 3


class FrontEnd(msgspec.Struct, frozen=True):
    """The defaults are the paper's best."""

    frame_ms: int = 25
    filters: int = 41
    low_hz: int = 100
    high_hz: int = 13_000  # or half the sample rate, if that is less
    scale: Literal["mel", "linear"] = "mel"


def features(samples: np.ndarray, rate: int, front: FrontEnd) -> np.ndarray:
    """(active frames, DIMENSIONS), normalised over this utterance. Empty if nothing stands out."""
    return from_spectra(power_spectra(samples, rate, front.frame_ms), rate, front)


def power_spectra(samples: np.ndarray, rate: int, frame_ms: int) -> np.ndarray:
    """(frames, bins) of Hamming windows every HOP_S."""
    length = rate * frame_ms // 1000
    size = 1 << (length - 1).bit_length()
    if len(samples) < length:
        return np.zeros((0, size // 2 + 1), np.float32)
    frames = sliding_window_view(samples, length)[:: round(HOP_S * rate)]
    # numpy keeps to its vectorised single-precision FFT only if it scales the result and need not pad.
    padded = np.zeros((len(frames), size), np.float32)
    np.multiply(frames, np.hamming(length).astype(np.float32), out=padded[:, :length])
    return np.abs(np.fft.rfft(padded, norm="ortho")) ** 2


def from_spectra(spectra: np.ndarray, rate: int, front: FrontEnd) -> np.ndarray:
    """The rest of `features`, for front ends that share a frame length."""
    bank, centres_hz = filter_bank(front, rate, spectra.shape[1])
    energies = spectra @ bank
    if not energies.any():
        return np.zeros((0, DIMENSIONS), np.float32)
    energies = energies / energies.max() + np.float32(DYNAMIC_RANGE)
    cepstra = np.log(energies) @ _cosines(front.filters)
    slopes = deltas(cepstra)
    kept = np.hstack([cepstra, slopes, deltas(slopes)])[active(energies[:, centres_hz >= LOWEST_SONG_HZ])]
    if not len(kept):
        return kept
    return (kept - kept.mean(axis=0)) / (kept.std(axis=0) + np.float32(1e-3))


@cache
def filter_bank(front: FrontEnd, rate: int, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Triangular filters as (bins, filters), and their centres in Hz."""
    low, high, count = front.low_hz, min(front.high_hz, rate / 2), front.filters + 2
    # Even steps in mel are even ratios in 700 Hz + f.
    mel = np.geomspace(700 + low, 700 + high, count) - 700
    edges = mel if front.scale == "mel" else np.linspace(low, high, count)
    hz = np.linspace(0, rate / 2, bins)
    bank = [np.interp(hz, edges[k : k + 3], (0, 1, 0)) for k in range(front.filters)]
    return np.array(bank, np.float32).T, edges[1:-1]


def deltas(values: np.ndarray) -> np.ndarray:
    """The slope of a line fitted to each frame and its neighbours."""
    offsets = np.arange(-DELTA_REACH, DELTA_REACH + 1, dtype=np.float32)
    padded = np.pad(values, ((DELTA_REACH, DELTA_REACH), (0, 0)), mode="edge")
    return sum(padded[k : k + len(values)] * offset for k, offset in enumerate(offsets)) / (offsets @ offsets)


def active(energies: np.ndarray) -> np.ndarray:
    """Which frames of (frames, bands) are nearer, in dB, to the loud ones than to the quiet ones."""
    # Each band is measured against its own floor, so that rumble or a cricket does not hide a faint song.
    floors = np.sort(energies, axis=0)[len(energies) * QUIET_AND_LOUD[0] // 100]
    level_db = 10 * np.log10((energies / floors).mean(axis=1))
    quiet, loud = np.percentile(level_db, QUIET_AND_LOUD)
    above = level_db > quiet + max((loud - quiet) / 2, LEAST_RISE_DB)
    if len(above) < SHORTEST_CALL_FRAMES:
        return np.zeros_like(above)
    run = np.ones(SHORTEST_CALL_FRAMES)
    return np.convolve(np.convolve(above, run, "valid") == len(run), run) > 0


@cache
def _cosines(filters: int) -> np.ndarray:
    return np.cos(np.pi / filters * np.outer(np.arange(filters) + 0.5, np.arange(CEPSTRA))).astype(np.float32)
