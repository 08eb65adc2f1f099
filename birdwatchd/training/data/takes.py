"""Turns recordings into what the trainers read, once: segments and a spectrogram for each take."""

import hashlib
import logging
import os
import tempfile
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from birdwatchd.audio.files import read_audio
from birdwatchd.corpus.manifest import Recording
from birdwatchd.errors import InputError
from birdwatchd.models.looks.spectrogram import band_power
from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.tracks.segments import Segments
from birdwatchd.tracks.tracker import TrackerSettings, find_segments
from birdwatchd.training.data import negatives
from birdwatchd.training.data.augment import vary
from birdwatchd.training.data.met import digest_of

log = logging.getLogger(__name__)

CACHE_VERSION = 1  # raise it when the front end, the spectrogram or the augmentation changes
FOREGROUND_DB = 15  # the paper's: a fainter segment is probably another bird's
STEP_DB = 0.5
POWER_OF_CODE = (10 ** ((np.arange(256) - 255) * STEP_DB / 10)).astype(np.float32)


@dataclass(frozen=True)
class Take:
    """One version of a recording. Take 0 is the audio as it is, and the others are augmented."""

    recording: Recording
    number: int
    records: NDArray[Any]  # of every segment
    foreground: Ints  # the segments that the recording's label is taken to cover
    codes: NDArray[np.uint8]  # [frames, bands], indices into POWER_OF_CODE
    file: Path

    def segments(self) -> Segments:
        """Read from the cache at each call: all the takes' frames would not fit in memory."""
        with np.load(self.file) as arrays:
            return Segments(self.records, arrays["features"].astype(np.float32))


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "birdwatchd"


def synthetic_recordings(count: int) -> list[Recording]:
    return [Recording(path=Path(str(index)), synthetic=True) for index in range(count)]


def samples_of(recording: Recording) -> Floats:
    if recording.synthetic:
        return negatives.synthesise(int(recording.path.name))
    return np.nan_to_num(read_audio(recording.path, RATE, recording.spans), copy=False, posinf=0, neginf=0)


def _foreground(records: NDArray[Any], recording: Recording) -> Ints:
    if not recording.species or not len(records):
        return np.arange(len(records))
    # Not the very loudest, which is as often a knock on the microphone.
    return np.flatnonzero(records["level_db"] > np.quantile(records["level_db"], 0.97) - FOREGROUND_DB)


def _files(recording: Recording, count: int, settings: TrackerSettings, cache: Path) -> list[Path]:
    identity: object = recording.path.name
    if not recording.synthetic:
        try:
            identity = digest_of(recording.path)
        except OSError as error:
            raise InputError(f"{recording.path}: {error.strerror}") from error
    key = hashlib.sha256(
        msgspec.json.encode([CACHE_VERSION, identity, settings, *recording.spans])
    ).hexdigest()[:24]
    return [cache / f"{key}-{number}.npz" for number in range(count)]


def _write(samples: Floats, number: int, seed: int, settings: TrackerSettings, file: Path) -> None:
    if number and len(samples):
        samples = vary(samples, number % 2 == 1, np.random.default_rng([seed, number]))
    segments = find_segments(samples, settings)
    power = band_power(samples) + 1e-30
    steps = np.log10(power / power.max(initial=1e-20)) * (10 / STEP_DB)
    with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as partial:
        np.savez(
            partial,
            records=segments.records,
            features=segments.features.astype(np.float16),
            codes=np.maximum(steps + 255.5, 0).astype(np.uint8),
        )
    Path(partial.name).replace(file)


def _prepare(job: tuple[Recording, int, TrackerSettings, Path]) -> list[Path] | InputError:
    recording, _, settings, _ = job
    try:
        files = _files(*job)
        if missing := [number for number, file in enumerate(files) if not zipfile.is_zipfile(file)]:
            samples = samples_of(recording)
            for number in missing:
                _write(samples, number, len(samples) + int(abs(samples).sum()), settings, files[number])
    except InputError as error:
        return error
    return files


def load_takes(
    wanted: Sequence[tuple[Recording, int]], settings: TrackerSettings, cache: Path, jobs: int
) -> tuple[list[Take], set[Path]]:
    """So many takes of each recording, and the files that cannot be read."""
    cache.mkdir(parents=True, exist_ok=True)
    takes, unreadable = [], set()
    # Threads will do: decoding, filtering and tracking all release the GIL.
    with ThreadPoolExecutor(jobs) as pool:
        work = [(recording, count, settings, cache) for recording, count in wanted]
        results = pool.map(_prepare, work)
        for (recording, _), files in tqdm(
            zip(wanted, results, strict=True), "features", len(work), disable=None
        ):
            if isinstance(files, InputError):
                log.error("%s", files)
                unreadable.add(recording.path)
                continue
            for number, file in enumerate(files):
                with np.load(file) as arrays:
                    records = arrays["records"]
                    foreground = _foreground(records, recording)
                    takes.append(Take(recording, number, records, foreground, arrays["codes"], file))
    return takes, unreadable
