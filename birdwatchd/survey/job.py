"""The work on one file. It runs unchanged in this process, in a pool, or on a Dask worker."""

import functools
import gzip
import io
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from birdwatchd.audio.files import open_audio
from birdwatchd.audio.times import RecordingTime, recording_time
from birdwatchd.detection.engine import Engine, piece_s
from birdwatchd.detection.records import Detection
from birdwatchd.detection.scope import EVERYWHERE, Scope
from birdwatchd.errors import InputError, UsageError
from birdwatchd.models.model import Model, load_model


class Job(msgspec.Struct, frozen=True):
    model_path: Path | None
    model_id: str
    scope: Scope = EVERYWHERE  # each recording adds its week, and its position if there is no location
    ranking: bool = False  # score the whole file, instead of finding detections


class Result(msgspec.Struct, frozen=True):
    duration_s: float = 0
    time: RecordingTime = RecordingTime()
    count: int = 0
    packed: bytes = (
        b""  # the detections, as gzipped JSON lines: those of a ten-hour file take next to no room
    )
    scores: dict[str, float] = {}
    error: str | None = None
    located: bool = False  # whether the species were those of a place

    def detections(self) -> Iterator[Detection]:
        return map(msgspec.json.Decoder(Detection).decode, gzip.GzipFile(fileobj=io.BytesIO(self.packed)))


def shared_model(path: Path | None) -> Model:
    """The model, loaded once for each thread. Forked workers inherit it."""
    return _load(path, threading.get_ident())


@functools.cache
def _load(path: Path | None, _thread: int) -> Model:
    return load_model(path)


def run_job(job: Job, file: str, on_progress: Callable[[float], None] | None = None) -> Result:
    """The result for one file, or the cause of its failure. `on_progress` gets the share done."""
    if shared_model(job.model_path).id != job.model_id:
        _load.cache_clear()  # a Dask worker outlives a retraining
    model = shared_model(job.model_path)
    if model.id != job.model_id:
        raise UsageError(f"a worker has the model {model.id}, and this run uses {job.model_id}")
    try:
        return _run(job, model, Path(file), on_progress)
    except InputError as error:
        return Result(error=str(error))
    except OSError as error:
        return Result(error=f"{file}: {error.strerror}")


def _run(job: Job, model: Model, path: Path, on_progress: Callable[[float], None] | None) -> Result:
    samples = 0

    def blocks() -> Iterator[np.ndarray]:
        nonlocal samples
        for block in audio.blocks(piece_s(model)):
            yield block
            samples += len(block)
            if on_progress and audio.duration_s:
                on_progress(min(1, samples / audio.rate / audio.duration_s))

    with open_audio(path) as audio:
        time = recording_time(path, audio)
        scope = job.scope.for_recording(path, time)
        engine = Engine(model, audio.rate, scope, ranking=job.ranking)
        if job.ranking:
            return Result(
                scores=engine.rank(blocks()), duration_s=engine.position_s, located=bool(scope.location)
            )
        count, packed = 0, io.BytesIO()
        with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=3) as lines:
            for detection in engine.run(blocks()):
                lines.write(msgspec.json.encode(detection) + b"\n")
                count += 1
        return Result(engine.position_s, time, count, packed.getvalue(), located=bool(scope.location))
