"""The work on one file. It runs unchanged in this process, in a pool, or on a Dask worker."""

import functools
import threading
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from birdwatchd.audio.capture.level import WINDOW_S, LevelMeter
from birdwatchd.audio.files import open_audio
from birdwatchd.audio.fingerprint import Fingerprint, fingerprint
from birdwatchd.audio.headers import read_header
from birdwatchd.audio.times import RecordingTime, recording_time
from birdwatchd.detection.bandwidth import FULL_HZ
from birdwatchd.detection.channels import ChannelEngine
from birdwatchd.detection.engine import piece_s
from birdwatchd.detection.records import Bout
from birdwatchd.detection.scope import EVERYWHERE, Scope
from birdwatchd.errors import InputError, UsageError
from birdwatchd.models.model import Model, load_model
from birdwatchd.place import Location
from birdwatchd.survey.sites import recorder_in_name

_LEVEL_FRAMES = 10_000  # of a block, that are enough to tell a flat line


class Job(msgspec.Struct, frozen=True):
    model_path: Path | None
    model_id: str
    scope: Scope = EVERYWHERE  # each recording adds its week, and its position if there is no location
    ranking: bool = False  # score the whole file, instead of finding detections
    channel: int | None = None  # from 1; None for all
    embeddings: bool = False  # whether the bouts keep theirs


class Result(msgspec.Struct, frozen=True):
    duration_s: float = 0
    time: RecordingTime = RecordingTime()
    packed: list[bytes] = []  # the bouts by their start, so small that those of a ten-hour file fit
    scores: dict[str, float] = {}
    error: str | None = None
    location: Location | None = None  # whose species were listened for
    channel: int | None = None
    fingerprint: Fingerprint | None = None
    recorder: str = ""
    notes: list[int] = []  # in each minute
    holes: list[tuple[float, float]] = []
    is_flat: bool = False  # from start to end, as when the microphone is dead
    top_hz: float = FULL_HZ

    def bouts(self) -> Iterator[Bout]:
        return (msgspec.msgpack.decode(zlib.decompress(one), type=Bout) for one in self.packed)


def pack_bout(bout: Bout) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(bout), 1)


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


def _is_flat(frames: np.ndarray) -> bool:
    level = LevelMeter().add(frames[:: 1 + len(frames) // _LEVEL_FRAMES], WINDOW_S)
    return level is not None and level.state == "silent"


def _run(job: Job, model: Model, path: Path, on_progress: Callable[[float], None] | None) -> Result:
    is_flat = True

    def blocks() -> Iterator[np.ndarray]:
        nonlocal is_flat
        for block in audio.frames(piece_s(model)):
            is_flat = is_flat and _is_flat(block)
            yield block
            if on_progress and audio.duration_s:
                on_progress(min(1, engine.position_s / audio.duration_s))

    with open_audio(path, job.channel) as audio:
        time = recording_time(path, audio)
        scope = job.scope.for_recording(path, time)
        engine = ChannelEngine(model, audio.rate, scope, ranking=job.ranking)
        result = Result(time=time, location=scope.location, channel=job.channel)
        if job.ranking:
            result = replace(result, scores=engine.rank(blocks()))
        else:
            own = fingerprint(path)  # first, as a file that is being copied may grow meanwhile
            bouts = (one if job.embeddings else replace(one, embedding=b"") for one in engine.run(blocks()))
            result = replace(
                result,
                fingerprint=own,
                recorder=read_header(path, audio.tags).recorder or recorder_in_name(path.name),
                packed=[packed for _, packed in sorted((one.start_s, pack_bout(one)) for one in bouts)],
                notes=[count for _, count in engine.take_note_counts()],
            )
        return replace(
            result,
            duration_s=engine.position_s,
            holes=list(audio.holes),
            is_flat=is_flat and engine.position_s > 0,
            top_hz=engine.mix.top_hz,
        )
