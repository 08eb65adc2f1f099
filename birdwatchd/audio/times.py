"""When a recording was made: from GUANO, an AudioMoth's comment, or the file's name, in that order. And where."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from birdwatchd.audio import riff
from birdwatchd.audio.files import AudioFile
from birdwatchd.errors import UsageError
from birdwatchd.place import Location

_YEARS = range(1980, 2100)  # a recorder whose clock was never set says 1970
_MAX_GUANO_BYTES = 1 << 16
_GUANO_TIMESTAMP = re.compile(rb"^\s*Timestamp:\s*([\dT :.+Z-]+)", re.MULTILINE)
_GUANO_POSITION = re.compile(rb"^\s*Loc Position:([^\r\n\0]+)", re.MULTILINE)
_AUDIOMOTH_COMMENT = re.compile(r"Recorded at ([\d:.]+) (\d\d)/(\d\d)/(\d{4}) \((UTC[^)]*)\)")
_NAME = re.compile(r"(?<!\d)(\d{4})-?(\d\d)-?(\d\d)[_$T -]?(\d\d)[-_:.]?(\d\d)[-_:.]?(\d\d)(?!\d)(Z\b)?")
_OFFSET = re.compile(r"(?:UTC|GMT)?(?:([+-])([01]?\d)(?::?([0-5]\d))?)?", re.IGNORECASE)

# A triggered AudioMoth writes one block in place of many quiet ones. Its first samples are the bits of their
# number, as 1 or -1, and the rest are 0.
_BLOCK_SAMPLES, _COUNT_BITS = 256, 32


class RecordingTime(msgspec.Struct, frozen=True):
    start: datetime | None = None  # naive if the recorder did not state its zone
    skips: tuple[tuple[float, float], ...] = ()  # where in the file quiet was left out, and how many seconds

    @property
    def needs_zone(self) -> bool:
        return self.start is not None and self.start.tzinfo is None

    def origin(self, zone: tzinfo | None, at_s: float = 0) -> datetime | None:
        """The UTC time from which the seconds of the file count at `at_s`, or None if it is not certain."""
        start = self.start
        if start is not None and start.tzinfo is None:
            start = start.replace(tzinfo=zone)
        # The two folds differ in the hour that daylight saving repeats, and in the one that it leaves out.
        if start is None or start.tzinfo is None or start.utcoffset() != start.replace(fold=1).utcoffset():
            return None
        return start.astimezone(UTC) + timedelta(seconds=sum(s for place, s in self.skips if place <= at_s))


def parse_zone(text: str) -> tzinfo:
    """A zone given as Europe/Paris, UTC, UTC+1 or +05:30."""
    if text and (offset := _OFFSET.fullmatch(text)):
        shift = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        return timezone(-shift if offset[1] == "-" else shift)
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(text)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise UsageError(f"no time zone {text!r}; give one like Europe/Paris, UTC or UTC+1") from error


def recording_time(path: Path, audio: AudioFile) -> RecordingTime:
    triggered = "AudioMoth" in audio.comment and bool(re.search("threshold|trigger", audio.comment))
    with path.open("rb") as file:
        chunks = {chunk.name: chunk for chunk in riff.chunks(file)}
        guano = _guano(file)
        skips = _skips(file, chunks[b"data"].start, audio.rate) if triggered and b"data" in chunks else ()
    starts = [_from_guano(guano), _from_comment(audio.comment), _from_name(path.stem)]
    known = sorted(filter(None, starts), key=lambda start: start.tzinfo is None)  # those with a zone first
    return RecordingTime(known[0] if known else None, skips)


def recording_position(path: Path) -> Location | None:
    """From GUANO. A recorder whose position was never set writes zeros."""
    with path.open("rb") as file:
        match = _GUANO_POSITION.search(_guano(file))
    try:
        position = Location.from_text(match[1].decode()) if match else None
    except ValueError:
        return None
    return None if position == Location(0, 0) else position


def _guano(file: BinaryIO) -> bytes:
    chunk = next((chunk for chunk in riff.chunks(file) if chunk.name == b"guan"), None)
    if chunk is None:
        return b""
    file.seek(chunk.start)
    return file.read(min(chunk.size, _MAX_GUANO_BYTES))


def _parse(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if moment.year in _YEARS else None


def _from_guano(guano: bytes) -> datetime | None:
    match = _GUANO_TIMESTAMP.search(guano)
    # Wildlife Acoustics writes offsets with one digit, as in -4:00.
    return _parse(re.sub(r"([+-])(\d:\d\d)$", r"\g<1>0\2", match[1].decode().strip())) if match else None


def _from_comment(comment: str) -> datetime | None:
    match = _AUDIOMOTH_COMMENT.search(comment)
    if not match or not _OFFSET.fullmatch(match[5]):
        return None
    clock, day, month, year, zone = match.groups()
    moment = _parse(f"{year}-{month}-{day}T{clock}")
    return moment.replace(tzinfo=parse_zone(zone)) if moment else None


def _from_name(stem: str) -> datetime | None:
    moments = (_parse("{}-{}-{}T{}:{}:{}{}".format(*match.groups(""))) for match in _NAME.finditer(stem))
    return next(filter(None, moments), None)


def _skips(file: BinaryIO, data_start: int, rate: int) -> tuple[tuple[float, float], ...]:
    skips = []
    file.seek(0)  # the blocks are the card's sectors, so they count from the start of the file
    first_sample = -data_start // 2
    while data := file.read(4096 * 2 * _BLOCK_SAMPLES):
        whole = len(data) // (2 * _BLOCK_SAMPLES)
        blocks = np.frombuffer(data, "<i2", whole * _BLOCK_SAMPLES).reshape(whole, _BLOCK_SAMPLES)
        bits = blocks[:, :_COUNT_BITS]
        for index in np.flatnonzero((abs(bits) == 1).all(axis=1) & ~blocks[:, _COUNT_BITS:].any(axis=1)):
            count = sum(1 << int(bit) for bit in np.flatnonzero(bits[index] == 1))
            place = first_sample + int(index) * _BLOCK_SAMPLES
            skips.append((place / rate, (count - 1) * _BLOCK_SAMPLES / rate))
        first_sample += blocks.size
    return tuple(skips)
