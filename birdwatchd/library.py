"""What `import birdwatchd` offers. docs/library.md shows it in use."""

import datetime as dates
import functools
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from birdwatchd.audio.arrays import as_audio, as_frames, check_rate
from birdwatchd.audio.files import AudioFile, open_audio
from birdwatchd.audio.times import parse_zone, recording_time
from birdwatchd.cells import printable
from birdwatchd.detection.channels import ChannelEngine
from birdwatchd.detection.engine import piece_s
from birdwatchd.detection.records import Alert, Bout, Encore, Event
from birdwatchd.detection.scope import Scope
from birdwatchd.errors import UsageError
from birdwatchd.models import model as models
from birdwatchd.models.model import Model
from birdwatchd.models.species import Target
from birdwatchd.place import Location, week_of
from birdwatchd.plots.excerpt import excerpt_of, plot_end_s
from birdwatchd.survey.remarks import describe_holes
from birdwatchd.tracks.binding import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

PathLike = str | os.PathLike[str]
Audio = PathLike | ArrayLike


class Options(TypedDict, total=False):
    """The keywords that `analyze`, `notes`, `plot` and `Engine` share. Each may be None."""

    model: PathLike | Model | None  # default: the bundled one
    location: tuple[float, float] | str | None  # latitude and longitude: only the birds that occur there
    date: dates.date | None  # ...in that week. Default: the recording's own
    species: Sequence[str] | str | None  # only these, in range or not
    min_confidence: float | None  # in place of each species' own limit
    language: str | None  # of common names
    channel: int | None  # only this one, counting from 1


@dataclass(frozen=True, eq=False)
class Contour:
    """A note as the tracker followed it, with one value for each millisecond."""

    start_s: float
    hz: Floats
    scientific_name: str | None  # of the detection that rests on it

    @property
    def end_s(self) -> float:
        return round(self.start_s + len(self.hz) / 1000, 3)

    @property
    def times_s(self) -> np.ndarray:
        return self.start_s + np.arange(len(self.hz)) / 1000


def load_model(path: PathLike | None = None) -> Model:
    """A bundle, or the bundled model. Calls that name a path keep only the last one loaded."""
    return models.load_model(None if path is None else Path(path))


@functools.lru_cache(maxsize=1)
def _last_model(path: Path, _changed_ns: int, _thread: int) -> Model:
    return load_model(path)


def _model_of(given: PathLike | Model | None) -> Model:
    if isinstance(given, Model):
        return given
    path = Path(given or models.BUNDLED).absolute()
    return _last_model(path, path.stat().st_mtime_ns if path.exists() else 0, threading.get_ident())


def _read(options: Options) -> tuple[Model, Scope]:
    """Raises TypeError for an unknown keyword, and UsageError for a wrong value."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    place, names, limit = options.get("location"), options.get("species"), options.get("min_confidence")
    try:
        text = place if isinstance(place, str) or place is None else " ".join(f"{one:f}" for one in place)
        location = None if text is None else Location.from_text(text)
    except ValueError as error:
        raise UsageError(f"location {place!r}: {error}") from None
    if limit is not None and not 0 <= limit <= 1:
        raise UsageError(f"min_confidence {limit!r} is not between 0 and 1")
    model, language, day = _model_of(options.get("model")), options.get("language"), options.get("date")
    targets = None
    if names is not None:
        found = model.find_all([names] if isinstance(names, str) else list(names), language)
        targets = tuple(Target(one.scientific_name) for one in found)
    return model, Scope(targets, location, week_of(day) if day else None, language, limit)


@contextmanager
def _opened(audio: Audio, rate: int | None, options: Options) -> Iterator[tuple[AudioFile, Model, Scope]]:
    model, scope = _read(options)
    if not isinstance(audio, str | os.PathLike):
        yield as_audio(audio, rate, options.get("channel")), model, scope
        return
    if rate is not None:
        raise UsageError("rate is for an array; a file states its own")
    path = Path(audio)
    with open_audio(path, options.get("channel")) as file:
        own = scope.for_recording(path, recording_time(path, file))
        yield file, model, replace(own, week=scope.week or own.week)
    if file.holes:
        warnings.warn(describe_holes(str(path), file.holes), stacklevel=4)


def analyze(audio: Audio, *, rate: int | None = None, **options: Unpack[Options]) -> list[Bout]:
    """The bouts in a file, or in an array of samples at `rate` Hz, in the order of their starts.

    Raises InputError if the audio cannot be read, and UsageError for a wrong option or model.
    """
    with _opened(audio, rate, options) as (file, model, scope):
        bouts = ChannelEngine(model, file.rate, scope).run(file.frames(piece_s(model)))
        return sorted(bouts, key=lambda one: one.start_s)


def notes(audio: Audio, *, rate: int | None = None, **options: Unpack[Options]) -> list[Contour]:
    """Every tonal note, whoever sang it, in the order of their starts. Otherwise as `analyze`."""
    with _opened(audio, rate, options) as (file, model, scope):
        tracks = excerpt_of(file, model, scope, keeps_samples=False).tracks
    return [
        Contour(one.start_s, 1000 * one.khz, one.species.scientific_name if one.species else None)
        for one in sorted(tracks, key=lambda one: one.start_s)
    ]


def plot(
    audio: Audio,
    *,
    rate: int | None = None,
    start_s: float = 0,
    end_s: float | None = None,
    **options: Unpack[Options],
) -> "Figure":
    """A spectrogram with the notes traced in their species' colours: by default 60 s. Needs the `plot` extra."""
    from birdwatchd.plots.canvas import new_figure
    from birdwatchd.plots.recording import draw_recording

    end_s = plot_end_s(start_s, end_s)
    name = printable(Path(audio).name) if isinstance(audio, str | os.PathLike) else ""
    with _opened(audio, rate, options) as (file, model, scope), new_figure() as figure:
        draw_recording(figure, excerpt_of(file, model, scope, start_s, end_s), name)
    return figure


def recording_start(path: PathLike, timezone: str | None = None) -> dates.datetime | None:
    """In UTC, from the file's header and name. None if they lack it, or lack a zone and none is given."""
    with open_audio(Path(path)) as file:
        return recording_time(Path(path), file).origin(parse_zone(timezone) if timezone else None)


class Engine:
    """Finds birds in audio that comes block by block, however it is cut. For one thread at a time."""

    def __init__(self, rate: int, **options: Unpack[Options]) -> None:
        if not isinstance(given := options.get("model"), Model):
            options["model"] = load_model(given)  # its own, as it may go to another thread
        model, scope = _read(options)
        self._engine = ChannelEngine(model, check_rate(rate), scope, channel=options.get("channel"))

    def process(self, block: ArrayLike) -> list[Alert | Bout]:
        """An Alert comes as soon as a bird is sure, and the Bout with the same `number` when it has stopped."""
        return _told(self._engine.process(as_frames(block)))

    def flush(self) -> list[Alert | Bout]:
        """Ends the open bouts. Call it at the end of the audio, and at any gap in it."""
        return _told(self._engine.flush())


def _told(events: list[Event]) -> list[Alert | Bout]:
    return [one for one in events if not isinstance(one, Encore)]


def read_store(folder: PathLike, per: Literal["bout", "song", "minute"] = "bout") -> "DataFrame":
    """A results folder or a station's state folder, with a row for each bout, song or minute recorded.

    Detections that were judged wrong are left out. Needs the `pandas` extra.
    """
    from birdwatchd.survey.frames import FRAMES, read_frame

    if per not in FRAMES:
        raise UsageError(f"per must be one of {', '.join(FRAMES)}")
    return read_frame(Path(folder), per)
