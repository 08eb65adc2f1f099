"""Decoding with FFmpeg, on the file's own timeline: what is damaged becomes silence of the same length."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from birdwatchd.errors import InputError

_JITTER_S = 0.05  # by which the stamps of a sound file may be off
_LONGEST_HOLE_S = 3600  # in a file that does not state its length
_MAX_RETRIES = 1000  # each takes a demuxer some way through a damaged stretch
_SEEK_LEAD_S = 0.5  # a decoder needs the packets before
_UNSTAMPED = {"mp3", "aac"}  # FFmpeg counts their packets, so only the bytes tell how much is missing
_LONGEST_PACKET = 8192  # of those formats
_TAG = re.compile(rb"ID3[\x02-\x04]\0|APETAGEX|^TAG")  # between files that were joined


class Track:
    """The audio that a player would choose. Raises InputError and av.FFmpegError."""

    def __init__(self, container: Any, path: Path, holes: list[tuple[float, float]]) -> None:
        streams = [one for one in container.streams.audio if one.codec_context]
        if not streams:
            raise InputError(f"{path}: holds no audio")
        self._stream = max(streams, key=lambda one: av.stream.Disposition.default in one.disposition)
        self._container, self._path, self._holes = container, path, holes
        self._has_picture = bool(container.streams.video)
        self.rate: int = self._stream.codec_context.sample_rate
        if not self.rate:
            raise InputError(f"{path}: cannot be read as audio")
        self.duration_s: float = (container.duration or 0) / av.time_base
        tags = self._stream.metadata | container.metadata  # Ogg keeps them with the stream
        self.tags: dict[str, str] = {key.lower(): value for key, value in tags.items()}

    def chunks(self, start_s: float, size: int) -> Iterator[np.ndarray]:
        """(frames, channels) of float32 from `start_s` on, with about `size` samples in each."""
        frames = self._decode()
        first = next(frames, None)
        if first is None:
            return
        origin_s, position_s = self._origin_s(*first[:2]), 0.0
        frames = itertools.chain([first], frames)
        if 2 * _SEEK_LEAD_S < start_s < self.duration_s:
            stamp = int((origin_s + start_s - _SEEK_LEAD_S) / self._stream.time_base)
            self._container.seek(stamp, stream=self._stream)
            frames = itertools.dropwhile(lambda one: one[0].time is None, self._decode())
            if (first := next(frames, None)) is None:
                return
            position_s, frames = min(first[0].time - origin_s, start_s), itertools.chain([first], frames)
        early = round((start_s - position_s) * self.rate)
        for chunk in self._convert(self._with_holes(frames, origin_s, position_s), size):
            if early < len(chunk):
                yield chunk[max(0, early) :]
            early -= len(chunk)

    def _packets(self) -> Iterator[Any]:
        retries = 0
        while True:
            try:
                for packet in self._container.demux(self._stream):
                    retries = 0
                    yield packet
                return
            except av.InvalidDataError:
                retries += 1
                if retries > _MAX_RETRIES:
                    raise

    def _decode(self) -> Iterator[tuple[Any, Any, float]]:
        """Each frame with its packet, and the seconds that were lost before it if its stamp will not tell."""
        unstamped = self._container.format.name in _UNSTAMPED
        good_bytes, good_s, junk_bytes, refused = 0, 0.0, 0, False
        for packet in self._packets():
            try:
                frames = packet.decode()
            except av.FFmpegError:  # at the end, that is a tag or the cut of a dead battery
                frames, refused = [], True
            is_junk = unstamped and (not frames or packet.size > _LONGEST_PACKET)
            for frame in frames:
                yield frame, packet, junk_bytes * good_s / good_bytes if junk_bytes and good_bytes else 0
                junk_bytes, good_s = 0, good_s + frame.samples / frame.rate
            if not is_junk:
                good_bytes += packet.size
            elif not _TAG.search(bytes(packet)):
                junk_bytes += packet.size
        if refused and not good_s:
            raise InputError(f"{self._path}: cannot be read as audio: no part of it decodes")

    def _origin_s(self, frame: Any, packet: Any) -> float:
        """The stamp of the file's second 0.

        FLAC and Ogg begin at 0, unless they were cut from a longer stream. Then no bytes stand for the rest.
        """
        stamp = frame.time or 0
        if self._container.format.name in ("flac", "ogg") and stamp < self.duration_s:
            return 0 if 2 * (packet.pos or 0) > self._container.size * stamp / self.duration_s else stamp
        if self._has_picture and self._container.start_time is not None:
            start_s = self._container.start_time / av.time_base  # a film's sound may begin after its picture
            return start_s if stamp - start_s > _JITTER_S else stamp
        return stamp

    def _with_holes(
        self, frames: Iterator[tuple[Any, Any, float]], origin_s: float, position_s: float
    ) -> Iterator[Any]:
        """The frames, and between them the length in seconds of each hole."""
        stamped = self._container.format.name not in _UNSTAMPED
        longest_s = self.duration_s or _LONGEST_HOLE_S
        for frame, _, lost_s in frames:
            if stamped and (stamp := frame.time) is not None:
                lost_s = stamp - origin_s - position_s
                if not -_JITTER_S <= lost_s <= longest_s:  # files that were joined each count from 0
                    origin_s, lost_s = stamp - position_s, 0
            if lost_s > (_JITTER_S if stamped else 0):
                if position_s or not self._has_picture:
                    self._note_hole(position_s, position_s + lost_s)
                position_s += lost_s
                yield lost_s
            yield frame
            position_s += frame.samples / frame.rate
        if self._container.format.name == "flac" and self.duration_s - position_s > _JITTER_S:
            self._note_hole(position_s, self.duration_s)  # its header has the true length

    def _note_hole(self, start_s: float, end_s: float) -> None:
        if self._holes and start_s - self._holes[-1][1] < 2 * _JITTER_S:
            start_s = self._holes.pop()[0]
        self._holes.append((start_s, end_s))

    def _convert(self, frames: Iterator[Any], size: int) -> Iterator[np.ndarray]:
        # MP3 files that were joined may change their rate or channels on the way.
        def kind(one: Any) -> tuple[Any, ...] | None:
            return None if isinstance(one, float) else (one.layout.nb_channels, one.rate, one.format.name)

        channels = self._stream.codec_context.layout.nb_channels or 1
        for key, run in itertools.groupby(frames, kind):
            if key is None:
                count = round(sum(run) * self.rate)
                for first in range(0, count, size):
                    yield np.zeros((min(size, count - first), channels), np.float32)
                continue
            channels = key[0]
            resampler = av.AudioResampler("flt", rate=self.rate, frame_size=size // channels)
            for frame in itertools.chain(run, [None]):
                for converted in resampler.resample(frame):
                    yield converted.to_ndarray().reshape(-1, channels)
