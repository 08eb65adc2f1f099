"""Questions to a store, be it a station's or a results folder's. They never block a writer."""

import functools
import logging
import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import Any, Literal

import msgspec

from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.place import Location
from birdwatchd.store import migration, rows
from birdwatchd.store.files import (
    DATABASE_NAME,
    JOURNAL_NAME,
    DamagedError,
    connect,
    connect_read_only,
    format_of,
    has_table,
    is_cut_short,
    is_damage,
)
from birdwatchd.store.records import (
    UNDATED,
    DamagedRowError,
    Details,
    Minute,
    Recording,
    Row,
    SpeciesTotal,
    from_ms,
    to_ms,
    unpack,
)
from birdwatchd.store.schema import FORMAT_VERSION, QUARTER_MS
from birdwatchd.store.selection import EVERYTHING, Selection

__all__ = ["EVERYTHING", "History", "Period", "Selection", "open_history"]

log = logging.getLogger(__name__)

Period = Literal["hour", "day", "week", "day and hour"]
TIMEZONE_KEY = "timezone"  # in `state`: the name of the zone that the station or the recorders keep
LOCATION_KEY = "location"  # in `state`: a Location as JSON

_PAGE_ROWS = 1000
_YEAR_3000_MS = 32_503_680_000_000  # a later start is damage
_PERIODS: dict[Period, Callable[[datetime], Any]] = {
    "hour": lambda local: local.hour,
    "day": lambda local: local.date(),
    "week": lambda local: local.date() - timedelta(days=local.weekday()),
    "day and hour": lambda local: (local.date(), local.hour),
}
_ROWS = """
    SELECT seq, id, start, duration_s, coalesce(species, scientific_name),
        iif(verdict IS 'other',
            (SELECT common_name FROM names WHERE names.scientific_name = species ORDER BY names.seq DESC),
            common_name),
        scientific_name, confidence, songs, site, source,
        (SELECT key FROM recordings WHERE recordings.seq = recording),
        iif(recording IS NULL, NULL, start_s), round(clip_s - start_s, 3),
        clock_synced, unfinished IS NULL, delivery, verdict, sung_s, voice
    FROM detections
"""
_STORED = [(one.name, int if one.name == "start" else one.type) for one in msgspec.structs.fields(Row)]
# Not a tuple, whose types msgspec would work out anew for each row: that takes twenty times as long.
_StoredRow = msgspec.defstruct("_StoredRow", _STORED, array_like=True, gc=False)


def _period_of(by: Period, zone: tzinfo | None) -> Callable[[int], Any]:
    """From a quarter hour's number."""
    return functools.cache(
        lambda quarter: _PERIODS[by](datetime.fromtimestamp(quarter * QUARTER_MS // 1000, zone))
    )


class History:
    """One thread at a time. Rows that are damaged are left out, and counted in `damaged`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.damaged = 0

    def _checked(self, found: Iterable[tuple[Any, ...]]) -> list[Row]:
        checked = []
        for values in found:
            try:
                stored = msgspec.convert(values, _StoredRow, strict=False)
                seq, detection_id, start, *rest = msgspec.structs.astuple(stored)
                checked.append(Row(seq, detection_id, from_ms(start), *rest))
            except (msgspec.ValidationError, OverflowError):
                self.damaged += 1
        return checked

    def _rows(self, clause: str, *values: object) -> list[Row]:
        return self._checked(self.db.execute(f"{_ROWS} WHERE {clause}", values).fetchall())

    def row(self, detection_id: str) -> Row | None:
        """Whatever its verdict."""
        return next(iter(self._rows("id = ?", detection_id)), None)

    def newest(self, selection: Selection, limit: int, before: Row | None = None) -> list[Row]:
        """The newest first. For the next page, give the last row of this one."""
        where, values = selection.of_detections()
        if before:
            where += " AND (start, seq) < (SELECT start, seq FROM detections WHERE seq = ?)"
            values.append(before.seq)
        return self._rows(f"{where} ORDER BY start DESC, seq DESC LIMIT ?", *values, limit)

    def best(self, selection: Selection, limit: int) -> list[Row]:
        """The most confident first. It is quick for one species."""
        where, values = selection.of_detections()
        return self._rows(f"{where} ORDER BY confidence DESC, seq DESC LIMIT ?", *values, limit)

    def detections(self, selection: Selection = EVERYTHING, last: int | None = None) -> Iterator[Row]:
        """Oldest first. It reads in pages, since a query left open by a pager would let the WAL grow."""
        where, values = selection.of_detections()
        order = f"SELECT start, seq FROM detections WHERE {where} ORDER BY start {{0}}, seq {{0}} LIMIT 1 OFFSET ?"
        first = last and self.db.execute(order.format("DESC"), [*values, min(last, 1 << 62) - 1]).fetchone()
        first = first or self.db.execute(order.format("ASC"), [*values, 0]).fetchone()
        if first is None:
            return
        (start, seq), left = first, last or float("inf")
        where, values = selection._replace(since=None).of_detections()
        page = f"{_ROWS} WHERE {{}} AND {where} ORDER BY start, seq LIMIT ?"
        # Two queries, as SQLite would step through all the rows of one start for each page: those with no time.
        same, later = page.format("start = ? AND seq >= ?"), page.format("start > ?")
        while left > 0:
            size = min(_PAGE_ROWS, left)
            found = self.db.execute(same, [start, seq, *values, size]).fetchall()
            found += self.db.execute(later, [start, *values, size - len(found)]).fetchall()
            yield from self._checked(found)
            if len(found) < size:
                return
            start, seq, left = found[-1][2], found[-1][0] + 1, left - size

    def rows_of(self, recording: Recording) -> list[Row]:
        """In the order of the file, with those that were judged wrong."""
        clause = "recording = (SELECT seq FROM recordings WHERE key = ?) ORDER BY start_s, seq"
        return self._rows(clause, recording.key)

    def _stored_details(self, seq: int) -> Details:
        query = "SELECT payload, CAST(embedding AS BLOB) FROM details WHERE seq = ?"
        packed, embedding = self.db.execute(query, (seq,)).fetchone() or (b"", None)
        return Details(unpack(packed), embedding or b"")

    def details(self, row: Row) -> Details | None:
        """None if they are damaged."""
        try:
            details = self._stored_details(row.seq)
        except DamagedRowError:
            self.damaged += 1
            return None
        changes: dict[str, Any] = {}
        if row.verdict:
            changes |= {"scientific_name": row.scientific_name, "common_name": row.common_name}
            changes |= {"verdict": row.verdict} | (
                {"heard_as": row.heard_as} if row.verdict == "other" else {}
            )
        if row.recording and (recording := self.recording(row.recording)):
            changes |= {"file": os.fsencode(recording.path).decode(errors="replace"), "site": row.site}
        if changes:
            fields = msgspec.json.decode(details.json, type=dict[str, msgspec.Raw])
            return Details(msgspec.json.encode(fields | changes), details.embedding)
        return details

    def judged(self) -> Iterator[tuple[Row, bytes]]:
        """Each row that has a verdict, the newest first, with its embedding. That is empty if none was kept."""
        query = "SELECT CAST(embedding AS BLOB) FROM details WHERE seq = ?"
        for row in sorted(self._rows("verdict IS NOT NULL"), key=lambda one: -one.seq):
            (embedding,) = self.db.execute(query, (row.seq,)).fetchone() or (None,)
            yield row, embedding or b""

    def common_names(self) -> dict[str, str]:
        """By scientific name, in the language that each was last stored in."""
        return dict(self.all_names())

    def all_names(self) -> list[tuple[str, str]]:
        """Every pair of a scientific and a common name that has been stored."""
        return self.db.execute("SELECT scientific_name, common_name FROM names ORDER BY seq").fetchall()

    def edge(self, selection: Selection, order: Literal["ASC", "DESC"]) -> datetime | None:
        """When the selection's first or last detection began."""
        where, values = selection.of_detections()
        query = (
            f"SELECT start FROM detections WHERE {where} AND start > {UNDATED} AND +start < {_YEAR_3000_MS}"
        )
        found = self.db.execute(f"{query} ORDER BY start {order} LIMIT 1", values).fetchone()
        return found and from_ms(found[0])

    def species(self, selection: Selection = EVERYTHING) -> list[SpeciesTotal]:
        """Those with the most bouts first."""
        table, values = selection.tallies()
        query = f"SELECT species, sum(bouts), sum(songs) FROM {table} GROUP BY species ORDER BY 2 DESC, 1"
        names, totals = self.common_names(), []
        for name, bouts, songs in self.db.execute(query, values).fetchall():
            first, last = (self.edge(selection._replace(species=(name,)), order) for order in ("ASC", "DESC"))
            totals.append(SpeciesTotal(name, names.get(name, name), bouts, songs, first, last))
        return totals

    def hourly(self, selection: Selection, zone: tzinfo | None) -> dict[str, Counter[int]]:
        """Bouts by scientific name and hour, on the clock of `zone`. The selection needs both bounds."""
        first, last = (to_ms(bound) // QUARTER_MS for bound in (selection.since, selection.until))
        hours, counts = bytes(map(_period_of("hour", zone), range(first, last + 1))), {}
        # One species at a time, as its tallies lie in the order of time and are summed without a sort.
        for name in selection.species or self.common_names():
            table, values = selection._replace(species=(name,)).tallies()
            query = f"""SELECT substr(?, quarter - ? + 1, 1), sum(bouts)
                FROM (SELECT quarter, sum(bouts) AS bouts FROM {table} GROUP BY quarter) GROUP BY 1"""
            if found := self.db.execute(query, [hours, first, *values]).fetchall():
                counts[name] = Counter({hour[0]: bouts for hour, bouts in found})
        return counts

    def total_activity(self, selection: Selection, by: Period, zone: tzinfo | None) -> Counter[Any]:
        """Bouts of all species by period, on the clock of `zone`. A week is named by its Monday."""
        table, values = selection.tallies()
        query = f"SELECT quarter, sum(bouts) FROM {table} WHERE quarter > {UNDATED} GROUP BY quarter"
        period, sums = _period_of(by, zone), Counter[Any]()
        for quarter, amount in self.db.execute(query, values):
            sums[period(quarter)] += amount
        return sums

    def minutes(self, selection: Selection = EVERYTHING, of: Recording | None = None) -> Iterator[Minute]:
        """Oldest first. Only the selection's times and site count."""
        where, values = selection.of_time_and_site()
        if of:
            where += " AND recording = (SELECT seq FROM recordings WHERE key = ?)"
            values.append(of.key)
        query = f"SELECT start, seconds, notes, site, source FROM minutes WHERE {where} ORDER BY start, seq"
        return (Minute(from_ms(start), *rest) for start, *rest in self.db.execute(query, values))

    def sites(self) -> list[str]:
        query = "SELECT site FROM tallies UNION SELECT site FROM recordings UNION SELECT site FROM minutes"
        return [site for (site,) in self.db.execute(query)]

    def verdict_counts(self, selection: Selection = EVERYTHING) -> dict[str, Counter[str]]:
        """By the scientific name that the model gave."""
        where, values = selection.of_time_and_site()
        query = f"SELECT scientific_name, verdict FROM detections WHERE verdict IS NOT NULL AND {where}"
        counts = defaultdict[str, Counter[str]](Counter)
        for name, verdict in self.db.execute(query, values):
            counts[name][verdict] += 1
        return dict(counts)

    def _recordings(self, clause: str, *values: bytes) -> Iterator[Recording]:
        query = f"SELECT key, path, site, start, duration_s, name, extra FROM recordings {clause}"
        for key, path, site, start, duration_s, name, extra in self.db.execute(query, values).fetchall():
            yield Recording(
                key, os.fsdecode(path), site, from_ms(start), duration_s, os.fsdecode(name), extra
            )

    def recording(self, key: bytes) -> Recording | None:
        return next(self._recordings("WHERE key = ?", key), None)

    def recordings(self, *, path: str | None = None, name: str | None = None) -> Iterator[Recording]:
        """All of them, or those with this path or this name, in the order of their names."""
        given = {
            column: os.fsencode(one) for column, one in (("path", path), ("name", name)) if one is not None
        }
        where = " AND ".join(f"{column} = ?" for column in given) or "1"
        return self._recordings(f"WHERE {where} ORDER BY name, seq", *given.values())

    def state(self, key: str) -> bytes | None:
        return rows.get_state(self.db, key)

    def location(self) -> Location | None:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(self.state(LOCATION_KEY) or b"", type=Location)
        return None

    def zone(self) -> tzinfo | None:
        """Of the station or the recorders, if it was ever named."""
        from birdwatchd.audio.times import parse_zone

        with suppress(UsageError):
            return parse_zone((self.state(TIMEZONE_KEY) or b"").decode(errors="replace"))
        return None


class _OldHistory(History):
    """Reads a database that is not wholly migrated, and leaves it as it is."""

    def __init__(self, old: sqlite3.Connection, index: sqlite3.Connection) -> None:
        super().__init__(index)
        self._old = History(old)
        old.execute("BEGIN")  # a station may be migrating it
        self._halfway = migration.is_under_way(old)
        self.damaged = migration.index_for_reading(old, index)

    def _stored_details(self, seq: int) -> Details:
        payload = migration.old_payload(self._old.db, seq, self._halfway)
        return Details(payload, b"") if payload else self._old._stored_details(seq)


def _salvage(path: Path, copy: sqlite3.Connection) -> History:
    from birdwatchd.store.keeping.repair import copy_readable

    if not (count := copy_readable(path, copy)):
        raise DamagedError("the database is damaged, and no row is left in it")
    log.warning("%s is damaged or cut short. These are the %d detections that can be read.", path, count)
    while migration.step(copy):
        pass
    return History(copy)


def _read(path: Path, stack: ExitStack) -> History:
    db = stack.enter_context(closing(connect_read_only(path)))
    if format_of(db, path) and is_cut_short(db):
        raise DamagedError("it is cut short")
    if not has_table(db, "detections"):
        raise UsageError(f"{path} holds no detections yet")
    if format_of(db, path) < FORMAT_VERSION or migration.is_under_way(db):
        return _OldHistory(db, stack.enter_context(closing(connect(""))))
    return History(db)


@contextmanager
def open_history(folder: Path) -> Iterator[History]:
    """It changes nothing, and needs no right to. Raises BirdwatchError if the store is absent or unreadable."""
    path = folder / DATABASE_NAME
    if os.path.exists(folder / JOURNAL_NAME):  # noqa: PTH110 (Path.exists raises without the right to look)
        from birdwatchd.survey.results.journal import temporary_store

        if copy := temporary_store(folder):
            with closing(copy):
                yield History(copy)
            return
    try:
        path.stat()
    except FileNotFoundError:
        raise UsageError(
            f"{path} does not exist: no station has run with this state_dir, and it is no results folder"
        ) from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    try:
        with ExitStack() as stack:
            try:
                history = _read(path, stack)
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
                history = _salvage(path, stack.enter_context(closing(connect(""))))
            yield history
    except sqlite3.Error as error:
        raise BirdwatchError(f"cannot read the detections in {folder}: {error}") from error
