"""Finding audio files, and reading them as a stream of mono float32 blocks.

libsndfile reads WAV, since it loads in a quarter of FFmpeg's time. FFmpeg reads the rest: it decodes faster,
and libsndfile stops early in an MP3 that does not state its length.
"""

import itertools
import logging
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from birdwatchd.audio import riff
from birdwatchd.errors import InputError

log = logging.getLogger(__name__)

AUDIO_SUFFIXES = frozenset(
    ".wav .flac .mp3 .ogg .oga .opus .m4a .mp4 .aac .aif .aiff .caf .w64 .rf64 .wv .wma .webm .3gp".split()  # noqa: SIM905
)
MIN_RATE, MAX_RATE = 4_000, 1_000_000
_CHUNK_SAMPLES = 1 << 17  # decoded at a time: stays in the cache, whatever the rate and channel count
_SPAN_MARGIN_S = 0.25  # labels are drawn tight, and a note needs some quiet around it
MAX_WHOLE_S = 3600  # of audio that is held in memory at once
_MAX_TRAILER_BYTES = 4096  # tags that editors append after the last chunk


class AudioFile(NamedTuple):
    rate: int
    duration_s: float  # as the header has it; 0 if it does not say
    comment: str
    chunks: Iterator[np.ndarray]  # (frames, channels), int16 or float32

    def blocks(self, seconds: float) -> Iterator[np.ndarray]:
        """The mean of the channels, in new arrays of this length; the last may be shorter. Call it once."""
        size = max(1, round(seconds * self.rate))
        block, filled = np.empty(size, np.float32), 0
        for chunk in self.chunks:
            while len(chunk):
                part, chunk = chunk[: size - filled], chunk[size - filled :]
                _mix(part, block[filled : filled + len(part)])
                filled += len(part)
                if filled == size:
                    yield block
                    block, filled = np.empty(size, np.float32), 0
        if filled:
            yield block[:filled]

    def blocks_within(self, seconds: float, spans: Sequence[tuple[float, float]]) -> Iterator[np.ndarray]:
        """Only the labelled spans, in blocks of that length at most. With no spans, the whole file."""
        if not spans:
            yield from self.blocks(seconds)
            return
        edges = ((np.array(spans) + np.array([-_SPAN_MARGIN_S, _SPAN_MARGIN_S])) * self.rate).astype(int)
        for block in self.blocks(seconds):
            inside = np.zeros(len(block), bool)
            for start, end in edges[(edges[:, 0] < len(block)) & (edges[:, 1] > 0)]:
                inside[max(start, 0) : end] = True
            edges -= len(block)
            if inside.any():
                yield block[inside]


def _mix(frames: np.ndarray, mono: np.ndarray) -> None:
    channels = frames.shape[1]
    gain = np.float32(1 / channels / (32768 if frames.dtype == np.int16 else 1))
    np.multiply(frames[:, 0], gain, out=mono)
    for channel in range(1, channels):  # much faster than a mean along the short axis
        mono += frames[:, channel] * gain


@contextmanager
def open_audio(path: str | Path) -> Iterator[AudioFile]:
    """Opens a file for streaming. Raises InputError with the path and the cause, now or while reading."""
    path = Path(path)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: not a file")
        if not status.st_size:
            raise InputError(f"{path}: the file is empty")
        with path.open("rb") as file:
            layout = list(riff.chunks(file))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    # Recorders write the length last, so after a power cut the audio runs on past what the header says.
    last = layout[-1] if layout else None
    unfinished = (
        last if last and last.name == b"data" and status.st_size - last.end > _MAX_TRAILER_BYTES else None
    )
    with _open_wav(path, unfinished) if layout else _open_other(path) as audio:
        if not MIN_RATE <= audio.rate <= MAX_RATE:
            raise InputError(f"{path}: its sample rate, {audio.rate} Hz, is not in {MIN_RATE} to {MAX_RATE}")
        yield audio


@contextmanager
def _open_wav(path: Path, unfinished: riff.Chunk | None) -> Iterator[AudioFile]:
    import soundfile

    def chunks() -> Iterator[np.ndarray]:
        # Unconverted samples come in one system call, converted ones in one for every 8 kB.
        dtype = "int16" if sound.subtype == "PCM_16" else "float32"
        while len(chunk := sound.read(_CHUNK_SAMPLES // sound.channels, dtype, always_2d=True)):
            yield chunk

    try:
        with ExitStack() as stack:
            sound = header = stack.enter_context(soundfile.SoundFile(os.fsencode(path)))
            if unfinished and soundfile.check_format("RAW", header.subtype):
                samples = stack.enter_context(riff.Tail(path, unfinished.start))
                encoding = header.samplerate, header.channels, header.subtype, header.endian
                sound = stack.enter_context(soundfile.SoundFile(samples, "r", *encoding, format="RAW"))
            yield AudioFile(sound.samplerate, sound.frames / sound.samplerate, header.comment, chunks())
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path}: cannot be read as audio: {error.error_string}") from error


@contextmanager
def _open_other(path: Path) -> Iterator[AudioFile]:
    import av

    # A playlist posing as audio must not make FFmpeg open a connection.
    options = {"protocol_whitelist": "file"}
    try:
        with av.open(f"file:{path}", container_options=options) as container:
            if not container.streams.audio or not container.streams.audio[0].codec_context:
                raise InputError(f"{path}: holds no audio")
            rate = container.streams.audio[0].codec_context.sample_rate
            if not rate:
                raise InputError(f"{path}: cannot be read as audio")
            duration_s = (container.duration or 0) / av.time_base
            comment = container.metadata.get("comment", "")
            yield AudioFile(rate, duration_s, comment, _convert(_decode(container, path), rate))
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot be read as audio: {error.strerror}") from error


def _decode(container: Any, path: Path) -> Iterator[Any]:
    """The frames that decode. Bad packets at the end are tags, or the cut of a dead battery."""
    import av

    decoded, bad, lost = False, 0, 0
    for packet in container.demux(audio=0):
        try:
            frames = packet.decode()
        except av.FFmpegError:
            bad += 1
            continue
        if frames:
            decoded, lost = True, bad
        yield from frames
    if bad and not decoded:
        raise InputError(f"{path}: cannot be read as audio: no part of it decodes")
    if lost:
        log.warning("%s: skipped %d damaged packets, so later times may be early", path, lost)


def _convert(frames: Iterator[Any], rate: int) -> Iterator[np.ndarray]:
    import av

    # MP3 files that were joined may change their rate or channels on the way.
    for (_, channels), run in itertools.groupby(frames, lambda one: (one.rate, one.layout.nb_channels)):
        resampler = av.AudioResampler("flt", rate=rate, frame_size=_CHUNK_SAMPLES // channels)
        for frame in itertools.chain(run, [None]):
            for converted in resampler.resample(frame):
                yield converted.to_ndarray().reshape(-1, channels)


def read_audio(path: str | Path, rate: int, spans: Sequence[tuple[float, float]] = ()) -> np.ndarray:
    """The whole file, or its labelled spans, as mono float32 at `rate`."""
    import soxr

    blocks, seconds = [], 0.0
    with open_audio(path) as audio:
        resampler = soxr.ResampleStream(audio.rate, rate, 1)
        for block in audio.blocks_within(10, spans):
            blocks.append(block if audio.rate == rate else resampler.resample_chunk(block))
            seconds += len(block) / audio.rate
            if seconds > MAX_WHOLE_S:
                raise InputError(f"{path}: longer than an hour. Cut it, or label the parts that matter.")
    return np.concatenate([*blocks, resampler.resample_chunk(np.empty(0, np.float32), last=True)])


def find_audio(folder: Path, on_error: Callable[[InputError], None]) -> Iterator[Path]:
    """The audio files under a folder, by name. Hidden ones, like macOS's `._x.wav`, are left out."""

    def report(error: OSError) -> None:
        on_error(InputError(f"{error.filename}: {error.strerror}"))

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=report, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        for name in sorted(names):
            path = Path(parent, name)
            if path.suffix.lower() in AUDIO_SUFFIXES and not _is_hidden(name):
                yield path


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in {"$RECYCLE.BIN", "System Volume Information", "lost+found"}
