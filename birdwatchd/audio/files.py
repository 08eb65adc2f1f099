"""Finding audio files, and reading them as a stream of mono float32 blocks.

libsndfile reads WAV, since it loads in a quarter of FFmpeg's time. FFmpeg reads the rest: it decodes faster,
and libsndfile stops early in an MP3 that does not state its length.
"""

import itertools
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdwatchd.audio import riff
from birdwatchd.audio.channels import Mixer, check_channel
from birdwatchd.errors import InputError

AUDIO_SUFFIXES = frozenset(
    """.wav .wave .bwf .w64 .rf64 .flac .mp3 .mp2 .ogg .oga .opus .spx .m4a .m4b .aac .ac3 .amr .aif .aiff .aifc
    .au .caf .wv .ape .wma .mka .weba .mp4 .m4v .mov .mkv .avi .webm .wmv .asf .3gp .3gpp .3g2 .mts .m2ts .ts
    .mpg .mpeg .flv .ogv""".split()  # noqa: SIM905
)
MIN_RATE, MAX_RATE = 4_000, 1_000_000
_CHUNK_SAMPLES = 1 << 17  # decoded at a time: stays in the cache, whatever the rate and channel count
_FFMPEG_CHUNK_SAMPLES = 1 << 15  # it keeps several copies
_SPAN_MARGIN_S = 0.25  # labels are drawn tight, and a note needs some quiet around it
_MIXER_LEAD_S = 4  # in which the mixer learns each channel's noise
MAX_WHOLE_S = 3600  # of audio that is held in memory at once


class AudioFile(NamedTuple):
    """Its audio can be read once, by one of the methods."""

    rate: int
    duration_s: float  # as the header has it; 0 if it does not say
    tags: Mapping[str, str]  # with keys in lower case; `headers` reads those of a WAV file
    chunks: Iterator[np.ndarray]  # (frames, channels), int16 or float32
    holes: Sequence[tuple[float, float]] = ()  # the damaged spans so far, in seconds, which read as silence

    def frames(self, seconds: float) -> Iterator[np.ndarray]:
        """(frames, channels) of float32, in new arrays with as many samples as one channel has in that time."""
        for channels, chunks in itertools.groupby(self.chunks, lambda chunk: chunk.shape[1]):
            yield from _in_blocks(chunks, max(1, round(seconds * self.rate / channels)))

    def blocks(self, seconds: float) -> Iterator[np.ndarray]:
        """The channels mixed into one, in new arrays of this length; the last may be shorter."""
        return _in_blocks(self._mixed(), max(1, round(seconds * self.rate)))

    def _mixed(self) -> Iterator[np.ndarray]:
        for channels, chunks in itertools.groupby(self.chunks, lambda chunk: chunk.shape[1]):
            if channels == 1:
                yield from (chunk[:, 0] for chunk in chunks)
            else:
                mixer = Mixer(self.rate, channels)
                yield from map(mixer.process, _in_blocks(chunks, _CHUNK_SAMPLES // channels))
                yield mixer.flush()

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


def _in_blocks(chunks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """New arrays of float32, all but the last of this size."""
    filled = 0
    for chunk in chunks:
        gain = np.float32(1 / 32768 if chunk.dtype == np.int16 else 1)
        while len(chunk):
            if not filled:
                block = np.empty((size, *chunk.shape[1:]), np.float32)
            part, chunk = chunk[: size - filled], chunk[size - filled :]
            np.multiply(part, gain, out=block[filled : filled + len(part)])
            filled = (filled + len(part)) % size
            if not filled:
                yield block
    if filled:
        yield block[:filled]


@contextmanager
def open_audio(path: str | Path, channel: int | None = None, start_s: float = 0) -> Iterator[AudioFile]:
    """Opens a file for streaming. Raises InputError with the path and the cause, now or while reading.

    `channel` counts from 1, and leaves the others out.
    """
    path = Path(path)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: not a file")
        if not status.st_size:
            raise InputError(f"{path}: the file is empty")
        with path.open("rb") as file:
            is_wav, samples = riff.is_wav(file), riff.samples(file)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    with _open_wav(path, samples, start_s) if is_wav else _open_other(path, start_s) as audio:
        if not MIN_RATE <= audio.rate <= MAX_RATE:
            raise InputError(f"{path}: its sample rate, {audio.rate} Hz, is not in {MIN_RATE} to {MAX_RATE}")
        yield audio._replace(chunks=_only(channel, audio.chunks, path)) if channel is not None else audio


def _only(channel: int, chunks: Iterator[np.ndarray], path: Path) -> Iterator[np.ndarray]:
    for chunk in chunks:
        check_channel(channel, chunk.shape[1], str(path))
        yield chunk[:, channel - 1 : channel]


@contextmanager
def _open_wav(path: Path, samples: riff.Samples | None, start_s: float) -> Iterator[AudioFile]:
    import soundfile

    def chunks() -> Iterator[np.ndarray]:
        # Unconverted samples come in one system call, converted ones in one for every 8 kB.
        dtype = "int16" if sound.subtype == "PCM_16" else "float32"
        early = min(round(start_s * sound.samplerate), sound.frames)
        if early and sound.seekable():
            early -= sound.seek(early)
        while len(chunk := sound.read(_CHUNK_SAMPLES // sound.channels, dtype, always_2d=True)):
            yield chunk[early:]
            early = max(0, early - len(chunk))

    try:
        with ExitStack() as stack:
            sound = header = stack.enter_context(soundfile.SoundFile(os.fsencode(path)))
            if samples and samples.unfinished and soundfile.check_format("RAW", header.subtype):
                tail = stack.enter_context(riff.Tail(path, samples.start))
                encoding = header.samplerate, header.channels, header.subtype, header.endian
                sound = stack.enter_context(soundfile.SoundFile(tail, "r", *encoding, format="RAW"))
            yield AudioFile(sound.samplerate, sound.frames / sound.samplerate, {}, chunks())
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path}: cannot be read as audio: {error.error_string}") from error


@contextmanager
def _open_other(path: Path, start_s: float) -> Iterator[AudioFile]:
    import av

    from birdwatchd.audio.ffmpeg import Track

    # A playlist posing as audio must not make FFmpeg open a connection.
    options = {"protocol_whitelist": "file"}
    holes: list[tuple[float, float]] = []
    try:
        with av.open(f"file:{path}", container_options=options) as container:
            track = Track(container, path, holes)
            chunks = track.chunks(start_s, _FFMPEG_CHUNK_SAMPLES)
            yield AudioFile(track.rate, track.duration_s, track.tags, chunks, holes)
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot be read as audio: {error.strerror}") from error


def read_span(
    path: str | Path, start_s: float, end_s: float, rate: int, channel: int | None = None
) -> np.ndarray:
    """As much of that span as the file has, as mono float32 at `rate`. It seeks, so a long file is no slower."""
    import soxr

    start_s = max(0, start_s)
    if end_s - start_s > MAX_WHOLE_S:
        raise InputError(f"{path}: more than an hour was asked for at once")
    lead_s = min(start_s, _MIXER_LEAD_S)
    with open_audio(path, channel, start_s - lead_s) as audio:
        block = next(audio.blocks(max(0, lead_s + end_s - start_s)), np.empty(0, np.float32))
    samples = block[round(lead_s * audio.rate) :]
    return samples if audio.rate == rate else soxr.resample(samples, audio.rate, rate)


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


def find_audio(
    folder: Path, on_error: Callable[[InputError], None], on_skip: Callable[[Path], None] | None = None
) -> Iterator[Path]:
    """The audio files under a folder, by name. `on_skip` gets the others, but for hidden ones like `._x.wav`."""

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
        for name in sorted(itertools.filterfalse(_is_hidden, names)):
            path = Path(parent, name)
            if path.suffix.lower() in AUDIO_SUFFIXES:
                yield path
            elif on_skip:
                on_skip(path)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in {"$RECYCLE.BIN", "System Volume Information", "lost+found"}
