"""birdwatchd history: lists and exports the detections of a station or a results folder."""

import argparse
import functools
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import TypeVar

import msgspec

from birdwatchd.cells import csv_line, plural, printable
from birdwatchd.cli.options import count, probability
from birdwatchd.errors import UsageError
from birdwatchd.models.names import Checklist
from birdwatchd.models.species import Species
from birdwatchd.station.config.schema import add_config_argument, load_config
from birdwatchd.store.queries import History, Selection, open_history
from birdwatchd.store.records import Row, SpeciesTotal

log = logging.getLogger(__name__)

_CSV_COLUMNS = (
    *("start", "end", "scientific_name", "common_name", "confidence", "score", "low_hz", "high_hz"),
    *("station", "source", "clock_synced", "model", "id"),
)
_CSV_PLACE = ("file", "start_s", "end_s")

T = TypeVar("T")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "WHEN is 2027-04-12, 2027-04-12T05:30, today, yesterday, or a time ago like 3h or 7d."
    add_config_argument(parser)
    folder = parser.add_mutually_exclusive_group()
    folder.add_argument(
        "folder", nargs="?", type=Path, help="a results or state folder; default: the configuration's"
    )
    folder.add_argument("--state-dir", type=Path, metavar="FOLDER", help="the same as giving the folder")
    parser.add_argument("--site", help="only this site of a results folder, or station")
    parser.add_argument("--species", action="append", metavar="NAME", help="only this species (repeatable)")
    parser.add_argument("--since", metavar="WHEN", help="from this day or time")
    parser.add_argument("--until", metavar="WHEN", help="up to this time, or to the end of this day")
    parser.add_argument("--date", metavar="DAY", help="on this day")
    parser.add_argument("--min-confidence", type=probability, default=0, metavar="P", help="from 0 to 1")
    parser.add_argument("--last", type=count, metavar="N", help="only the newest N")
    parser.add_argument("--format", choices=["table", "summary", "csv", "jsonl"], default="table")


def run(args: argparse.Namespace) -> int:
    if args.date and (args.since or args.until):
        raise UsageError("give --date, or --since and --until, not both")
    folder = args.folder or args.state_dir
    config = None if folder else load_config(args.config)
    with open_history(config.state_dir if config else folder) as history:
        zone = config.zone if config else history.zone()
        species = _species(history, args.species) if args.species else None
        if args.site and args.site not in (sites := history.sites()):
            raise UsageError(f"there is no site {args.site!r}, only: {printable(', '.join(sites))}")
        selection = Selection(species, *_bounds(args, zone), args.min_confidence, args.site)
        lines = {"table": _table, "summary": _summary, "csv": _csv, "jsonl": _jsonl}[args.format]
        sys.stdout.writelines(lines(history, selection, args.last, zone))
    if history.damaged:
        log.warning("Left out, as they are damaged: %s", plural(history.damaged, "detection"))
    return 0


def _bounds(args: argparse.Namespace, zone: tzinfo | None) -> tuple[datetime | None, datetime | None]:
    since = period(args.since, zone)[0] if args.since else None
    until = period(args.until, zone)[1] if args.until else None
    if args.date:
        since, until = period(args.date, zone)
    if since and until and since >= until:
        raise UsageError(
            "--date needs a day; for a time, use --since" if args.date else "--since must come before --until"
        )
    return since, until


def period(text: str, zone: tzinfo | None) -> tuple[datetime, datetime]:
    """The start and end of a day on the station's clock, or one moment twice."""
    now = datetime.now(UTC).astimezone(zone)
    word = text.strip().lower()
    if ago := re.fullmatch(r"(\d{1,4}) ?([hd])", word):
        moment = now.astimezone(UTC) - timedelta(hours=int(ago[1]) * (24 if ago[2] == "d" else 1))
        return moment, moment

    def in_utc(local: datetime) -> datetime:
        return local.replace(tzinfo=local.tzinfo or zone).astimezone(UTC)

    try:
        if ":" in word:
            moment = in_utc(datetime.fromisoformat(word.upper()))
            return moment, moment
        days = {"today": now.date(), "yesterday": now.date() - timedelta(days=1)}
        day = days.get(word) or date(*map(int, re.split("[-/.]", word, maxsplit=2)))
        if day.year < 1970:
            raise ValueError("the year must come first, in full")
        midnight = datetime.combine(day, time())
        return in_utc(midnight), in_utc(midnight + timedelta(days=1))
    except (ValueError, TypeError, OverflowError):
        raise UsageError(f"{text!r} is not a date like 2027-04-12 or 2027-04-12T05:30, year first") from None


def _species(history: History, names: list[str]) -> tuple[str, ...]:
    """By any name that they were stored under, as the station's language may have changed."""
    stored = Checklist([Species(*pair) for pair in history.all_names()])
    found = {name: stored.rows(name) for name in names}
    for name in [name for name in names if not found[name]]:
        heard = printable(", ".join(sorted(history.common_names().values()))) or "none"
        log.warning("No detection of %r is stored. The species that are: %s", name, heard)
    return tuple({stored.species[row].scientific_name for rows in found.values() for row in rows})


def _or_say_none(rows: Iterable[T]) -> Iterator[T]:
    row = None
    for row in rows:
        yield row
    if row is None:
        log.info("No detections")


def _local(start: datetime | None, zone: tzinfo | None) -> str:
    return f"{start.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}" if start else "-"


def _table(history: History, selection: Selection, last: int | None, zone: tzinfo | None) -> Iterator[str]:
    layout = "{:<25} {:<26} {:>10} {:>8} {:>6}  {}".format
    recording = functools.lru_cache(maxsize=64)(history.recording)
    for index, row in enumerate(_or_say_none(history.detections(selection, last))):
        if index == 0:
            yield layout("time", "species", "confidence", "seconds", "songs", "source") + "\n"
        source = row.source
        if row.recording and (file := recording(row.recording)):
            source = "{} at {}:{:02}".format(file.name or file.path, *divmod(int(row.start_s or 0), 60))
        figures = f"{row.confidence:.2f}", f"{row.duration_s:.1f}", row.songs or "-"
        remarks = {
            "held": row.delivery == "held",
            "clock not synced": not row.clock_synced,
            "unfinished": not row.finished,
            f"verdict: {row.verdict}": row.verdict,
        }
        line = printable(layout(_local(row.start, zone), row.common_name, *figures, source))
        yield line + "".join(f"  ({text})" for text, holds in remarks.items() if holds) + "\n"


def _totals(rows: Iterable[Row]) -> list[SpeciesTotal]:
    totals: dict[str, SpeciesTotal] = {}
    for row in rows:
        name = row.scientific_name
        old = totals.get(name) or SpeciesTotal(name, "", 0, 0, None, None)
        counts = old.bouts + 1, old.songs + row.songs
        totals[name] = SpeciesTotal(name, row.common_name, *counts, old.first or row.start, row.start)
    return sorted(totals.values(), key=lambda one: -one.bouts)


def _summary(history: History, selection: Selection, last: int | None, zone: tzinfo | None) -> Iterator[str]:
    totals = _totals(history.detections(selection, last)) if last else history.species(selection)
    layout = "{:<26} {:>10} {:>7}  {:<25} {}\n".format
    if totals:
        yield layout("species", "detections", "songs", "first", "last")
    for one in _or_say_none(totals):
        times = _local(one.first, zone), _local(one.last, zone)
        yield layout(printable(one.common_name), one.bouts, one.songs, *times)


def _objects(history: History, selection: Selection, last: int | None) -> Iterator[tuple[Row, bytes]]:
    for row in _or_say_none(history.detections(selection, last)):
        if details := history.details(row):
            yield row, details.json


def _csv(history: History, selection: Selection, last: int | None, zone: tzinfo | None) -> Iterator[str]:
    yield csv_line(["local_time", *_CSV_COLUMNS, "delivery", "songs", "verdict", "site", *_CSV_PLACE])
    fields = [(name, object, "") for name in (*_CSV_COLUMNS, *_CSV_PLACE)]
    decode = msgspec.json.Decoder(msgspec.defstruct("Cells", fields)).decode  # skips the notes
    for row, json in _objects(history, selection, last):
        local = f"{row.start.astimezone(zone):%Y-%m-%d %H:%M:%S}" if row.start else ""
        cells = ["" if cell is None else cell for cell in msgspec.structs.astuple(decode(json))]
        cells[len(_CSV_COLUMNS) : len(_CSV_COLUMNS)] = row.delivery, row.songs, row.verdict or "", row.site
        yield csv_line([local, *cells])


def _jsonl(history: History, selection: Selection, last: int | None, zone: tzinfo | None) -> Iterator[str]:
    for row, json in _objects(history, selection, last):
        yield json.decode() + "\n" if row.finished else json[:-1].decode() + ',"unfinished":true}\n'
