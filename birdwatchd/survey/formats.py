"""Detections as lines of text. Each format takes any number of recordings, and writes as they come."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from birdwatchd.cells import csv_line, minutes_and_seconds, printable
from birdwatchd.survey.analysis import Analysis, Payload
from birdwatchd.survey.summary import summary


class _Box(NamedTuple):
    start_s: float
    end_s: float
    low_hz: int
    high_hz: int


def _each(analyses: Iterable[Analysis]) -> Iterator[tuple[Analysis, Payload]]:
    return ((analysis, payload) for analysis in analyses for payload in analysis.payloads)


def _boxes(bout: Payload) -> Iterator[_Box]:
    """One for each song, or for the whole of a row that has none."""
    for song in bout["songs"]:
        start_s = bout["start_s"] + song["offset_s"]
        yield _Box(round(start_s, 3), round(start_s + song["duration_s"], 3), song["low_hz"], song["high_hz"])
    if not bout["songs"]:
        yield _Box(*(bout[field] for field in _Box._fields))


def _table(analyses: Iterable[Analysis]) -> Iterator[str]:
    row = "{:>9} {:>8}  {:<26} {:>10}  {:>9}  {}".format
    for analysis in analyses:
        for number, one in enumerate(analysis.payloads):
            if not number:
                yield printable(analysis.file) + "\n"
                time = "time" if one["start"] else ""
                yield row("start", "end", "species", "confidence", "kHz", time).rstrip() + "\n"
            span = minutes_and_seconds(one["start_s"]), minutes_and_seconds(one["end_s"])
            band = f"{one['low_hz'] / 1000:.1f}-{one['high_hz'] / 1000:.1f}"
            name = printable(one["common_name"])
            yield row(*span, name, f"{one['confidence']:.2f}", band, one["start"] or "").rstrip() + "\n"


def _jsonl(analyses: Iterable[Analysis]) -> Iterator[str]:
    for analysis, one in _each(analyses):
        yield json.dumps(one | {"file": analysis.file, "site": analysis.site}) + "\n"


def _csv(analyses: Iterable[Analysis]) -> Iterator[str]:
    yield "Start (s),End (s),Scientific name,Common name,Confidence,File,Time,Site,Songs,Verdict,Id\n"
    for analysis, one in _each(analyses):
        birdnets = [one[key] for key in ("start_s", "end_s", "scientific_name", "common_name", "confidence")]
        more = analysis.site, len(one["songs"]), one.get("verdict"), one["id"]
        yield csv_line([*birdnets, analysis.file, one["start"], *more])


def _raven(analyses: Iterable[Analysis]) -> Iterator[str]:
    yield (
        "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
        "Common Name\tScientific Name\tConfidence\tBegin Path\tFile Offset (s)\tSite\tId\tVerdict\n"
    )
    selection, before_s = 0, 0.0  # Raven lays the files of one table end to end
    for analysis in analyses:
        path = str(Path(analysis.file).absolute())
        for one in analysis.payloads:
            for box in _boxes(one):
                selection += 1
                edges = before_s + box.start_s, before_s + box.end_s, box.low_hz, box.high_hz
                place = [f"{edge:.4f}" for edge in edges]  # strict readers want decimals in all four
                view = selection, "Spectrogram 1", one.get("channel", 1)
                bird = one["common_name"], one["scientific_name"], one["confidence"]
                # The verdict is the user's to type. One that we filled in could later undo a newer one.
                yield csv_line([*view, *place, *bird, path, box.start_s, analysis.site, one["id"], ""], "\t")
        before_s += analysis.duration_s


def _audacity(analyses: Iterable[Analysis]) -> Iterator[str]:
    for _, one in _each(analyses):
        text = f"{printable(one['common_name'])} {one['confidence']:.2f}"
        for box in _boxes(one):
            yield f"{box.start_s:.6f}\t{box.end_s:.6f}\t{text}\n"
            yield f"\\\t{box.low_hz:.6f}\t{box.high_hz:.6f}\n"


class Format(NamedTuple):
    lines: Callable[[Iterable[Analysis]], Iterator[str]]
    suffix: str
    stem: str | None = None  # of its one file in a results folder; None if each recording has its own


FORMATS = {
    "table": Format(_table, ".txt", "detections"),
    "summary": Format(summary, ".txt", "summary"),
    "jsonl": Format(_jsonl, ".jsonl", "detections"),
    "csv": Format(_csv, ".csv", "detections"),
    "raven": Format(_raven, ".birdwatchd.selection.table.txt"),
    "audacity": Format(_audacity, ".birdwatchd.labels.txt"),
}
