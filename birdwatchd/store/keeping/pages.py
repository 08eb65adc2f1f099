"""Reads rows straight from a database's pages, where SQLite cannot find the way to them.

It needs the file's header, the schema and every page above a row, so one bad sector can hide all of them.
The layout is that of https://www.sqlite.org/fileformat2.html.
"""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

PAGE_BYTES = 4096  # SQLite's default, which no release has changed
_TABLE_LEAF = 0x0D
_MOST_LOCAL, _LEAST_LOCAL = PAGE_BYTES - 35, (PAGE_BYTES - 12) * 32 // 255 - 23  # of a row, on its own page
_MAX_ROW_BYTES = 1 << 26
_MAX_PAGES = 1 << 24
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_LOG_HEADER, _FRAME_HEADER = 32, 24
_UNREADABLE = (ValueError, IndexError, struct.error)

Values = list[Any]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | data[place] & 0x7F
        if data[place] < 0x80:
            return value, place + 1
    raise ValueError("no number of ours is so large")


def _values(record: bytes) -> Values:
    start, at = _varint(record, 0)
    values: Values = []
    header_end = start
    while at < header_end:
        kind, at = _varint(record, at)
        size = (kind - 12) // 2 if kind >= 12 else 8 if kind == 7 else _INTEGER_BYTES.get(kind, 0)
        data, start = record[start : start + size], start + size
        if kind >= 12:
            values.append(data.decode(errors="replace") if kind % 2 else data)
        elif kind == 7:
            values += struct.unpack(">d", data)
        else:
            values.append(int.from_bytes(data, signed=True) if size else _CONSTANTS.get(kind))
    if start != len(record) or not values:
        raise ValueError("it is no record")
    return values


class _Pages:
    """The latest version of each page: that in the write-ahead log, if it has one."""

    def __init__(self, database: BinaryIO, log: BinaryIO | None) -> None:
        self._database, self._log = database, log
        self._logged = _committed(log) if log else {}
        self.numbers = range(2, max([database.seek(0, os.SEEK_END) // PAGE_BYTES, *self._logged]) + 1)

    def read(self, number: int) -> bytes:
        """Empty if it is beyond the end, or if the disk cannot give it."""
        with suppress(OSError):
            if self._log and number in self._logged:
                return os.pread(self._log.fileno(), PAGE_BYTES, self._logged[number])
            return os.pread(self._database.fileno(), PAGE_BYTES, (number - 1) * PAGE_BYTES)
        return b""

    def free(self) -> set[int]:
        """They may still hold deleted rows. Their lists are known by their form, as the header may be lost."""
        free: set[int] = set()
        for page in map(self.read, self.numbers):
            with suppress(struct.error):
                following, count = struct.unpack_from(">II", page)
                listed = struct.unpack_from(f">{min(count, PAGE_BYTES)}I", page, 8)
                if following < _MAX_PAGES and all(1 < one < _MAX_PAGES for one in listed):
                    free.update(listed)
        return free

    def record(self, page: bytes, at: int, size: int) -> bytes:
        """What does not fit on its page is on a chain of others."""
        if size <= _MOST_LOCAL:
            return page[at : at + size]
        if size > _MAX_ROW_BYTES:
            raise ValueError("no row of ours is so large")
        local = _LEAST_LOCAL + (size - _LEAST_LOCAL) % (PAGE_BYTES - 4)
        local = local if local <= _MOST_LOCAL else _LEAST_LOCAL
        record, link = bytearray(page[at : at + local]), page[at + local : at + local + 4]
        while len(record) < size:
            if len(page := self.read(int.from_bytes(link))) < PAGE_BYTES:
                raise ValueError("its end is lost")
            record += page[4:]
            link = page[:4]
        return bytes(record[:size])


def _committed(log: BinaryIO) -> dict[int, int]:
    """Where the log has each page. Frames with another salt are left from before it was last emptied."""
    salt, committed, pending = log.read(_LOG_HEADER)[16:24], dict[int, int](), dict[int, int]()
    while len(frame := log.read(_FRAME_HEADER + PAGE_BYTES)) > PAGE_BYTES and frame[8:16] == salt:
        number, ends_transaction = struct.unpack_from(">II", frame)
        pending[min(number, _MAX_PAGES)] = log.tell() - PAGE_BYTES
        if ends_transaction:
            committed |= pending
            pending = {}
    return committed


def loose_rows(
    path: Path, table_of: Callable[[Values], str | None], is_wanted: Callable[[str, int], bool]
) -> Iterator[tuple[str, Values]]:
    """Each wanted row with its table, and with its number as its first value. A page does not name its table."""
    with ExitStack() as stack:
        log = path.with_name(f"{path.name}-wal")
        pages = _Pages(
            stack.enter_context(path.open("rb")),
            stack.enter_context(log.open("rb")) if log.exists() else None,
        )
        free = pages.free()
        for page in (pages.read(number) for number in pages.numbers if number not in free):
            if len(page) < PAGE_BYTES or page[0] != _TABLE_LEAF:
                continue
            table = None
            for cell in range(min(int.from_bytes(page[3:5]), PAGE_BYTES // 4)):
                try:
                    size, at = _varint(page, int.from_bytes(page[8 + 2 * cell : 10 + 2 * cell]))
                    seq, at = _varint(page, at)
                    if table and not is_wanted(table, seq):
                        continue
                    values = _values(pages.record(page, at, size))
                except _UNREADABLE:
                    continue
                if own := table_of(values):
                    table = own
                    if is_wanted(table, seq):
                        yield table, [seq, *values[1:]]
