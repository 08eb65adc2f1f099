"""A results folder. Its journal keeps each finished recording, so a run resumes and cards add up."""

import hashlib
import itertools
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from birdwatchd.audio.times import parse_zone
from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.models.species import Target
from birdwatchd.survey.formats import Analysis, Format
from birdwatchd.survey.inputs import Input
from birdwatchd.survey.job import Job, Result, shared_model

JOURNAL_NAME = "birdwatchd-journal.sqlite"
_VERSION = 1
_SAMPLE_BYTES = 1 << 16
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS settings (job BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS results (
        key BLOB PRIMARY KEY, name BLOB NOT NULL UNIQUE, file BLOB NOT NULL, zone TEXT, station TEXT,
        result BLOB NOT NULL
    );
    PRAGMA user_version = {_VERSION};
    COMMIT;
"""


def fingerprint(file: str) -> bytes:
    """Tells recordings apart. The path is not enough: every card mounts in one place, with the same names."""
    digest = hashlib.sha256(os.fsencode(os.path.abspath(file)))  # noqa: PTH100
    try:
        if Path(file).is_file():
            with Path(file).open("rb") as audio:
                size = audio.seek(0, os.SEEK_END)
                for position in (0, size // 2, max(0, size - _SAMPLE_BYTES)):
                    audio.seek(position)
                    digest.update(b"%d" % position + audio.read(_SAMPLE_BYTES))
    except OSError:
        pass  # the job will report it
    return digest.digest()


class ResultsFolder:
    def __init__(self, path: Path, journal: sqlite3.Connection, output: Format) -> None:
        self._path, self._journal, self._output = path, journal, output

    def resume(self, key: bytes, zone: str | None) -> bool:
        """Whether this recording is done. If so, it takes the zone, and gets its file if that is missing."""
        if not self._journal.execute("SELECT 1 FROM results WHERE key = ?", (key,)).fetchone():
            return False
        if zone:
            self._journal.execute("UPDATE results SET zone = ? WHERE key = ?", (zone, key))
        self._write_own_file(key)
        return True

    def add(self, key: bytes, source: Input, result: Result, zone: str | None, station: str | None) -> None:
        stem = source.name.with_suffix("")
        for number in itertools.count(1):
            name = os.fsencode(stem if number == 1 else f"{stem}-{number}")
            if not self._journal.execute("SELECT 1 FROM results WHERE name = ?", (name,)).fetchone():
                break
        row = (
            key,
            name,
            os.fsencode(Path(source.file).absolute()),
            zone,
            station,
            msgspec.msgpack.encode(result),
        )
        self._journal.execute("INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?, ?, ?)", row)
        self._write_own_file(key)

    def finish(self) -> Path:
        """Writes the table of all recordings, if the format has one. Returns where the results are."""
        if self._output.per_recording:
            return self._path
        path = self._path / self._output.name
        self._write(path, (analysis for _, analysis in self._read("ORDER BY name")))
        return path

    def _write_own_file(self, key: bytes) -> None:
        if self._output.per_recording:
            for name, analysis in self._read("WHERE key = ?", key):
                path = self._path / (name + self._output.name)
                if not path.exists():  # it may hold the user's corrections by now
                    self._write(path, [analysis])

    def _read(self, clause: str, *values: bytes) -> Iterator[tuple[str, Analysis]]:
        rows = self._journal.execute(
            f"SELECT name, file, zone, station, result FROM results {clause}", values
        )
        for name, file, zone, station, packed in rows:
            result = msgspec.msgpack.decode(packed, type=Result)
            yield os.fsdecode(name), Analysis(os.fsdecode(file), result, zone and parse_zone(zone), station)

    def _write(self, path: Path, analyses: Iterable[Analysis]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{os.getpid()}.partial")
        try:
            with partial.open("w", encoding="utf-8") as file:
                file.writelines(self._output.lines(analyses))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _settings(job: Job) -> bytes:
    """What the results depend on. Without a location or a language, the bytes are those of format 1."""
    scope, targets = job.scope, job.scope.targets
    if scope.min_confidence is not None:
        every = (Target(one.scientific_name) for one in shared_model(job.model_path).species)
        targets = tuple(Target(one.species, scope.min_confidence) for one in targets or every)
    more = [scope.location, scope.language] if scope.location or scope.language else []
    return msgspec.json.encode([job.model_id, targets, *more])


@contextmanager
def open_folder(path: Path, job: Job, output: Format) -> Iterator[ResultsFolder]:
    """Raises UsageError if the folder holds the results of other settings."""
    if (
        not output.per_recording
        and os.path.lexists(path / output.name)
        and not (path / JOURNAL_NAME).exists()
    ):
        raise UsageError(f"{path / output.name} exists and would be replaced; choose another folder")
    settings = _settings(job)
    try:
        path.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path / JOURNAL_NAME, isolation_level=None, timeout=60)) as journal:
            if journal.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
                raise UsageError(f"{path} was written by a newer birdwatchd")
            journal.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;" + _SCHEMA)
            if not journal.execute("SELECT 1 FROM results").fetchone():
                journal.execute("REPLACE INTO settings (rowid, job) VALUES (1, ?)", (settings,))
            if journal.execute("SELECT job FROM settings").fetchone()[0] != settings:
                raise UsageError(
                    f"{path} holds results of another model, or of other targets, location or language; "
                    "choose another folder"
                )
            yield ResultsFolder(path, journal, output)
    except sqlite3.Error as error:
        raise BirdwatchError(f"{path / JOURNAL_NAME}: {error}") from error
    except OSError as error:
        raise BirdwatchError(f"cannot write to {path}: {error.strerror}") from error
