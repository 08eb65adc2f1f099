"""Detections as lines of text. Each format takes any number of recordings, and writes as they come."""

import json
import uuid
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

from birdwatchd.cells import csv_line, printable
from birdwatchd.detection.records import Detection, format_time
from birdwatchd.survey.job import Result


class Analysis(NamedTuple):
    """A recording's result, with what the user's call adds to it."""

    file: str
    result: Result
    zone: tzinfo | None = None
    station: str | None = None

    def origin(self, detection: Detection) -> datetime | None:
        return self.result.time.origin(self.zone, detection.start_s)

    def start(self, detection: Detection) -> str:
        origin = self.origin(detection)
        return format_time(origin + timedelta(seconds=detection.start_s)) if origin else ""


def _each(analyses: Iterable[Analysis]) -> Iterator[tuple[Analysis, Detection]]:
    return ((analysis, detection) for analysis in analyses for detection in analysis.result.detections())


def _minutes(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _table(analyses: Iterable[Analysis]) -> Iterator[str]:
    row = "{:>9} {:>8}  {:<26} {:>10}  {:>9}  {}".format
    for analysis in analyses:
        if analysis.result.count:
            yield printable(analysis.file) + "\n"
            timed = analysis.result.time.origin(analysis.zone)
            yield row("start", "end", "species", "confidence", "kHz", "time" if timed else "").rstrip() + "\n"
        for one in analysis.result.detections():
            span = _minutes(one.start_s), _minutes(one.end_s)
            band = f"{one.low_hz / 1000:.1f}-{one.high_hz / 1000:.1f}"
            name = printable(one.species.common_name)
            yield row(*span, name, f"{one.confidence:.2f}", band, analysis.start(one)).rstrip() + "\n"


def _jsonl(analyses: Iterable[Analysis]) -> Iterator[str]:
    for analysis, one in _each(analyses):
        origin = analysis.origin(one)
        payload = one.payload(
            station=analysis.station, source=None, origin=origin, clock_synced=None, file=analysis.file
        )
        # The same detection has the same id in every run, so a results file can be imported again safely.
        identity = ascii((analysis.file, analysis.result.time.start, one))
        yield json.dumps(payload | {"id": str(uuid.uuid5(uuid.NAMESPACE_URL, identity))}) + "\n"


def _csv(analyses: Iterable[Analysis]) -> Iterator[str]:
    yield "Start (s),End (s),Scientific name,Common name,Confidence,File,Time\n"
    for analysis, one in _each(analyses):
        names = one.species.scientific_name, one.species.common_name
        yield csv_line([one.start_s, one.end_s, *names, one.confidence, analysis.file, analysis.start(one)])


def _raven(analyses: Iterable[Analysis]) -> Iterator[str]:
    yield (
        "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
        "Common Name\tScientific Name\tConfidence\tBegin Path\tFile Offset (s)\n"
    )
    selection, before_s = 0, 0.0  # Raven lays the files of one table end to end
    for analysis in analyses:
        path = str(Path(analysis.file).absolute())
        for one in analysis.result.detections():
            selection += 1
            edges = before_s + one.start_s, before_s + one.end_s, one.low_hz, one.high_hz
            box = [f"{edge:.4f}" for edge in edges]  # strict readers want decimals in all four
            names = one.species.common_name, one.species.scientific_name
            yield csv_line(
                [selection, "Spectrogram 1", 1, *box, *names, one.confidence, path, one.start_s], "\t"
            )
        before_s += analysis.result.duration_s


def _audacity(analyses: Iterable[Analysis]) -> Iterator[str]:
    for _, one in _each(analyses):
        text = f"{printable(one.species.common_name)} {one.confidence:.2f}"
        yield f"{one.start_s:.6f}\t{one.end_s:.6f}\t{text}\n"
        yield f"\\\t{one.low_hz:.6f}\t{one.high_hz:.6f}\n"


class Format(NamedTuple):
    lines: Callable[[Iterable[Analysis]], Iterator[str]]
    name: str  # in a results folder: of the one file, or what follows each recording's name
    per_recording: bool = False


FORMATS = {
    "table": Format(_table, "detections.txt"),
    "jsonl": Format(_jsonl, "detections.jsonl"),
    "csv": Format(_csv, "detections.csv"),
    "raven": Format(_raven, ".birdwatchd.selection.table.txt", per_recording=True),
    "audacity": Format(_audacity, ".birdwatchd.labels.txt", per_recording=True),
}
