"""The tables in a results folder. A file is replaced only if it is, byte for byte, one that we wrote."""

import itertools
import os
import zlib
from _blake2 import blake2b
from collections.abc import Iterable, Iterator
from pathlib import Path

from birdwatchd.store.queries import History
from birdwatchd.store.records import Recording
from birdwatchd.store.writing import Store, open_store
from birdwatchd.survey.formats import FORMATS, Format
from birdwatchd.survey.results.recordings import analysis_of

_MAX_NAME_BYTES = 255
_DIGEST_BYTES = 16


def _digest(parts: Iterable[bytes]) -> bytes:
    digest = blake2b(digest_size=_DIGEST_BYTES)
    for part in parts:
        digest.update(part)
    return digest.digest()


def _digest_of(path: Path) -> bytes | None:
    """None for anything but a plain file."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return _digest(file)


def _names(stem: str, suffix: str) -> Iterator[str]:
    """A table's name, and those that stand in for it when the user has edited the ones before."""
    folder, name = os.path.split(stem)
    for number in itertools.count(1):
        end = suffix if number == 1 else f".{number}{suffix}"
        short, room = name, _MAX_NAME_BYTES - len(end)
        if len(os.fsencode(name)) > room:
            short = os.fsencode(name)[: room - 9].decode(errors="ignore")
            short += f"~{zlib.crc32(os.fsencode(name)):08x}"
        yield str(Path(folder, short + end))


def _state_key(name: str) -> str:
    """Its value is the digests of the last two versions, as a run may die between noting one and writing it."""
    return f"wrote {name!a}"


def tables(history: History, output: Format) -> Iterator[tuple[str, list[Recording]]]:
    """The stem of each file of this format, and the recordings in it."""
    if output.stem:
        yield output.stem, list(history.recordings())
    else:
        yield from ((one.name, [one]) for one in history.recordings())


class Exports:
    def __init__(self, folder: Path, store: Store) -> None:
        self._folder, self._store = folder, store
        self.spared: list[tuple[Path, Path]] = []  # each edited table that is out of date, and its stand-in

    def lines(self, output: Format, recordings: Iterable[Recording]) -> Iterator[str]:
        return output.lines(analysis_of(self._store, one) for one in recordings)

    def write_all(self, wanted: Format | None) -> Path:
        """Also brings up to date what there is of the other formats. Returns where the wanted results are."""
        place = self._folder
        for output in FORMATS.values():
            for stem, recordings in tables(self._store, output):
                if output is wanted:
                    path = self.write(output, stem, recordings)
                    place = path if output.stem else place
                elif any(self._is_ours(name) for name in self._taken(stem, output.suffix)):
                    self.write(output, stem, recordings)
        return place

    def _taken(self, stem: str, suffix: str) -> Iterator[str]:
        return itertools.takewhile(lambda name: os.path.lexists(self._folder / name), _names(stem, suffix))

    def _versions(self, name: str) -> tuple[bytes, bytes]:
        stored = self._store.state(_state_key(name)) or b""
        return stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]

    def _is_ours(self, name: str) -> bool:
        return _digest_of(self._folder / name) in self._versions(name)

    def adopt(self, name: str) -> None:
        """Takes the file, as it stands, for one of ours."""
        self._store.put_state(_state_key(name), _digest_of(self._folder / name) or b"")

    def write(self, output: Format, stem: str, recordings: Iterable[Recording]) -> Path:
        partial = self._folder / f".{os.getpid()}.partial"
        try:
            with partial.open("w", encoding="utf-8") as file:
                file.writelines(self.lines(output, recordings))
            return self._put_in_place(partial, output, stem)
        finally:
            partial.unlink(missing_ok=True)

    def _put_in_place(self, partial: Path, output: Format, stem: str) -> Path:
        new, edited = _digest_of(partial) or b"", None
        for name in _names(stem, output.suffix):
            path, versions = self._folder / name, self._versions(name)
            present = _digest_of(path)
            if present in (new, *versions) or not os.path.lexists(path):
                break
            # A recording's table needs no twin while the user's corrections are to its latest version.
            if new == versions[0] and not output.stem and not self._is_followed(stem, output.suffix):
                return path
            edited = edited or path
        if versions[0] != new:
            self._store.put_state(_state_key(name), new + (present or b""))
        if present != new:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.replace(path)
            if edited:
                self.spared.append((edited, path))
        return path

    def _is_followed(self, stem: str, suffix: str) -> bool:
        return any(map(self._is_ours, self._taken(stem, suffix)))


def refresh_exports(folder: Path) -> None:
    """After verdicts, rewrites the tables that the user has not edited. Raises BirdwatchError and OSError."""
    with open_store(folder, synced=False) as store:
        if next(store.recordings(), None):
            Exports(folder, store).write_all(None)
