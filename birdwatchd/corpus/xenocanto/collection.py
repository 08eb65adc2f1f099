"""A folder of downloaded recordings. Its manifest is only ever added to, so the user's edits stay."""

import logging
import urllib.parse
from pathlib import Path

from birdwatchd.audio.files import AUDIO_SUFFIXES, open_audio
from birdwatchd.cells import csv_line, printable
from birdwatchd.corpus.manifest import MANIFEST_NAME
from birdwatchd.corpus.tables import read_rows, read_text
from birdwatchd.corpus.xenocanto.api import API_URL, Client, Entry
from birdwatchd.corpus.xenocanto.choice import in_order, licence
from birdwatchd.errors import BirdwatchError, InputError, UsageError
from birdwatchd.models.names import Checklist
from birdwatchd.models.species import Species, slug

log = logging.getLogger(__name__)

_COLUMNS = (
    "path",
    "species",
    "common_name",
    "sound_type",
    "background_species",
    "recordist",
    "licence",
    "source",
)
_MAX_FAILURES_IN_A_ROW = 5


class Collection:
    def __init__(self, folder: Path) -> None:
        self.manifest = folder / MANIFEST_NAME
        self._folder = folder
        self._rows: dict[str, dict[str, str]] = {}
        self._opening = csv_line(_COLUMNS)  # what must come before the next row
        if self.manifest.exists() and (text := read_text(self.manifest)):
            if not text.replace('"', "").startswith(",".join(_COLUMNS)):
                raise UsageError(f"{self.manifest} is not as `fetch` writes it; give -o another folder")
            rows = read_rows(self.manifest, text, "path", dict.fromkeys(_COLUMNS, ()))
            self._rows = {row["path"]: row for _, row in rows or ()}
            self._opening = "" if text.endswith("\n") else "\n"

    def recordists(self, name: str) -> list[str]:
        """The recordist of each recording that is here, for any name of its species."""
        species = list({Species(row["species"], row["common_name"]): None for row in self._rows.values()})
        named = {species[row].scientific_name for row in Checklist(species).rows(name)}
        return [
            row["recordist"]
            for path, row in self._rows.items()
            if row["species"] in named and (self._folder / path).exists()
        ]

    def fill(self, client: Client, entries: list[Entry], sound_type: str, count: int) -> None:
        """Downloads the best of one species' entries, until `count` are here or none is left."""
        held = self.recordists(entries[0].species)
        # A file that is here but has no row is one that the user has rejected.
        new = [entry for entry in entries if not (self._folder / _path(entry)).exists()]
        ordered = sorted(in_order(new, sound_type, held), key=lambda entry: _path(entry) not in self._rows)
        failures = 0
        for entry in ordered:
            if len(held) >= count:
                return
            try:
                self._add(client, entry)
            except InputError as error:
                log.warning("XC%d is left out: %s", entry.id, error)
                failures += 1
                if failures == _MAX_FAILURES_IN_A_ROW:
                    raise BirdwatchError(f"{failures} downloads in a row failed; try again later") from error
            else:
                failures = 0
                held.append(entry.rec or "")
                log.info("%3d/%d  XC%d  %s", len(held), count, entry.id, printable(entry.rec or ""))

    def _add(self, client: Client, entry: Entry) -> None:
        path = self._folder / _path(entry)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}")
        try:
            client.download(entry, partial)
            with open_audio(partial) as audio:
                if next(audio.blocks(1), None) is None:
                    raise InputError("it holds no audio")
            if _path(entry) not in self._rows:
                self._append(entry)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _append(self, entry: Entry) -> None:
        source = urllib.parse.urljoin(API_URL, entry.url or f"/{entry.id}")
        also = ";".join(filter(None, entry.also or ()))
        cells = _path(entry), entry.species, entry.en, entry.type, also, entry.rec, licence(entry), source
        row = {column: cell or "" for column, cell in zip(_COLUMNS, cells, strict=True)}
        with self.manifest.open("a", encoding="utf-8") as file:
            file.write(self._opening + csv_line(row.values()))
        self._opening, self._rows[row["path"]] = "", row


def _path(entry: Entry) -> str:
    suffix = Path(entry.file_name or "").suffix.lower()
    return f"{slug(entry.species).capitalize()}/XC{entry.id}{suffix if suffix in AUDIO_SUFFIXES else '.mp3'}"
