"""Raven selection tables and Audacity label tracks."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from birdwatchd.corpus.tables import read_rows, read_text
from birdwatchd.errors import UsageError

# What Raven and Audacity propose. The results of `analyze` have other names, so a model never learns from
# its own guesses by accident.
_SUFFIXES = (".Table.1.selections.txt", ".selections.txt", ".labels.txt", ".txt")
_RAVEN_COLUMNS = {
    "begin_time_s": (),
    "end_time_s": (),
    "file_offset_s": (),
    "begin_file": ("begin_path",),
    "scientific_name": ("species", "common_name", "annotation", "label", "species_code"),
}
_AUDACITY_LINE = re.compile(r"\s*(-?[\d.,]+)[\t ]+(-?[\d.,]+)(?:[\t ](.*))?")


class Label(NamedTuple):
    start_s: float
    end_s: float
    text: str


def labels_beside(audio: Path) -> Path | None:
    for suffix in _SUFFIXES:
        path = audio.with_name(audio.stem + suffix)
        if path.is_file() and (suffix != ".txt" or _holds_labels(path)):
            return path
    return None


def _holds_labels(path: Path) -> bool:
    """A plain .txt beside a recording may as well be the recordist's notes."""
    text = read_text(path)
    return "begin time" in text.lower() or bool(re.search(r"^[\d.,]+\t[\d.,]+", text, re.MULTILINE))


def read_labels(path: Path, audio: Path) -> list[Label]:
    """The labels of this recording, in order of time. Raises UsageError with the line at fault."""
    text = read_text(path)
    rows = read_rows(path, text, "begin_time_s", _RAVEN_COLUMNS)
    labels = set()  # Raven repeats each selection for every view
    for line, row in rows or ():
        if row["begin_file"] and Path(row["begin_file"].replace("\\", "/")).stem != audio.stem:
            continue
        label = _label(path, line, row["begin_time_s"], row["end_time_s"], row["scientific_name"])
        if row["file_offset_s"]:  # in a table of several files, Begin Time runs on from one to the next
            start_s = _seconds(path, line, row["file_offset_s"])
            label = Label(start_s, start_s + label.end_s - label.start_s, label.text)
        labels.add(label)
    if rows is None:
        for line, content in enumerate(text.splitlines(), 1):
            if match := _AUDACITY_LINE.fullmatch(content):
                labels.add(_label(path, line, match[1], match[2], (match[3] or "").split("\t")[0].strip()))
            elif content.strip() and not content.startswith("\\"):  # a backslash opens a frequency range
                raise UsageError(f"{path}, line {line}: neither an Audacity label nor a Raven table's header")
    spans = sorted(label for label in labels if label.end_s > label.start_s)
    if not spans:
        raise UsageError(f"{path}: no label marks a span of {audio.name}")
    return spans


def _label(path: Path, line: int, start: str, end: str, text: str) -> Label:
    label = Label(_seconds(path, line, start), _seconds(path, line, end), text)
    if label.end_s < label.start_s:
        raise UsageError(f"{path}, line {line}: the label ends before it starts")
    return label


def _seconds(path: Path, line: int, text: str) -> float:
    try:
        seconds = float(text.replace(",", "."))  # neither program groups thousands
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise UsageError(f"{path}, line {line}: {text!r} is not a time in seconds")
    return seconds
