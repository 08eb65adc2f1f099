"""A detection's sound: the clip that its station kept, or a cut from its recording. Never a human voice."""

import functools
import io
import itertools
import os
import threading
import wave
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdwatchd.audio.files import read_span
from birdwatchd.audio.fingerprint import is_recording
from birdwatchd.detection.intake import FULL_RATE
from birdwatchd.detection.records import Bout
from birdwatchd.detection.voice import holds_voice
from birdwatchd.errors import BirdwatchError, InputError, UsageError
from birdwatchd.models.model import Model, load_model
from birdwatchd.store import clips
from birdwatchd.store.files import clip_path
from birdwatchd.store.queries import History
from birdwatchd.store.records import Details, Row

MARGIN_S = 1.0  # before and after the bird
SHORTEST_S, LONGEST_S = 4.0, 15.0
REMEMBERED = 4  # sounds: a picture is soon followed by the wish to hear it
VOICE = "A human voice was heard with this bird, so its sound is neither shown nor played."


class NoSoundError(BirdwatchError):
    """Its message tells the user why."""


class NoClipError(NoSoundError):
    """The station has kept none."""


class Sound(NamedTuple):
    pcm: np.ndarray  # mono int16, made loud enough to hear
    rate: int
    offset_s: float  # where it begins, from the start of the bout

    @property
    def seconds(self) -> float:
        return len(self.pcm) / self.rate

    def wav(self) -> bytes:
        file = io.BytesIO()
        with wave.open(file, "wb") as sound:
            sound.setparams((1, self.pcm.itemsize, self.rate, len(self.pcm), "NONE", ""))
            sound.writeframes(self.pcm.tobytes())
        return file.getvalue()


def parts_of(bout: Bout) -> list[tuple[float, float]]:
    """Spans of at most LONGEST_S that hold all of the bout's songs, in seconds from its start."""
    room_s = LONGEST_S - 2 * MARGIN_S
    songs = [(one.offset_s, one.offset_s + one.duration_s) for one in bout.songs]
    parts: list[tuple[float, float]] = []
    for start_s, end_s in songs or [(0, bout.end_s - bout.start_s)]:
        if parts and end_s - parts[-1][0] <= room_s:
            parts[-1] = parts[-1][0], end_s
        else:
            edges = np.linspace(start_s, end_s, 2 + int((end_s - start_s) / room_s)).tolist()
            parts += itertools.pairwise(edges)
    margins = (max(MARGIN_S, (SHORTEST_S - end_s + start_s) / 2) for start_s, end_s in parts)
    return [
        (start_s - margin, end_s + margin) for (start_s, end_s), margin in zip(parts, margins, strict=True)
    ]


def fullest_part(bout: Bout) -> int:
    """The number of the part with the most song in it."""
    sounds = [(one.offset_s, one.duration_s) for one in bout.notes or bout.songs]
    filled = [sum(length for at, length in sounds if start <= at < end) for start, end in parts_of(bout)]
    return filled.index(max(filled))


def model_of(history: History, given: Path | None) -> Path | None:
    """The given bundle, or else the one that made the store, which may be gone. None is the bundled one."""
    if given:
        load_model(given)  # raises UsageError now, and not at the first sound
    noted = history.state("model_path")
    path = given or (Path(os.fsdecode(noted)) if noted else None)
    return path and path.absolute()


class Sounds:
    """Of one state folder or results folder. Any thread may ask."""

    def __init__(self, folder: Path, model_path: Path | None = None) -> None:
        """The model listens for voices, and is loaded only if that is needed. None is the bundled one."""
        self._folder, self._model_path = folder, model_path
        self._listening = threading.Lock()
        self._screened = functools.lru_cache(REMEMBERED)(self._screen)

    @functools.cached_property
    def _model(self) -> Model:
        try:
            return load_model(self._model_path)
        except UsageError as error:
            raise NoSoundError(
                f"Its sound must first be searched for voices, which needs --model: {error}"
            ) from None

    def of(self, history: History, row: Row, details: Details, part: int | None = None) -> Sound:
        """Raises NoSoundError. `part` chooses among `parts_of` a bout in a recording; a clip has only one."""
        recording = history.recording(row.recording) if row.recording else None
        if recording is None:
            return self._clip(row)
        bout = details.bout
        from_s, to_s = parts_of(bout)[fullest_part(bout) if part is None else part]
        from_s = max(from_s, -bout.start_s)
        if not is_recording(recording.path, recording.key):
            raise NoSoundError(
                f"The recording is no longer at {recording.path}. "
                "Put it back, or analyze it from its new place into this folder."
            )
        span = bout.start_s + from_s, bout.start_s + to_s
        pcm = self._screened(recording.key, recording.path, *span, details.payload.get("channel"))
        return Sound(pcm, FULL_RATE, from_s)

    def _clip(self, row: Row) -> Sound:
        try:
            path = clip_path(self._folder, row.id)
            with wave.open(str(path)) as file:
                rate, frames = file.getframerate(), file.readframes(file.getnframes())
            pcm = np.frombuffer(frames, "<i2", len(frames) // 2)
        except (FileNotFoundError, ValueError):
            raise _why_no_clip(row) from None
        except (OSError, EOFError, wave.Error):
            pcm = np.empty(0, np.int16)
        if not len(pcm):
            raise NoSoundError("Its clip is damaged, or cannot be read.")
        if row.clip_offset_s is not None:
            return Sound(pcm, rate, row.clip_offset_s)
        # Release 0.1.0 neither noted where a clip begins, nor listened for voices.
        self._screened(b"", str(path), 0, len(pcm) / rate, None)
        return Sound(pcm, rate, max(-clips.LEAD_S, row.duration_s + clips.TAIL_S - len(pcm) / rate))

    def _screen(
        self, _key: bytes, path: str, start_s: float, end_s: float, channel: int | None
    ) -> np.ndarray:
        try:
            samples = read_span(path, start_s, end_s, FULL_RATE, channel)
        except InputError as error:
            raise NoSoundError(f"The recording cannot be read: {error}") from None
        if not len(samples):
            raise NoSoundError(f"{path} now ends before this detection.")
        with self._listening:
            if holds_voice(self._model, samples):
                raise NoSoundError(VOICE)
            model = self._model
        return clips.as_pcm(
            samples, FULL_RATE, clips.LOWEST_BIRD_HZ if model.birdnet else model.tracker.low_hz
        )


def _why_no_clip(row: Row) -> NoSoundError:
    if row.voice:
        return NoSoundError(VOICE)
    if row.clip_offset_s is not None:
        return NoSoundError("Its clip was deleted to make room for newer ones.")
    return NoClipError("No clip of it was kept." if row.finished else "The bird is still singing.")
