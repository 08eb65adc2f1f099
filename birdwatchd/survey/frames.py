"""A store as pandas tables."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import msgspec
import pandas

from birdwatchd.cells import printable
from birdwatchd.detection.records import Song
from birdwatchd.store.queries import History, open_history
from birdwatchd.store.records import Row

_TIME, _TEXT = "datetime64[ms, UTC]", "string"
_SHARED = {"id": _TEXT, "site": _TEXT, "source": _TEXT, "file": _TEXT, "start": _TIME, "start_s": float}
_SHARED |= {"duration_s": float, "scientific_name": _TEXT, "common_name": _TEXT, "confidence": float}
_SHARED |= {"verdict": _TEXT}


class _Songs(msgspec.Struct):
    songs: list[Song] = []


def _rows(history: History) -> Iterator[tuple[Row, list[Any]]]:
    """Each with its id, site, source and file."""
    paths = {one.key: printable(one.path) for one in history.recordings()}
    for row in history.detections():
        yield row, [row.id, row.site, row.source or None, paths.get(row.recording or b"")]


def _bird(row: Row) -> tuple[Any, ...]:
    return row.scientific_name, row.common_name, row.confidence, row.verdict


def _bouts(history: History) -> Iterator[list[Any]]:
    for row, origin in _rows(history):
        yield [*origin, row.start, row.start_s, row.duration_s, *_bird(row), row.songs]


def _songs(history: History) -> Iterator[list[Any]]:
    for row, origin in _rows(history):
        details = history.details(row)
        for song in msgspec.json.decode(details.json, type=_Songs).songs if details else ():
            start = row.start and row.start + timedelta(seconds=song.offset_s)
            start_s = None if row.start_s is None else round(row.start_s + song.offset_s, 3)
            yield [
                *origin,
                start,
                start_s,
                song.duration_s,
                *_bird(row),
                song.low_hz,
                song.high_hz,
                song.notes,
            ]


def _minutes(history: History) -> Iterator[list[Any]]:
    return ([one.site, one.source or None, one.start, one.seconds, one.notes] for one in history.minutes())


FRAMES = {
    "bout": (_bouts, _SHARED | {"songs": int}),
    "song": (_songs, _SHARED | {"low_hz": int, "high_hz": int, "notes": int}),
    "minute": (
        _minutes,
        {"site": _TEXT, "source": _TEXT, "start": _TIME, "seconds": float, "notes": "Int64"},
    ),
}


def read_frame(folder: Path, per: str) -> pandas.DataFrame:
    rows, types = FRAMES[per]
    with open_history(folder) as history:
        frame = pandas.DataFrame(rows(history), columns=list(types))
    frame["start"] = pandas.to_datetime(frame["start"], utc=True)
    return frame.astype(types)
