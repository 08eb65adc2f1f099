"""A results folder. Its store keeps each finished recording, so a run resumes and cards add up."""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from birdwatchd.audio.fingerprint import fingerprint, is_recording
from birdwatchd.audio.times import parse_zone
from birdwatchd.cells import plural
from birdwatchd.errors import BirdwatchError, InputError, UsageError
from birdwatchd.models.species import Target
from birdwatchd.store.queries import LOCATION_KEY, TIMEZONE_KEY
from birdwatchd.store.records import Recording
from birdwatchd.store.writing import Store, open_store
from birdwatchd.survey.analysis import clock_zone, published
from birdwatchd.survey.formats import Format
from birdwatchd.survey.inputs import Input, absolute
from birdwatchd.survey.job import Job, Result, shared_model
from birdwatchd.survey.results import recordings
from birdwatchd.survey.results.catalogue import Catalogue
from birdwatchd.survey.results.exports import Exports
from birdwatchd.survey.results.recordings import SETTINGS_KEY, Extra, extra_of
from birdwatchd.survey.sites import card_name, card_of

_ROUND_KEY = "round"  # counts the times that the user has asked for everything to be analysed again


class Call(NamedTuple):
    """What the user asked for."""

    job: Job
    output: Format
    zone_name: str | None = None
    station: str | None = None
    site: str | None = None
    again: bool = False


class ResultsFolder:
    def __init__(self, path: Path, store: Store, call: Call, say: Callable[[str], None]) -> None:
        self._store, self._call, self._say = store, call, say
        self._round = int(store.state(_ROUND_KEY) or 0)
        self._catalogue, self._exports = Catalogue(store), Exports(path, store)
        self._seen: set[bytes] = set()
        self._zones: dict[Input, tzinfo | None] = {}  # that earlier runs gave
        self._new_sites: set[str] = set()
        self.copies = 0  # files that are the same as another in this run

    def is_done(self, source: Input) -> bool:
        """If it is, it takes its new place, and the site and the zone of this call."""
        path, call = absolute(source.file), self._call
        try:
            own = fingerprint(path)
            match = self._catalogue.match(path, own)
        except (OSError, InputError):
            return False  # the job will report it
        if own.key in self._seen:
            self.copies += 1
            return True
        self._seen.add(own.key)
        for one in (*match.same, *match.earlier, *match.whole):
            self._zones.setdefault(source, extra_of(one).zone)
            self._catalogue.note_site(source.file, extra_of(one).recorder, one.site)
        if not match.same:
            return self._is_part(source, match.whole)
        old, extra = match.same[0], extra_of(match.same[0])
        if extra.round != self._round:
            return False
        if call.job.scope.location not in (None, extra.location) or call.job.channel not in (
            None,
            extra.channel,
        ):
            raise UsageError(
                f"{source.file} was analysed for another location or channel; "
                "choose another folder, or give --again to replace its results and keep the verdicts"
            )
        extra = replace(extra, fingerprint=own, zone_name=call.zone_name or extra.zone_name)
        start, site = extra.time.origin(extra.zone), call.site or old.site
        new = replace(old, key=own.key, path=str(path), site=site, start=start, extra=extra.encode())
        others = [*match.same[1:], *match.earlier]
        if others or new.key != old.key or extra.zone_name != extra_of(old).zone_name:
            recordings.rewrite(self._store, old, new, others)
            self._catalogue.add(new)
        elif (new.path, new.site) != (old.path, old.site):
            self._store.update_recording(new)
        return True

    def zone_of(self, source: Input) -> tzinfo | None:
        name = self._call.zone_name
        return parse_zone(name) if name else self._zones.get(source)

    def _is_part(self, source: Input, whole: list[Recording]) -> bool:
        if whole:
            self._say(f"{source.file}: left out, as it is only a part of {whole[0].path}, which is done")
        return bool(whole)

    def add(self, source: Input, result: Result) -> None:
        assert result.fingerprint
        path, call, store = absolute(source.file), self._call, self._store
        match = self._catalogue.match(path, result.fingerprint)
        if not match.same and self._is_part(source, match.whole):
            return
        others = [*match.same, *match.earlier]
        if not others and (twin := self._catalogue.in_other_format(path, result)):
            if is_recording(twin.path, twin.key):
                self._say(f"{source.file}: left out, as it is {twin.path} in another format")
                return
            others = [twin]
        old = others.pop(0) if others else None
        extra = Extra(
            time=result.time,
            zone_name=call.zone_name or (extra_of(old).zone_name if old else None),
            fingerprint=result.fingerprint,
            recorder=result.recorder,
            modified_s=int(path.stat().st_mtime),
            location=result.location,
            channel=result.channel,
            round=self._round,
            notes=result.notes,
            holes=[(0, result.duration_s)] if result.is_flat else result.holes,
        )
        site = call.site or self._site(source, result, old)
        start = result.time.origin(extra.zone)
        pairs = published(str(path), result, extra.zone, call.station)
        with store.transaction():
            name = old.name if old else self._free_name(source)
            new = Recording(
                result.fingerprint.key, str(path), site, start, result.duration_s, name, extra.encode()
            )
            entries = (recordings.entry(payload, bout.embedding) for bout, payload in pairs)
            recordings.put(store, new, entries, old.key if old else None)
            if others:
                recordings.rewrite(store, new, new, others)
            self._note_place(extra)
        self._catalogue.add(new)
        if not call.output.stem:
            self._exports.write(call.output, name, [new])

    def _site(self, source: Input, result: Result, old: Recording | None) -> str:
        # A half-copied file may have lacked the header that names its recorder.
        if old and (extra_of(old).recorder == result.recorder or old.site != card_name(card_of(old.path))):
            return old.site
        site = self._catalogue.site(source.file, result.recorder)
        if site not in self._new_sites:
            self._new_sites.add(site)
            if not result.recorder and site != card_name(card := card_of(source.file)):
                self._say(f"{card} is taken to be the site {site}; --site gives it another name")
        return site

    def _free_name(self, source: Input) -> str:
        stem = source.name.with_suffix("")
        names = (f"{stem}-{number}" if number > 1 else str(stem) for number in itertools.count(1))
        return next(name for name in names if not any(self._store.recordings(name=name)))

    def _note_place(self, extra: Extra) -> None:
        """For the report and the page. Many recorders are left at UTC, so that tells nothing."""
        offset = extra.time.start and extra.time.start.utcoffset()
        if offset and not self._store.state(TIMEZONE_KEY):
            self._store.put_state(TIMEZONE_KEY, str(clock_zone(extra.time, None)).encode())
        if extra.location and (self._call.again or not self._store.state(LOCATION_KEY)):
            self._store.put_state(LOCATION_KEY, msgspec.json.encode(extra.location))

    def finish(self) -> Path:
        """Writes the tables, and returns where they are."""
        place = self._exports.write_all(self._call.output)
        for edited, new in self._exports.spared:
            self._say(
                f"{edited} is not as birdwatchd wrote it, so it stays; the new results are in {new.name}"
            )
        if behind := sum(extra_of(one).round != self._round for one in self._store.recordings()):
            self._say(f"Not yet analysed again, so with their old results: {plural(behind, 'recording')}")
        return place


def _settings(job: Job) -> bytes:
    """What all of a folder's results depend on. Without a language, the bytes are those of format 1."""
    scope, targets = job.scope, job.scope.targets
    if scope.min_confidence is not None:
        every = (Target(one.scientific_name) for one in shared_model(job.model_path).species)
        targets = tuple(Target(one.species, scope.min_confidence) for one in targets or every)
    return msgspec.json.encode([job.model_id, targets, *filter(None, [scope.language])])


def _take_settings(path: Path, store: Store, call: Call) -> None:
    job, settings = call.job, _settings(call.job)
    if call.again:
        store.put_state(_ROUND_KEY, b"%d" % (int(store.state(_ROUND_KEY) or 0) + 1))
    elif store.state(SETTINGS_KEY) != settings and any(store.recordings()):
        raise UsageError(
            f"{path} holds results of another model, or of other targets, limits or language; "
            "choose another folder, or give --again to replace them and keep the verdicts"
        )
    store.put_state(SETTINGS_KEY, settings)
    store.db.execute("DELETE FROM state WHERE key IN ('model_path', 'language')")
    for key, value in {
        "model_path": job.model_path and os.fsencode(job.model_path),
        "language": job.scope.language and job.scope.language.encode(),
        TIMEZONE_KEY: call.zone_name and call.zone_name.encode(),
    }.items():
        if value:
            store.put_state(key, value)


@contextmanager
def open_folder(path: Path, call: Call, say: Callable[[str], None]) -> Iterator[ResultsFolder]:
    """Raises UsageError if the folder holds the results of other settings."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        with open_store(path, synced=False) as store:
            with store.transaction():
                _take_settings(path, store, call)
            yield ResultsFolder(path, store, call, say)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BirdwatchError(f"cannot write to {path}: {error.strerror}") from error
