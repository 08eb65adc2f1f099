"""Samples that a program hands over, as soundfile, librosa, scipy and sounddevice lay them out."""

import numpy as np
from numpy.typing import ArrayLike

from birdwatchd.audio.channels import check_channel
from birdwatchd.audio.files import MAX_RATE, MIN_RATE, AudioFile
from birdwatchd.errors import InputError, UsageError

MAX_CHANNELS = 64
_CHUNK_FRAMES = 1 << 16


def check_rate(rate: float | None) -> int:
    if rate is None or not MIN_RATE <= rate <= MAX_RATE or rate % 1:
        raise UsageError(f"samples need their rate: a whole number of Hz from {MIN_RATE} to {MAX_RATE}")
    return int(rate)


def _laid_out(samples: ArrayLike) -> np.ndarray:
    """(frames, channels), with no copy."""
    array = np.asarray(samples)
    if array.dtype.kind != "f" and array.dtype.name not in ("int16", "int32", "uint8"):
        raise InputError(f"samples must be floats, int16, int32 or uint8, and these are {array.dtype}")
    if array.ndim == 1:
        return array[:, None]
    if array.ndim != 2 or min(array.shape) > MAX_CHANNELS or not array.shape[1]:
        raise InputError(f"samples must have the shape (frames,) or (frames, channels), not {array.shape}")
    return array.T if array.shape[1] > MAX_CHANNELS else array


def as_frames(samples: ArrayLike) -> np.ndarray:
    """(frames, channels) of float32 at a full scale of 1. Raises InputError."""
    array = _laid_out(samples)
    frames = np.ascontiguousarray(array, np.float32)
    if array.dtype.kind == "f":
        return frames
    return frames / 2 ** (8 * array.itemsize - 1) - (array.dtype.kind == "u")


def as_audio(samples: ArrayLike, rate: int | None, channel: int | None = None) -> AudioFile:
    rate, array = check_rate(rate), _laid_out(samples)
    if channel is not None:
        check_channel(channel, array.shape[1], "the array")
        array = array[:, channel - 1 : channel]
    chunks = (
        as_frames(array[first : first + _CHUNK_FRAMES]) for first in range(0, len(array), _CHUNK_FRAMES)
    )
    return AudioFile(rate, len(array) / rate, {}, chunks)
