"""Carries a results folder of format 1 into the store. Its journal had one row for each recording."""

import gzip
import itertools
import logging
import os
import sqlite3
import uuid
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from birdwatchd.audio.fingerprint import is_recording
from birdwatchd.audio.headers import read_header
from birdwatchd.audio.times import RecordingTime
from birdwatchd.detection.records import Detection
from birdwatchd.errors import BirdwatchError
from birdwatchd.store import migration
from birdwatchd.store.files import JOURNAL_NAME, connect, connect_read_only, has_table
from birdwatchd.store.queries import TIMEZONE_KEY
from birdwatchd.store.records import Entry, Recording
from birdwatchd.store.writing import Store
from birdwatchd.survey.formats import FORMATS
from birdwatchd.survey.results import recordings
from birdwatchd.survey.results.exports import Exports, tables
from birdwatchd.survey.results.recordings import SETTINGS_KEY, Extra
from birdwatchd.survey.sites import card_name, card_of, recorder_in_name

log = logging.getLogger(__name__)

_CARRIED_OVER = 2  # as the journal's version, this makes release 0.1.0 refuse the folder


class _Result(msgspec.Struct):
    duration_s: float
    time: RecordingTime
    packed: bytes  # gzipped JSON lines


def _is_due(journal: sqlite3.Connection) -> bool:
    return journal.execute("PRAGMA user_version").fetchone() == (1,) and has_table(journal, "results")


def migrate(folder: Path, store: Store) -> None:
    """All or nothing. The journal keeps its rows, and is marked only once the store has them on disk."""
    with closing(connect(folder.absolute() / JOURNAL_NAME, 60)) as journal:
        if not _is_due(journal):
            return
        journal.execute("BEGIN IMMEDIATE")
        with journal:
            with store.transaction():
                _copy(journal, store, folder)
                _adopt_tables(folder, store)
            store.db.execute("PRAGMA wal_checkpoint(FULL)")
            journal.execute(f"PRAGMA user_version = {_CARRIED_OVER}")


def temporary_store(folder: Path) -> sqlite3.Connection | None:
    """For reading a folder that has not been migrated, which stays as it is. None if it has been."""
    try:
        with closing(connect_read_only(folder / JOURNAL_NAME)) as journal:
            if not _is_due(journal):
                return None
            store = Store(connect(""))
            with store.transaction():
                migration.begin(store.db)
                _copy(journal, store, folder)
            return store.db
    except sqlite3.Error as error:
        raise BirdwatchError(f"cannot read {folder / JOURNAL_NAME}: {error}") from error


def _copy(journal: sqlite3.Connection, store: Store, folder: Path) -> None:
    for (settings,) in journal.execute("SELECT job FROM settings"):
        store.put_state(SETTINGS_KEY, store.state(SETTINGS_KEY) or settings)
    visits = Counter[str]()
    query = "SELECT key, name, file, zone, station, result FROM results ORDER BY rowid"
    for key, name, path, zone, station, packed in journal.execute(query):
        file = os.fsdecode(path)
        visits[file] += 1
        if store.recording(key):  # an earlier run died before it marked the journal
            continue
        recorder = (is_recording(file, key) and read_header(Path(file)).recorder) or recorder_in_name(file)
        site = recorder or card_name(card_of(file)) + (f"-{visits[file]}" if visits[file] > 1 else "")
        try:
            result = msgspec.msgpack.decode(packed, type=_Result)
            extra = Extra(result.time, zone, recorder=recorder)
            entries = list(_entries(file, result, extra, station))
        except (msgspec.DecodeError, gzip.BadGzipFile, zlib.error, EOFError) as error:
            log.warning("%s: the results of %s are damaged (%s); analyse it again", folder, file, error)
            continue
        start = result.time.origin(extra.zone)
        recording = Recording(key, file, site, start, result.duration_s, os.fsdecode(name), extra.encode())
        recordings.put(store, recording, entries)
        if zone:
            store.put_state(TIMEZONE_KEY, zone.encode())


def _entries(file: str, result: _Result, extra: Extra, station: str | None) -> Iterator[Entry]:
    """With the ids that the folder's tables have always given them."""
    for one in msgspec.json.Decoder(Detection).decode_lines(gzip.decompress(result.packed)):
        identity = uuid.uuid5(uuid.NAMESPACE_URL, ascii((file, result.time.start, one)))
        origin = result.time.origin(extra.zone, one.start_s)
        payload = one.payload(
            station=station, source=None, origin=origin, clock_synced=None, file=file, id=str(identity)
        )
        yield recordings.entry(payload | {"songs": []})


def _adopt_tables(folder: Path, store: Store) -> None:
    """Format 1 did not note what it wrote. A table is unedited if it is today's, less today's last columns."""
    exports = Exports(folder, store)
    for output in FORMATS.values():
        for stem, held in tables(store, output):
            name = stem + output.suffix
            if not os.path.isfile(folder / name):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
                continue
            with (folder / name).open(encoding="utf-8", errors="replace", newline="") as file:
                pairs = itertools.zip_longest(file, exports.lines(output, held), fillvalue="")
                if all(old == new or _lacks_last_columns(old, new) for old, new in pairs):
                    exports.adopt(name)


def _lacks_last_columns(old: str, new: str) -> bool:
    begun = old.removesuffix("\n").removesuffix("}")
    return bool(begun) and new.startswith((f"{begun},", f"{begun}\t"))
