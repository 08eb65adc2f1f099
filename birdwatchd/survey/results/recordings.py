"""A recording and its rows, into the store and out of it."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta, tzinfo

import msgspec

from birdwatchd.audio.fingerprint import Fingerprint
from birdwatchd.audio.times import RecordingTime, parse_zone
from birdwatchd.place import Location
from birdwatchd.store.queries import History
from birdwatchd.store.records import Entry, Minute, Recording
from birdwatchd.store.writing import Store
from birdwatchd.survey.analysis import Analysis, Payload, clock_zone, dated

SETTINGS_KEY = "settings"  # in the store's `state`


class Extra(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a results folder keeps of a recording, beyond the store's columns."""

    time: RecordingTime
    zone_name: str | None = None
    fingerprint: Fingerprint | None = None  # None for a file that has not been seen since format 1
    recorder: str = ""
    modified_s: int = 0  # the file's own date, which a new name leaves as it is
    location: Location | None = None  # whose species were listened for
    channel: int | None = None
    round: int = 0  # of the folder's settings
    notes: list[int] | None = None  # in each minute of the file
    holes: list[tuple[float, float]] = []

    @property
    def zone(self) -> tzinfo | None:
        return parse_zone(self.zone_name) if self.zone_name else None

    def encode(self) -> bytes:
        return msgspec.json.encode(self)  # MessagePack would lose the start's offset


def extra_of(recording: Recording) -> Extra:
    return msgspec.json.decode(recording.extra, type=Extra) if recording.extra else Extra(RecordingTime())


def entry(payload: Payload, embedding: bytes = b"") -> Entry:
    """The true bytes of the path are the recording's."""
    file = os.fsencode(payload["file"]).decode(errors="replace")
    return Entry(msgspec.json.encode(payload | {"file": file}), embedding)


def put(store: Store, recording: Recording, entries: Iterable[Entry], replaces: bytes | None = None) -> None:
    store.put_recording(recording, entries, _minutes(recording), replaces=replaces)


def rewrite(store: Store, old: Recording, new: Recording, absorbs: Sequence[Recording] = ()) -> None:
    """Gives a recording's rows its new key and start, and the verdicts of its other copies, which go."""
    extra, entries = extra_of(new), []
    for row in store.rows_of(old):
        if details := store.details(msgspec.structs.replace(row, verdict=None, recording=None)):
            entries.append(entry(dated(details.payload, extra.time, extra.zone), details.embedding))
    with store.transaction():
        for one in (old, *absorbs):
            put(store, new, entries, one.key)


def _minutes(recording: Recording) -> Iterator[Minute]:
    """By the clock: a triggered recorder listened to the quiet that it left out. Damage was not heard."""
    extra, notes, lost_s = extra_of(recording), Counter[int](), dict[int, float]()
    for minute, count in enumerate(extra.notes or ()):
        notes[int(60 * minute + extra.time.skipped_s(60 * minute + 30)) // 60] += count
    for start_s, end_s in (hole for hole in extra.holes if hole[0] < recording.duration_s - 0.01):
        for minute in range(int(start_s // 60), int(end_s // 60) + 1):
            lost_s[minute] = lost_s.get(minute, 0) + min(end_s, 60 * minute + 60) - max(start_s, 60 * minute)
    total_s = recording.duration_s + extra.time.skipped_s(recording.duration_s)
    for minute in range(int(total_s // 60) + 1):
        if (seconds := round(min(60, total_s - 60 * minute) - lost_s.get(minute, 0), 3)) > 0:
            start = recording.start and recording.start + timedelta(minutes=minute)
            yield Minute(start, seconds, None if extra.notes is None else notes[minute])


def analysis_of(history: History, recording: Recording) -> Analysis:
    """Less the detections that were judged wrong."""
    extra = extra_of(recording)
    kept = (history.details(row) for row in history.rows_of(recording) if row.verdict != "wrong")
    payloads = (details.payload for details in kept if details)
    zone = clock_zone(extra.time, extra.zone)
    return Analysis(recording.path, recording.site, recording.duration_s, zone, payloads)
