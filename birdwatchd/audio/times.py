"""When a recording began, from its header and its name together."""

from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from birdwatchd.audio import riff
from birdwatchd.audio.files import AudioFile
from birdwatchd.audio.headers import read_header
from birdwatchd.audio.stamps import parse_stamp, parse_zone, time_in_name
from birdwatchd.place import Location

__all__ = ["RecordingTime", "parse_zone", "recording_position", "recording_time"]

_SAME = timedelta(seconds=2)  # a recorder may name its file a moment before it starts
_LONGEST_CUT = timedelta(days=1)  # from the start of a recording to that of a piece of it

# A triggered AudioMoth writes one block in place of many quiet ones. Its first samples are the bits of their
# number, as 1 or -1, and the rest are 0.
_BLOCK_SAMPLES, _COUNT_BITS = 256, 32


class RecordingTime(msgspec.Struct, frozen=True):
    start: datetime | None = None  # naive if the recorder did not state its zone
    skips: tuple[tuple[float, float], ...] = ()  # where in the file quiet was left out, and how many seconds
    why_not: str = ""  # there is a start
    disputed: tuple[str, str] | None = None  # the name's time and the header's in ISO form, if they differ

    def disagreement(self, zone: tzinfo | None) -> tuple[datetime, datetime] | None:
        """The name's time and the header's, unless they are one moment with the name in this zone."""
        if self.disputed is None:
            return None
        name, header = map(datetime.fromisoformat, self.disputed)
        return None if zone and _agree(name, header, zone) else (name, header)

    def origin(self, zone: tzinfo | None, at_s: float = 0) -> datetime | None:
        """The UTC time from which the seconds of the file count at `at_s`, or None if it is not certain."""
        start = self.start
        if self.disputed and not self.disagreement(zone):
            start = datetime.fromisoformat(self.disputed[1])
        if start is not None and start.tzinfo is None:
            start = start.replace(tzinfo=zone)
        # The two folds differ in the hour that daylight saving repeats, and in the one that it leaves out.
        if start is None or start.tzinfo is None or start.utcoffset() != start.replace(fold=1).utcoffset():
            return None
        return start.astimezone(UTC) + timedelta(seconds=self.skipped_s(at_s))

    def skipped_s(self, at_s: float) -> float:
        return sum(seconds for place, seconds in self.skips if place <= at_s)


def _in_zone(moment: datetime, zone: tzinfo | None) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def _agree(name: datetime, header: datetime, zone: tzinfo) -> bool:
    """With `zone` for whichever states none. A name may leave out the seconds."""
    later = _in_zone(header, zone) - _in_zone(name, zone)
    return -_SAME <= later <= (_SAME if name.second else timedelta(seconds=59))


def _start(name: datetime | None, header: datetime | None, trusted: bool) -> RecordingTime:
    if name is None or header is None:
        return RecordingTime(name or header)
    zone = header.tzinfo or name.tzinfo
    if _agree(name, header, zone or UTC) or _agree(name, header, UTC):
        return RecordingTime(name if name.tzinfo and not header.tzinfo else header)
    # A piece that was cut from a recording keeps the header of the whole, and is named by its own start.
    is_piece = timedelta(0) < _in_zone(name, zone) - _in_zone(header, zone) <= _LONGEST_CUT
    start = _in_zone(name, zone) if is_piece else name if name.tzinfo or not trusted else header
    return RecordingTime(start, disputed=(name.isoformat(), header.isoformat()))


def recording_time(path: Path, audio: AudioFile) -> RecordingTime:
    header, name = read_header(path, audio.tags), time_in_name(path.absolute())
    stated = header.start
    in_header = stated or parse_stamp(header.created)
    hint = in_header or datetime.fromtimestamp(path.stat().st_mtime, UTC)
    likely = [
        one for one in name.readings if abs(_in_zone(one, UTC) - _in_zone(hint, UTC)) <= _LONGEST_CUT * 2
    ]
    time = _start(likely[0] if len(likely) == 1 else name.start, in_header, trusted=stated is not None)
    with path.open("rb") as file:
        samples = riff.samples(file) if header.triggered else None
        skips = _skips(file, samples.start, audio.rate) if samples else ()
    return msgspec.structs.replace(time, skips=skips, why_not="" if time.start else name.why_not)


def recording_position(path: Path) -> Location | None:
    return read_header(path).position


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
