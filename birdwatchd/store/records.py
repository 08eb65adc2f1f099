"""What goes into the store, and what comes out of it."""

import zlib
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import msgspec

from birdwatchd.detection.records import Bout, Song

# What became of the alert on MQTT. held: a cooldown, a window or a count of bouts kept it back.
# local: there was no broker, or it is no target. dropped: the outbox was full, or its copy was damaged.
Delivery = Literal["unsent", "sent", "held", "local", "dropped"]
Verdict = Literal["right", "wrong", "other", "unsure"]

UNDATED = 0  # the stored start of what comes from a recording whose time is not known
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)


class DamagedRowError(ValueError):
    pass


def to_ms(moment: datetime | None) -> int:
    return UNDATED if moment is None else (moment.astimezone(UTC) - _EPOCH) // _MILLISECOND


def from_ms(stored: int) -> datetime | None:
    return None if stored == UNDATED else _EPOCH + stored * _MILLISECOND


def pack(content: bytes) -> bytes:
    """Notes shrink to a fifth, and zlib's checksum finds the flipped bit that SQLite would not notice."""
    return zlib.compress(content, 1)


def unpack(packed: bytes) -> bytes:
    try:
        return zlib.decompress(packed)
    except (zlib.error, TypeError):
        raise DamagedRowError("it fails its checksum") from None


class Entry(msgspec.Struct, frozen=True):
    """A detection to be written. Another with the same id replaces it, and inherits its verdict."""

    json: bytes  # the published object
    embedding: bytes = b""
    start_s: float | None = None  # in its source's audio, if the object does not say
    delivery: Delivery = "local"
    boot_id: str = ""
    uptime_s: float = 0  # of the start, in that boot
    unfinished: bytes | None = None  # while its bout is open: what is needed to close it after a crash


class Summary(msgspec.Struct):
    """The published object without its notes, which are most of it."""

    id: str
    scientific_name: str
    common_name: str
    confidence: float
    start: datetime | None = None
    end: datetime | None = None
    station: str | None = None
    source: str | None = None
    clock_synced: bool | None = None
    start_s: float | None = None
    end_s: float | None = None
    songs: list[Song] = []

    @property
    def duration_s(self) -> float:
        if self.start and self.end:
            return (self.end - self.start).total_seconds()
        return round((self.end_s or 0) - (self.start_s or 0), 3)


summarise = msgspec.json.Decoder(Summary).decode


class Recording(msgspec.Struct, frozen=True):
    key: bytes  # of its content
    path: str  # where it was last seen
    site: str
    start: datetime | None
    duration_s: float
    name: str = ""  # in the results folder
    extra: bytes = b""  # whatever else its writer keeps of it


class Minute(msgspec.Struct, frozen=True):
    """Audio that was really heard: a minute of it, or less at a gap."""

    start: datetime | None
    seconds: float
    notes: int | None  # that the tracker found, whoever sang them; None if they were not counted
    site: str = ""  # a recording's minutes take the recording's
    source: str = ""


class Row(msgspec.Struct, frozen=True, gc=False):
    """A stored detection, less its notes."""

    seq: int  # the order of storing
    id: str
    start: datetime | None
    duration_s: float
    scientific_name: str  # after the verdict `other`, the names are the reviewer's
    common_name: str
    heard_as: str  # the scientific name that the model gave
    confidence: float
    songs: int  # 0 in rows of format 1, which did not count them
    site: str
    source: str  # empty in a results folder
    recording: bytes | None  # its key
    start_s: float | None  # in that recording
    clip_offset_s: float | None  # from `start` to the start of its clip, if it has one: mostly below 0
    clock_synced: bool
    finished: bool  # false while the bird still sings
    delivery: Delivery
    verdict: Verdict | None
    sung_s: float  # the lengths of its songs together
    voice: bool  # somebody spoke, so no clip was kept


class Details(msgspec.Struct, frozen=True):
    json: bytes  # the published object, with any verdict and the recording's present path
    embedding: bytes

    @property
    def payload(self) -> dict[str, Any]:
        return msgspec.json.decode(self.json)

    @property
    def bout(self) -> Bout:
        """Its times count from the start of its recording, or else from its own."""
        fields = self.payload
        times = {"start_s": 0, "end_s": summarise(self.json).duration_s}
        renamed = {"species": fields, "notes": fields["elements"], "embedding": self.embedding}
        return msgspec.convert(times | fields | renamed, Bout)


class SpeciesTotal(msgspec.Struct, frozen=True):
    scientific_name: str
    common_name: str
    bouts: int
    songs: int
    first: datetime | None
    last: datetime | None
