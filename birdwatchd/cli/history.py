"""birdwatchd history: lists and exports a station's stored detections."""

import argparse
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from pathlib import Path
from sqlite3 import Row

import msgspec

from birdwatchd.cells import csv_line, printable
from birdwatchd.cli.options import count, probability
from birdwatchd.errors import UsageError
from birdwatchd.models.species import slug
from birdwatchd.station.config.schema import add_config_argument, load_config
from birdwatchd.store.old_queries import History, Selection, open_history

log = logging.getLogger(__name__)

_CSV_COLUMNS = (
    *("start", "end", "scientific_name", "common_name", "confidence", "score", "low_hz", "high_hz"),
    *("station", "source", "clock_synced", "model", "id"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "WHEN is 2027-04-12, 2027-04-12T05:30, today, yesterday, or a time ago like 3h or 7d."
    add_config_argument(parser)
    parser.add_argument("--state-dir", type=Path, metavar="FOLDER", help="in place of a configuration")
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
    config = None if args.state_dir else load_config(args.config)
    zone = config.zone if config else None
    since = _period(args.since, zone)[0] if args.since else None
    until = _period(args.until, zone)[1] if args.until else None
    if args.date:
        since, until = _period(args.date, zone)
    if since and until and since >= until:
        raise UsageError(
            "--date needs a day; for a time, use --since" if args.date else "--since must come before --until"
        )
    with open_history(config.state_dir if config else args.state_dir) as history:
        species = _species(history, args.species) if args.species else None
        rows = _or_say_none(
            history.detections(Selection(species, since, until, args.min_confidence), args.last)
        )
        lines = {"table": _table, "summary": _summary, "csv": _csv, "jsonl": _jsonl}[args.format]
        sys.stdout.writelines(lines(rows, zone))
    return 0


def _period(text: str, zone: tzinfo | None) -> tuple[datetime, datetime]:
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
    stored = history.common_names()
    known = {slug(name): scientific for scientific, common in stored.items() for name in (scientific, common)}
    if not set(map(slug, names)) <= set(known):  # the station's language may have changed
        known |= {slug(common): scientific for scientific, common in history.all_names()}
    for name in names:
        if slug(name) not in known:
            heard = printable(", ".join(sorted(stored.values()))) or "nothing"
            log.warning("No detection of %r is stored. The station has heard: %s", name, heard)
    return tuple(known[slug(name)] for name in names if slug(name) in known)


def _or_say_none(rows: Iterable[Row]) -> Iterator[Row]:
    row = None
    for row in rows:
        yield row
    if row is None:
        log.info("No detections")


def _local(start: str, zone: tzinfo | None) -> str:
    return f"{datetime.fromisoformat(start).astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"


def _table(rows: Iterable[Row], zone: tzinfo | None) -> Iterator[str]:
    layout = "{:<25} {:<26} {:>10}  {}".format
    for index, row in enumerate(rows):
        if index == 0:
            yield layout("time", "species", "confidence", "source") + "\n"
        cells = _local(row["start"], zone), row["common_name"], f"{row['confidence']:.2f}", row["source"]
        held = "  (held)" if row["delivery"] == "held" else ""
        unsynced = "" if row["clock_synced"] else "  (clock not synced)"
        yield f"{printable(layout(*cells))}{held}{unsynced}\n"


def _summary(rows: Iterable[Row], zone: tzinfo | None) -> Iterator[str]:
    heard: dict[str, tuple[int, str, str, str]] = {}
    for row in rows:
        number, first, *_ = heard.get(row["scientific_name"], (0, row["start"], "", ""))
        heard[row["scientific_name"]] = number + 1, first, row["start"], row["common_name"]
    layout = "{:<26} {:>10}  {:<25} {}\n".format
    if heard:
        yield layout("species", "detections", "first", "last")
    for number, first, last, name in sorted(heard.values(), key=lambda one: -one[0]):
        yield layout(printable(name), number, _local(first, zone), _local(last, zone))


def _csv(rows: Iterable[Row], zone: tzinfo | None) -> Iterator[str]:
    yield csv_line(["local_time", *_CSV_COLUMNS, "delivery"])
    decoder = msgspec.json.Decoder(msgspec.defstruct("Cells", _CSV_COLUMNS))  # skips the notes
    for row in rows:
        local = datetime.fromisoformat(row["start"]).astimezone(zone)
        cells = msgspec.structs.astuple(decoder.decode(row["payload"]))
        yield csv_line([f"{local:%Y-%m-%d %H:%M:%S}", *cells, row["delivery"]])


def _jsonl(rows: Iterable[Row], zone: tzinfo | None) -> Iterator[str]:
    return (row["payload"] + "\n" for row in rows)
