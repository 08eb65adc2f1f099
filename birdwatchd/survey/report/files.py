"""Writes the document and its tables, and replaces only files that are, byte for byte, an earlier report's.

The document's last line holds the digests of all that was written with it.
"""

import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from birdwatchd.errors import UsageError

_SEAL = "<!-- birdwatchd wrote {} -->\n"
_SEAL_BYTES = 4096


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:32]


def _digest_of(path: Path, sealed: bool = False) -> str:
    with path.open("rb") as file:
        return _digest(line for line in file if not (sealed and line.startswith(_SEAL[:21].encode())))


class ReportFiles:
    def __init__(self, path: Path) -> None:
        """Raises UsageError if the document cannot go there."""
        self._path, self._earlier, self._written = path, list[str](), list[str]()
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise UsageError(f"cannot write {path}: name a file in a folder that you may write to")
        if path.is_file():
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - _SEAL_BYTES))
                seal = re.search(_SEAL.format("([0-9a-f ]+)") + r"\Z", file.read().decode(errors="replace"))
            self._earlier = seal[1].split() if seal else []
        is_ours = self._earlier and _digest_of(path, sealed=True) in self._earlier
        if os.path.lexists(path) and not (is_ours or (path.is_file() and not path.stat().st_size)):
            raise UsageError(
                f"{path} exists, and is no report or has been edited: move it, or choose another name"
            )

    @contextmanager
    def _draft(self, text: Iterable[str]) -> Iterator[Path]:
        draft = self._path.with_name(f".{os.getpid()}.partial")
        try:
            with draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
                file.writelines(text)
            self._written.append(_digest_of(draft))
            yield draft
        finally:
            draft.unlink(missing_ok=True)

    def write_table(self, name: str, lines: Iterable[str]) -> Path:
        """Beside the document. If the user has edited the file of that name, it gets a number."""
        numbers = (f".{number}" if number > 1 else "" for number in itertools.count(1))
        paths = (self._path.with_name(f"{self._path.stem}-{name}{number}.csv") for number in numbers)
        with self._draft(lines) as draft:
            ours = [*self._earlier, self._written[-1]]
            return draft.replace(
                next(
                    one
                    for one in paths
                    if not os.path.lexists(one) or (one.is_file() and _digest_of(one) in ours)
                )
            )

    def write_document(self, text: Iterable[str]) -> None:
        """After the tables."""
        with self._draft(itertools.chain(text, "\n")) as draft:
            with draft.open("a") as file:
                file.write(_SEAL.format(" ".join(self._written)))
            draft.replace(self._path)
