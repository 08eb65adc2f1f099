"""Opt-in clips of detections, within a quota. A thread of their own keeps the disk away from the engine."""

import logging
import queue
import shutil
import threading
import wave
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdwatchd.store.database import clip_path, clips_dir

log = logging.getLogger(__name__)

LEAD_S, TAIL_S = 1.0, 2.0  # a detection is made while the bird still sings
MAX_CLIP_S = 15.0  # the engine remembers 20
MAX_WAITING = 16
RESERVE_BYTES = 50_000_000  # clips leave this much of the disk to the database
RAMP = 0.1  # of the cut-off, below it: a sheer edge would ring
FADE_S = 0.02
PEAK = 0.7 * 32767  # a distant bird at -60 dBFS would be inaudible as recorded
CLOSE_S = 2.0
WAV_HEADER_BYTES = 44


def high_pass(samples: np.ndarray, rate: int, low_hz: float) -> np.ndarray:
    """Removes what lies below the band."""
    ramp = np.arange(len(samples), dtype=np.float32) / (FADE_S * rate)
    faded = np.nan_to_num(samples, posinf=0, neginf=0) * np.minimum(1, np.minimum(ramp, ramp[::-1]))
    size = 1 << len(samples).bit_length()
    gain = np.interp(np.fft.rfftfreq(size, 1 / rate), [(1 - RAMP) * low_hz, low_hz], [0, 1])
    return np.fft.irfft(np.fft.rfft(faded, size) * gain.astype(np.float32))[: len(samples)]


class Clip(NamedTuple):
    samples: np.ndarray
    rate: int
    low_hz: float  # what lies below is removed
    is_private: Callable[[np.ndarray], bool]  # whether somebody speaks in it; this takes time


class ClipWriter:
    def __init__(self, state_dir: Path, quota_mb: float) -> None:
        self._state_dir = state_dir
        self._quota = quota_mb * 1e6
        self._kept: deque[tuple[str, int]] = deque()  # names and sizes, the oldest first
        self._used = 0
        self._failing = False
        self._waiting: queue.SimpleQueue[tuple[str, Clip] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="clips", daemon=True)
        self._thread.start()

    def add(self, detection_id: str, clip: Clip) -> None:
        if len(clip.samples) and self._waiting.qsize() < MAX_WAITING:
            self._waiting.put((detection_id, clip))

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(CLOSE_S)

    def _work(self) -> None:
        self._take_stock()
        while clip := self._waiting.get():
            try:
                self._write(*clip)
                self._failing = False
            except OSError as error:
                if not self._failing:
                    log.warning("cannot keep clips: %s", error)
                self._failing = True

    def _take_stock(self) -> None:
        found = []
        for path in clips_dir(self._state_dir).glob("*.wav"):
            with suppress(ValueError, OSError):  # other people's files are not ours to count or delete
                status = clip_path(self._state_dir, path.stem).stat()
                found.append((status.st_mtime, path.stem, status.st_size))
        self._kept.extend((name, size) for _, name, size in sorted(found))
        self._used = sum(size for _, size in self._kept)
        with suppress(OSError):
            self._make_room(0)

    def _make_room(self, size: int) -> None:
        while self._kept and self._used + size > self._quota:
            name, freed = self._kept.popleft()
            self._used -= freed
            clip_path(self._state_dir, name).unlink(missing_ok=True)

    def _write(self, detection_id: str, clip: Clip) -> None:
        samples, rate, low_hz, is_private = clip
        if is_private(samples):
            log.info("no clip of %s is kept, as a human voice is heard in it", detection_id)
            return
        filtered = high_pass(samples, rate, low_hz)
        pcm = (filtered * (PEAK / (np.abs(filtered).max() or 1))).astype("<i2")
        size = WAV_HEADER_BYTES + pcm.nbytes
        path = clip_path(self._state_dir, detection_id)
        path.parent.mkdir(exist_ok=True)
        self._make_room(size)
        if shutil.disk_usage(path.parent).free < RESERVE_BYTES + size:
            raise OSError("the disk is nearly full")
        unfinished = path.with_name("unfinished")
        with unfinished.open("wb") as file, wave.open(file, "wb") as sound:
            sound.setparams((1, pcm.itemsize, rate, len(pcm), "NONE", ""))
            sound.writeframes(pcm.tobytes())
        unfinished.replace(path)
        self._kept.append((detection_id, size))
        self._used += size
