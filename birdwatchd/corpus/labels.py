"""Raven selection tables and Audacity label tracks."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from birdwatchd.audio.files import open_audio
from birdwatchd.corpus.tables import Row, is_blank, read_rows, read_text
from birdwatchd.corpus.wording import names_nothing, verdict_named
from birdwatchd.errors import InputError, UsageError

# What Raven and Audacity propose. The results of `analyze` have other names, so a model never learns from
# its own guesses by accident.
_SUFFIXES = (".Table.1.selections.txt", ".selections.txt", ".labels.txt", ".txt")
_NAMES = ("scientific_name", "species", "common_name")
_REMARKS = ("annotation", "label", "species_code", "class", "tags", "notes", "note", "comment", "comments")
_RAVEN_COLUMNS = {
    "begin_time_s": (),
    "end_time_s": (),
    "file_offset_s": (),
    "id": (),
    "verdict": ("valid", "correct"),
    "begin_file": ("begin_path",),
    **dict.fromkeys(_NAMES + _REMARKS, ()),
}
_FAVOUR = {"wrong": 0, "unsure": 1, None: 2, "other": 3, "right": 4}
_ROUNDING_S, _ESTIMATE = 0.25, 0.01  # by which a label may overrun: an MP3's length is only estimated
_EMPTY = " \t;,"
_FREQUENCIES = "\\"  # opens the line under an Audacity label that has a range
_TIME = r'"?(-?[\d.,]*\d(?:[eE][+-]?\d+)?)"?'
_POINT_TIME = _TIME.replace(".,", ".")
# As Audacity writes a line, and as a spreadsheet saves it. Where commas part the cells, none is a decimal point.
_AUDACITY_LINES = (
    re.compile(rf'\s*{_TIME}[\t ]+{_TIME}(?:[\t ]"?([^\t]*?)"?(?:\t.*)?)?'),
    re.compile(rf'\s*{_TIME} ?; ?{_TIME}(?: ?;"?([^;]*?)"?(?:;.*)?)?'),
    re.compile(rf'\s*{_POINT_TIME}, ?{_POINT_TIME}(?:,(?!\d+,)"?(.*?)"?)?'),
)


class Label(NamedTuple):
    start_s: float
    end_s: float
    text: str
    line: int
    names: tuple[str, ...] = ()  # in Raven's other columns for a species
    remarks: tuple[str, ...] = ()  # in its other columns of free text


def labels_beside(audio: Path) -> Path | None:
    for suffix in _SUFFIXES:
        path = audio.with_name(audio.stem + suffix)
        if path.is_file() and (suffix != ".txt" or _holds_labels(path)):
            return path
    return None


def _holds_labels(path: Path) -> bool:
    """A plain .txt beside a recording may as well be the recordist's notes."""
    text = read_text(path)
    if "begin time" in text.lower() or re.search(r"^[\d.,]+\t[\d.,]+", text, re.MULTILINE):
        return True
    lines = [line for line in text.splitlines() if line.strip(_EMPTY) and not line.startswith(_FREQUENCIES)]
    timed = sum(bool(re.match(rf"\s*{_TIME}[\t ;,]+{_TIME}", line[:100])) for line in lines)
    return timed > 0 and 2 * timed >= len(lines)


def _audacity_cells(line: str) -> tuple[str, str, str] | None:
    match = next(filter(None, (form.fullmatch(line.rstrip(",")) for form in _AUDACITY_LINES)), None)
    return match and (match[1], match[2], (match[3] or "").strip())


def _judged(rows: list[Row]) -> Iterator[Row]:
    """Less those whose verdict is against them. One that gives a species renames its row.

    A row with no verdict has that of its bout's other songs, the least favourable.
    """
    of_bouts: dict[str, str] = {}
    for _, row in sorted(rows, key=lambda one: _FAVOUR[verdict_named(one[1]["verdict"])]):
        if row["id"] and not is_blank(row["verdict"]):
            of_bouts.setdefault(row["id"], row["verdict"])
    for line, row in rows:
        typed = of_bouts.get(row["id"], "") if is_blank(row["verdict"]) else row["verdict"]
        if typed and not verdict_named(typed):
            yield line, row | dict.fromkeys(_NAMES, "") | {"species": typed}
        elif verdict_named(typed) not in ("wrong", "unsure"):
            yield line, row


def read_labels(path: Path, audio: Path) -> list[Label]:
    """The labels of this recording, in order of time. Raises UsageError with the line at fault."""
    text = read_text(path)
    rows = read_rows(path, text, "begin_time_s", _RAVEN_COLUMNS)
    labels = []
    for line, row in _judged(rows or []):
        if row["begin_file"] and Path(row["begin_file"].replace("\\", "/")).stem != audio.stem:
            continue
        names, remarks = ([row[one] for one in part if not is_blank(row[one])] for part in (_NAMES, _REMARKS))
        remarks.sort(key=names_nothing)
        label = _label(path, line, row["begin_time_s"], row["end_time_s"], (names or remarks or [""]).pop(0))
        label = label._replace(names=tuple(names), remarks=tuple(remarks))
        if row["file_offset_s"]:  # in a table of several files, Begin Time runs on from one to the next
            start_s = _seconds(path, line, row["file_offset_s"])
            label = label._replace(start_s=start_s, end_s=start_s + label.end_s - label.start_s)
        labels.append(label)
    if rows is None:
        for line, content in enumerate(text.splitlines(), 1):
            if cells := _audacity_cells(content):
                labels.append(_label(path, line, *cells))
            elif content.strip(_EMPTY) and not content.startswith(_FREQUENCIES):
                raise UsageError(f"{path}, line {line}: neither an Audacity label nor a Raven table's header")
    spans = sorted(label for label in labels if label.end_s > label.start_s)
    if not spans:
        raise UsageError(f"{path}: no label marks a span of {audio.name}")
    _check_length(path, max(spans, key=lambda label: label.end_s), audio)
    return spans


def _check_length(path: Path, last: Label, audio: Path) -> None:
    seconds = 0.0
    with suppress(InputError), open_audio(audio) as opened:  # that is reported when it is read
        seconds = opened.duration_s
    if seconds and (last.start_s >= seconds or last.end_s > seconds * (1 + _ESTIMATE) + _ROUNDING_S):
        raise UsageError(
            f"{path}, line {last.line}: the label ends at {last.end_s:g} s, past the end of {audio.name}, "
            f"which lasts {seconds:.1f} s. Are these the labels of another file, or of an uncut one?"
        )


def _label(path: Path, line: int, start: str, end: str, text: str) -> Label:
    label = Label(_seconds(path, line, start), _seconds(path, line, end), text, line)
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
