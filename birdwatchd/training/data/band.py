"""Whether a voice lies under the band that the tracker listens to. The birds behind it would be learnt instead."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from birdwatchd.audio.files import read_audio
from birdwatchd.corpus.manifest import Recording
from birdwatchd.errors import InputError
from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats

FRAME, LONGEST_S, ENOUGH_RECORDINGS = 1024, 30, 7
RUMBLE_HZ = 200  # wind and traffic
# A note is so many times its bin's median, and so many times the bins that lie so far on either side.
STEADY, PEAK, FLANK = 8, 10, 6
TOO_LOW = 0.8  # cuckoos, owls and doves are over 0.9; a songbird beside a road may reach 0.7


def low_share(samples: Floats, low_hz: float) -> float:
    """Of the power in the notes of a recording, the share under `low_hz`. Hum and gusts are no notes."""
    if len(samples) < FRAME:
        return 0
    frames = sliding_window_view(np.nan_to_num(samples[: LONGEST_S * RATE]), FRAME)[:: FRAME // 2]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME).astype(np.float32))) ** 2
    middle = power[:, FLANK:-FLANK]
    flanks = np.maximum(power[:, : -2 * FLANK], power[:, 2 * FLANK :])
    notes = (middle * ((middle > PEAK * flanks) & (middle > STEADY * np.median(middle, axis=0)))).sum(0)
    hz = np.fft.rfftfreq(FRAME, 1 / RATE)[FLANK:-FLANK]
    return float(notes[(hz > RUMBLE_HZ) & (hz < low_hz)].sum() / (notes[hz > RUMBLE_HZ].sum() or 1))


def is_too_low(recordings: Iterable[Recording], low_hz: float) -> bool:
    """Of one species: whether that is so in half of its recordings."""
    low: list[bool] = []
    for one in recordings:
        with suppress(InputError):  # reported when it is read for training
            low.append(low_share(read_audio(one.path, RATE, one.spans or [(0, LONGEST_S)]), low_hz) > TOO_LOW)
        if len(low) == ENOUGH_RECORDINGS or low == [False] * 3:
            break
    return any(low) and 2 * sum(low) >= len(low)
