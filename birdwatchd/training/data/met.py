"""Which recordings a model has been trained on. They prove nothing about it, and must not count twice."""

import hashlib
import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from birdwatchd.corpus.manifest import Recording

Met = Mapping[str, list[int]]  # for each mark of a recording, checksums of what it was labelled as

_XENO_CANTO = re.compile(r"(?:(?<![A-Za-z])XC|xeno-canto\.org/)(\d+)")


@cache
def _digest(path: Path, _changed_ns: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(path: Path) -> str:
    """Of its content. Raises OSError."""
    return _digest(path, path.stat().st_mtime_ns)


def _marks(one: Recording) -> list[str]:
    """That of its content, and its number at xeno-canto, which outlives another codec."""
    with suppress(OSError):  # reported when it is read
        numbers = _XENO_CANTO.findall(f"{one.source} {one.path.name}")
        return [] if one.synthetic else [digest_of(one.path)[:12], *(f"XC{n}" for n in numbers[:1])]
    return []


def _label(one: Recording) -> int:
    return zlib.crc32(repr((one.species, one.not_species, one.spans)).encode())


def is_met(one: Recording, met: Met) -> bool:
    return any(mark in met for mark in _marks(one))


def is_learnt(one: Recording, met: Met) -> bool:
    """Whether it was met with the labels that it has now."""
    return any(_label(one) in met.get(mark, ()) for mark in _marks(one))


def with_met(met: Met, recordings: Iterable[Recording]) -> dict[str, list[int]]:
    result = dict(met)
    for one in recordings:
        result |= {mark: sorted({*result.get(mark, ()), _label(one)}) for mark in _marks(one)}
    return dict(sorted(result.items()))


def without_copies(recordings: Iterable[Recording]) -> list[Recording]:
    """A copy under another name would be held out while the model trains on its twin."""
    unique: dict[object, Recording] = {}
    for one in recordings:
        unique.setdefault((*(_marks(one)[:1] or [str(one.path)]), _label(one)), one)
    return list(unique.values())
