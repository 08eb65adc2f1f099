"""Questions to the store, for `history` and the web page. They only read, and never block the daemon."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from birdwatchd.detection.records import format_time
from birdwatchd.errors import BirdwatchError
from birdwatchd.store.database import open_for_reading

_PAGE_ROWS = 1000


class Selection(NamedTuple):
    species: tuple[str, ...] | None = None  # scientific names; None for all
    since: datetime | None = None
    until: datetime | None = None  # exclusive
    min_confidence: float = 0


def _where(selection: Selection) -> tuple[str, list[object]]:
    conditions, values = ["1"], list[object]()
    if selection.species is not None:
        conditions.append(f"scientific_name IN ({', '.join('?' * len(selection.species))})")
        values += selection.species
    for condition, value in [
        ("start >= ?", selection.since and format_time(selection.since)),
        ("start < ?", selection.until and format_time(selection.until)),
        ("confidence >= ?", selection.min_confidence),
    ]:
        if value:
            conditions.append(condition)
            values.append(value)
    return " AND ".join(conditions), values


class History:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def newest(self, selection: Selection, limit: int, skip: int = 0) -> list[sqlite3.Row]:
        where, values = _where(selection)
        query = f"SELECT * FROM detections WHERE {where} ORDER BY start DESC LIMIT ? OFFSET ?"
        return self._db.execute(query, [*values, min(limit, 1 << 62), skip]).fetchall()

    def detections(self, selection: Selection, last: int | None = None) -> Iterator[sqlite3.Row]:
        """Oldest first. It reads in pages, since a query left open by a pager would let the WAL grow."""
        if last:
            yield from reversed(self.newest(selection, last))
            return
        where, values = _where(selection._replace(since=None))
        query = (
            f"SELECT * FROM detections WHERE {where} AND (start, seq) > (?, ?) ORDER BY start, seq LIMIT ?"
        )
        after = format_time(selection.since) if selection.since else "", -1
        while rows := self._db.execute(query, [*values, *after, _PAGE_ROWS]).fetchall():
            yield from rows
            after = rows[-1]["start"], rows[-1]["seq"]

    def common_names(self, selection: Selection = Selection()) -> dict[str, str]:  # noqa: B008
        """By scientific name. The inner query needs only the index, a fiftieth of the table."""
        where, values = _where(selection)
        newest = f"SELECT max(seq) FROM detections INDEXED BY by_start WHERE {where} GROUP BY scientific_name"
        query = f"SELECT scientific_name, common_name FROM detections WHERE seq IN ({newest})"
        return dict(self._db.execute(query, values).fetchall())

    def all_names(self) -> list[tuple[str, str]]:
        """Every pair of a scientific and a common name that is stored. It reads the whole table."""
        return list(
            map(tuple, self._db.execute("SELECT DISTINCT scientific_name, common_name FROM detections"))
        )

    def activity(self, selection: Selection, zone: tzinfo | None) -> dict[str, list[int]]:
        """For each scientific name, the detections in each hour of the day, on the clock of `zone`."""
        where, values = _where(selection)
        # Every zone is a whole number of quarter hours from UTC.
        query = (
            "SELECT scientific_name, min(start), count(*) FROM detections INDEXED BY by_start"
            f" WHERE {where} GROUP BY substr(start, 1, 13), substr(start, 15, 2) / 15, scientific_name"
        )
        hours: dict[str, list[int]] = defaultdict(lambda: [0] * 24)
        for species, start, number in self._db.execute(query, values):
            hours[species][datetime.fromisoformat(start).astimezone(zone).hour] += number
        return dict(hours)


@contextmanager
def open_history(state_dir: Path) -> Iterator[History]:
    """Raises BirdwatchError if the store is absent or cannot be read."""
    try:
        with closing(open_for_reading(state_dir)) as connection:
            yield History(connection)
    except sqlite3.Error as error:
        raise BirdwatchError(f"cannot read the detections in {state_dir}: {error}") from error
