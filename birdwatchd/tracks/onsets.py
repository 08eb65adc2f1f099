"""The second trigger, for sounds that are too low or too harsh for the tracker."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from birdwatchd.tracks.binding import Floats, ffi, floats, lib

BLOCK: int = lib.BW_ONSET_BLOCK
STEP_MS = 43  # a sound that goes on has an onset in each such step, for half a second at most
# bw_onset of native/birdwatch.h
ONSET = np.dtype(
    [("known", "i8"), ("start", "i8")]
    + [(name, "f4") for name in ("snr_db", "clarity", "common_db", "peak_hz", "low_hz", "high_hz")]
    + [("run", "i4")],
    align=True,
)


class OnsetDetector:
    """For one thread at a time."""

    def __init__(self) -> None:
        state = lib.bw_onsets_create()
        if state == ffi.NULL:
            raise MemoryError
        self._state = ffi.gc(state, lib.bw_onsets_destroy)

    def process(self, samples: Floats) -> NDArray[Any]:
        """Whole blocks, mono at RATE -> [onsets] of ONSET, in order."""
        blocks = len(samples) // BLOCK
        onsets = np.empty(blocks * lib.BW_ONSETS_PER_BLOCK, ONSET)
        into = ffi.from_buffer("bw_onset[]", onsets)
        return onsets[: lib.bw_onsets_process(self._state, floats(samples), blocks, into)]
