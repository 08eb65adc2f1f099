"""Opt-in clips of detections, within a quota. A thread of their own keeps the disk away from the engine."""

import logging
import queue
import shutil
import threading
import wave
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from birdwatchd.errors import BirdwatchError
from birdwatchd.store.files import clip_path, clips_dir
from birdwatchd.store.queries import open_history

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
BEST_FEW = 5  # of each species' clips, which outlast the newer ones
NEWEST_SHARE = 0.1  # of the clips, which outlast even those: outputs and the page want them
SPARE_SHARE = 0.02  # of the clips go at once, so that the database is not asked at each new one
LOWEST_BIRD_HZ = 60  # a clip keeps a bittern, and loses the rumble of wind


def high_pass(samples: np.ndarray, rate: int, low_hz: float) -> np.ndarray:
    """Removes what lies below the band."""
    ramp = np.arange(len(samples), dtype=np.float32) / (FADE_S * rate)
    faded = np.nan_to_num(samples, posinf=0, neginf=0) * np.minimum(1, np.minimum(ramp, ramp[::-1]))
    size = 1 << len(samples).bit_length()
    gain = np.interp(np.fft.rfftfreq(size, 1 / rate), [(1 - RAMP) * low_hz, low_hz], [0, 1])
    return np.fft.irfft(np.fft.rfft(faded, size) * gain.astype(np.float32))[: len(samples)]


def as_pcm(samples: np.ndarray, rate: int, low_hz: float) -> np.ndarray:
    """As a clip has them: without what lies below the band, at a common loudness, in 16 bits."""
    filtered = high_pass(samples, rate, low_hz)
    return (filtered * (PEAK / (np.abs(filtered).max() or 1))).astype("<i2")


class Clip(NamedTuple):
    samples: np.ndarray
    start_s: float  # in its source's audio
    rate: int
    low_hz: float  # what lies below is removed
    is_private: Callable[[np.ndarray], bool]  # whether somebody speaks in it; this takes time


class ClipWriter:
    def __init__(self, state_dir: Path, quota_mb: float, tell: Callable[[str, float | None], None]) -> None:
        """`tell` gets the id and start of each clip that is written, or None for one that is withheld."""
        self.problem: str | None = None  # why the last clip could not be kept
        self._state_dir, self._tell = state_dir, tell
        self._quota = quota_mb * 1e6
        self._kept: dict[str, int] = {}  # sizes by id, the oldest first
        self._used = 0
        self._expected: set[str] = set()
        self._settled = threading.Condition()
        self._waiting: queue.SimpleQueue[tuple[str, Clip] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="clips", daemon=True)
        self._thread.start()

    def expect(self, detection_id: str) -> None:
        """Its clip will be added once its sound has been heard."""
        self._expected.add(detection_id)

    def add(self, detection_id: str, clip: Clip) -> None:
        if len(clip.samples) and self._waiting.qsize() < MAX_WAITING:
            self._waiting.put((detection_id, clip))
            return
        if len(clip.samples):
            self.problem = "clips come faster than they can be written"
        self._settle(detection_id)

    def wait_for(self, detection_id: str, wait_s: float) -> None:
        """Returns when an expected clip has been written, or given up."""
        with self._settled:
            self._settled.wait_for(lambda: detection_id not in self._expected, wait_s)

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(CLOSE_S)

    def _settle(self, detection_id: str) -> None:
        with self._settled:
            self._expected.discard(detection_id)
            self._settled.notify_all()

    def _work(self) -> None:
        self._take_stock()
        while clip := self._waiting.get():
            try:
                self._write(*clip)
            except (OSError, BirdwatchError) as error:
                problem = getattr(error, "strerror", None) or str(error)
                if not self.problem:
                    log.warning("cannot keep clips: %s", problem)
                self.problem = problem
            self._settle(clip[0])

    def _take_stock(self) -> None:
        found = []
        for path in clips_dir(self._state_dir).glob("*.wav"):
            with suppress(ValueError, OSError):  # other people's files are not ours to count or delete
                status = clip_path(self._state_dir, path.stem).stat()
                found.append((status.st_mtime, path.stem, status.st_size))
        self._kept = {name: size for _, name, size in sorted(found)}
        self._used = sum(self._kept.values())
        with suppress(OSError, BirdwatchError):
            self._make_room(0)

    def _make_room(self, size: int) -> None:
        if self._used + size <= self._quota:
            return
        spare = self._order_of_going()
        for name in spare[: int(SPARE_SHARE * len(spare))]:
            self._delete(name)
        for name in spare:
            if self._used + size > self._quota:
                self._delete(name)
        if self._used + size > self._quota:
            raise BirdwatchError("the clips that have a verdict fill `quota_mb`")

    def _order_of_going(self) -> list[str]:
        """The oldest first, then each species' best few from the worst up, and never one with a verdict."""
        query = """
            SELECT id, verdict, row_number() OVER (PARTITION BY species ORDER BY confidence DESC, seq DESC)
            FROM detections WHERE id IN (SELECT value FROM json_each(?))
        """
        with open_history(self._state_dir) as history:
            found = history.db.execute(query, [msgspec.json.encode(list(self._kept)).decode()]).fetchall()
        judged = {name for name, verdict, _ in found if verdict}
        worth = {name: max(0, BEST_FEW + 1 - rank) for name, _, rank in found}
        worth |= dict.fromkeys(list(self._kept)[::-1][: int(NEWEST_SHARE * len(self._kept))], BEST_FEW + 1)
        return sorted((name for name in self._kept if name not in judged), key=lambda one: worth.get(one, 0))

    def _delete(self, name: str) -> None:
        clip_path(self._state_dir, name).unlink(missing_ok=True)
        self._used -= self._kept.pop(name, 0)

    def _write(self, detection_id: str, clip: Clip) -> None:
        samples, start_s, rate, low_hz, is_private = clip
        if is_private(samples):
            log.info("no clip of %s is kept, as a human voice is heard in it", detection_id)
            self._tell(detection_id, None)
            return
        pcm = as_pcm(samples, rate, low_hz)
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
        self._kept[detection_id] = size
        self._used += size
        self.problem = None
        self._tell(detection_id, start_s)
