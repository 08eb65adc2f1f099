"""Text tables as people and spreadsheets save them."""

import csv
import io
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import charset_normalizer

from birdwatchd.errors import UsageError
from birdwatchd.models.species import slug

MAX_BYTES = 100_000_000
_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50
_NO_VALUE = {"na", "n_a", "nan", "null", "none"}  # as slugs; what R, pandas and people put in a blank

Row = tuple[int, dict[str, str]]  # a line number, and the cells by column


def is_blank(cell: str) -> bool:
    return not cell or (len(cell) <= len("#N/A") and slug(cell) in _NO_VALUE)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path}: a table may hold {MAX_BYTES // 1_000_000} MB at most")
    found = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    # What is valid as UTF-8 is that, even if a symbol in it looks likelier as Windows-1252.
    is_utf_8 = (one for one in found if one.encoding == "utf_8" and b"\0" not in data)
    text = next(is_utf_8, None) or found.best()
    if text is None or "\0" in str(text):
        raise UsageError(f"{path}: not a text file; save it as CSV in UTF-8")
    return str(text)


def read_rows(path: Path, text: str, key: str, columns: Mapping[str, Collection[str]]) -> list[Row] | None:
    """The rows under the first line that names the column `key`, or None if no line does.

    `columns` gives each wanted column its other spellings, as slugs; its own name wins over those.
    """
    lines = io.StringIO(text, newline=None).readlines()
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            header = [slug(cell) for cell in line.split(separator)]
            if {key, *columns[key]} & set(header):
                return list(_rows(path, lines[index:], index, separator, columns))
    return None


def _rows(
    path: Path, lines: list[str], skipped: int, separator: str, columns: Mapping[str, Collection[str]]
) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        header = [slug(cell) for cell in next(reader)]
        place = {}
        for name, others in columns.items():
            if spelling := next((one for one in (name, *others) if one in header), None):
                if header.count(spelling) > 1:
                    raise UsageError(f"{path}: two columns are called {spelling!r}")
                place[name] = header.index(spelling)
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            line = skipped + reader.line_num
            if not any(cells) or cells[0].startswith("# ") or [slug(cell) for cell in cells] == header:
                continue
            if any(cells[len(header) :]):
                raise UsageError(f"{path}, line {line}: more cells than the header has; quote {separator!r}")
            cells += [""] * len(header)
            yield line, {name: cells[place[name]] if name in place else "" for name in columns}
    except csv.Error as error:
        raise UsageError(f"{path}, line {skipped + reader.line_num}: {error}") from error
