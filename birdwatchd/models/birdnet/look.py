"""BirdNET's network, from three seconds of audio to a logit for each class."""

import mmap
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from birdwatchd.heap import trim_heap
from birdwatchd.models.birdnet.classes import VOICE
from birdwatchd.models.birdnet.ranges import RangeNetwork
from birdwatchd.models.bundle import Attachment
from birdwatchd.models.graph import open_session
from birdwatchd.tracks.binding import Floats, Ints, ffi, floats, lib, longs

RATE = 48_000
WINDOW_SAMPLES = 3 * RATE
FRAMES = 511
COLUMN_S = 64 * 279 / RATE  # between the network's outputs; the first is centred 1.5 of these in
EMBEDDING = 1024
HEAD_ROWS = 512
# More subtraction loses the birds of an echoing wood. Any at all under 1.2 kHz loses distant owls.
SUBTRACTION = {"strength": 1.4, "least_gain": 0.4, "low_bins": 7, "low_gain": 0.5}


class Picture(msgspec.Struct, frozen=True, dict=True):
    """One of the two mel spectrograms that the network reads: bw_picture of native/birdwatch.h."""

    window: int
    hop: int
    mel: np.ndarray  # [bands, bins], the highest band first
    exponent: float
    scale: float
    offset: float

    def __post_init__(self) -> None:
        fits = (FRAMES - 1) * self.hop + self.window <= WINDOW_SAMPLES and self.hop > 0
        if not (fits and self.window in (1024, 2048) and self.mel.shape[1] <= lib.BW_MAX_PICTURE_BINS):
            raise ValueError("a picture's settings are out of range")

    @cached_property
    def hz(self) -> Floats:
        """[bands]."""
        return self.mel.argmax(1) * (RATE / self.window)

    @cached_property
    def _fields(self) -> dict[str, Any]:
        """They keep the arrays alive."""
        (bands, bins), used = self.mel.shape, self.mel != 0
        edges = {"first_bin": longs(used.argmax(1)), "end_bin": longs(bins - used[:, ::-1].argmax(1))}
        return msgspec.structs.asdict(self) | edges | {"mel": floats(self.mel), "bands": bands, "bins": bins}

    def draw(self, samples: Floats, into: Floats) -> None:
        lib.bw_mel_picture(ffi.new("bw_picture *", self._fields), floats(samples), FRAMES, floats(into))


def without_noise(samples: Floats) -> Floats:
    """A copy with what is steady in it turned down."""
    cleaned = samples - np.nan_to_num(samples.mean(), posinf=0, neginf=0)
    scratch = np.empty(lib.bw_denoise_scratch(len(cleaned)), np.float32)
    lib.bw_denoise(ffi.new("bw_subtraction *", SUBTRACTION), floats(cleaned), len(cleaned), floats(scratch))
    return cleaned


class BirdnetLook(msgspec.Struct, frozen=True, dict=True, tag="birdnet"):
    """Its classes are the birds, then the other animals, then the sounds that are never reported."""

    classes: list[str]  # scientific names
    birds: int
    animals: int
    names: dict[str, Attachment]  # by language: a line for each class
    ranges: RangeNetwork
    pictures: list[Picture]
    trunk: list[Attachment]  # ONNX graphs that run in turn: loading one takes six times its size
    head: list[Attachment]  # [classes, EMBEDDING] of int16, in runs of HEAD_ROWS
    head_scale: np.ndarray  # [classes]
    head_bias: np.ndarray
    taught: list[str] = []  # by `train --extend`: these are listened for everywhere
    added: int = 0  # the last of the animals, which are the taught species that BirdNET lacked

    @cached_property
    def _sessions(self) -> list[Any]:
        sessions: list[Any] = []
        for stage in reversed(self.trunk):  # the largest first, while there is most room
            sessions.insert(0, open_session(stage.read(), one_shape=True))
            if len(sessions) in (1, len(self.trunk)):
                trim_heap()
        return sessions

    @cached_property
    def _weights(self) -> np.ndarray:
        """Rows that are never filled take no memory, and a place needs a twentieth of them."""
        pages = mmap.mmap(-1, len(self.classes) * EMBEDDING * 2, mmap.MAP_PRIVATE)
        return np.frombuffer(pages, np.int16).reshape(-1, EMBEDDING)

    @cached_property
    def _filled(self) -> np.ndarray:
        return np.zeros(len(self.classes), bool)

    @cached_property
    def voice(self) -> Ints:
        """[1]: the class of human voices."""
        return np.array([self.classes.index(VOICE)])

    def load(self, classes: Ints) -> None:
        """Reads what these classes need now, and not at the first look."""
        _ = self._sessions
        missing = classes[~self._filled[classes]]
        for run in set((missing // HEAD_ROWS).tolist()):
            rows = missing[missing // HEAD_ROWS == run]
            self._weights[rows] = self.head[run].array()[rows % HEAD_ROWS]
        self._filled[missing] = True

    def row(self, number: int) -> Floats:
        """[EMBEDDING]: the weights of one class."""
        return self.head[number // HEAD_ROWS].array()[number % HEAD_ROWS] * self.head_scale[number]

    def draw(self, samples: Floats) -> Floats:
        """Finite samples at RATE, repeated if there are fewer than WINDOW_SAMPLES -> [2, bands, FRAMES]."""
        low, high = samples.min(), samples.max()
        scaled = (samples - low) * (2 / (high - low + np.float32(1e-6))) - 1
        if len(scaled) != WINDOW_SAMPLES:
            scaled = np.resize(scaled, WINDOW_SAMPLES)
        planes = np.empty((len(self.pictures), len(self.pictures[0].mel), FRAMES), np.float32)
        for picture, plane in zip(self.pictures, planes, strict=True):
            picture.draw(scaled, plane)
        return planes

    def embed(self, planes: Floats) -> Floats:
        """[2, bands, FRAMES] -> [columns, EMBEDDING], in the order of time. BirdNET takes their mean."""
        values = planes[None]
        for session in self._sessions:
            (values,) = session.run(None, {"x": values})
        return values[0, :, 0].T

    def logits(self, embeddings: Iterable[Floats], classes: Ints) -> Floats:
        """[count, EMBEDDING] -> [count, classes]."""
        self.load(classes)
        weights, rows = ffi.from_buffer("int16_t[]", self._weights), longs(classes)
        vectors = [floats(embedding) for embedding in embeddings]
        products = np.empty((len(vectors), len(classes)), np.float32)
        for vector, into in zip(vectors, products, strict=True):
            lib.bw_dot_rows(weights, EMBEDDING, rows, len(classes), vector, floats(into))
        return products * self.head_scale[classes] + self.head_bias[classes]

    def plain_logits(self, samples: Floats) -> Floats:
        """[classes]: what BirdNET itself makes of this window."""
        return self.logits([self.embed(self.draw(samples)).mean(0)], np.arange(len(self.classes)))[0]
