"""Names and paths come from anywhere. These keep them plain text in a terminal or a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable

# Control characters, line breaks, the marks that turn text round, and a file name's undecodable bytes.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text on one line, with what could upset a terminal spelt out."""
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """As 27:05:09."""
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def minutes_and_seconds(seconds: float) -> str:
    """A place in a recording, as 1:05.3."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def csv_line(cells: Iterable[object], separator: str = ",") -> str:
    """A row with its line end. Text that a spreadsheet would run as a formula gets a leading quote."""

    def safe(text: str) -> str:
        return printable("'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text)

    line = io.StringIO()
    writer = csv.writer(line, delimiter=separator, lineterminator="\n")
    writer.writerow(safe(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue()
