"""A recording's detections as users get them: with their ids, clock times and site."""

import os
import uuid
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, tzinfo
from typing import Any, NamedTuple

from birdwatchd.audio.fingerprint import digest
from birdwatchd.audio.times import RecordingTime
from birdwatchd.detection.records import Bout, format_time
from birdwatchd.survey.job import Result

Payload = dict[str, Any]  # the published object


class Analysis(NamedTuple):
    file: str
    site: str
    duration_s: float
    zone: tzinfo | None  # of the recorder's clock
    payloads: Iterable[Payload]  # by their start; they can be read once


def dated(payload: Payload, time: RecordingTime, zone: tzinfo | None) -> Payload:
    def stamp(origin: datetime | None, seconds: float) -> str | None:
        return format_time(origin + timedelta(seconds=seconds)) if origin else None

    origin = time.origin(zone, payload["start_s"])
    return payload | {"start": stamp(origin, payload["start_s"]), "end": stamp(origin, payload["end_s"])}


def published(
    file: str, result: Result, zone: tzinfo | None, station: str | None
) -> Iterator[tuple[Bout, Payload]]:
    """A bout has the same id in every run, wherever its file lies, so results can be imported again safely."""
    assert result.fingerprint
    key = result.fingerprint.key
    for bout in result.bouts():
        identity = digest(key + os.fsencode(f"{bout.species.scientific_name} {bout.start_s} {bout.end_s}"))
        payload = bout.payload(
            station=station,
            source=None,
            origin=result.time.origin(zone, bout.start_s),
            clock_synced=None,
            file=file,
            id=str(uuid.UUID(bytes=identity, version=5)),
        )
        yield bout, payload | ({"channel": result.channel} if result.channel else {})


def clock_zone(time: RecordingTime, zone: tzinfo | None) -> tzinfo | None:
    return zone or (time.start.tzinfo if time.start else None)
