"""Knows a recording again wherever it lies, and a part of it as a part.

The path will not do: a card mounts in different places, and all cards in one place with the same names.
"""

import os
import zlib
from _blake2 import blake2b  # hashlib would load OpenSSL, which takes 4 MB
from pathlib import Path
from typing import BinaryIO

import msgspec

from birdwatchd.audio import riff
from birdwatchd.audio.headers import read_header
from birdwatchd.audio.stamps import time_in_name
from birdwatchd.errors import InputError

_PROBES, _PROBE_BYTES = 16, 1 << 14
_BLANK = 0  # a probe that finds only zeros, or lies past the end
_FORMAT_1_PROBE_BYTES = 1 << 16


def digest(content: bytes) -> bytes:
    return blake2b(content, digest_size=16).digest()


class Fingerprint(msgspec.Struct, frozen=True):
    label: str  # its start as the name or the header has it, or else its name
    recorder: str  # from a WAV header. Other files' headers are among their probes.
    size: int  # of its audio, in bytes
    probes: tuple[int, ...]  # checksums, from the first bytes of its audio to the last

    @property
    def key(self) -> bytes:
        return digest(msgspec.msgpack.encode(self))

    @property
    def extent(self) -> tuple[int, int]:
        """Greater in the fuller of two copies. Some programs make a copy its whole size before they fill it."""
        return self.size, len(self.probes) - self.probes.count(_BLANK)


def _audio_bytes(file: BinaryIO) -> tuple[int, int]:
    """Their start and size. Tagging a WAV file changes neither the size nor the bytes."""
    samples = riff.samples(file)
    return (samples.start, samples.size) if samples else (0, file.seek(0, os.SEEK_END))


def _probes(file: BinaryIO, size: int) -> tuple[int, ...]:
    """At the places that they have in audio of this size."""
    start, own_size = _audio_bytes(file)
    length, probes = min(_PROBE_BYTES, -(-size // _PROBES)), []
    for number in range(_PROBES):
        place = (size - length) * number // (_PROBES - 1)
        file.seek(start + place)
        data = file.read(length) if place + length <= own_size else b""
        probes.append(zlib.crc32(data) if data.strip(b"\0") else _BLANK)
    return tuple(probes)


def fingerprint(path: Path) -> Fingerprint:
    """Raises OSError, or InputError for a pipe or a device."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a file")
    header = read_header(path)
    start = time_in_name(path.absolute()).start or header.start
    with path.open("rb") as file:
        _, size = _audio_bytes(file)
        label = start.isoformat() if start else ascii(path.name.casefold())
        return Fingerprint(label, header.recorder, size, _probes(file, size))


def shares_audio(path: Path, own: Fingerprint, other: Fingerprint) -> bool:
    """Whether this file and the other are one recording, of which either may lack the end."""
    shorter, longer = sorted([own, other], key=lambda one: one.extent)
    # A copy that was cut short lacks a header that is at the end of the file.
    if shorter.extent == longer.extent or shorter.recorder not in ("", longer.recorder):
        return False
    probes = own.probes
    if own.size != other.size:
        with path.open("rb") as file:
            probes = _probes(file, other.size)
    pairs = list(zip(probes, other.probes, strict=True))
    while pairs and _BLANK in pairs[-1]:
        pairs.pop()
    # The first probe may hold a header that was finished later, and the last the place where the copy stopped.
    inner = pairs[own.size != other.size : len(pairs) - (len(pairs) < _PROBES)]
    return all(a == b for a, b in inner) and any(a == b != _BLANK for a, b in pairs)


def format_1_key(path: Path, seen_at: str) -> bytes:
    """What a results folder of format 1 would know this file by, had it been at the absolute path `seen_at`."""
    import hashlib

    key = hashlib.sha256(os.fsencode(os.path.normpath(seen_at)))
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        for place in (0, size // 2, max(0, size - _FORMAT_1_PROBE_BYTES)):
            file.seek(place)
            key.update(b"%d" % place + file.read(_FORMAT_1_PROBE_BYTES))
    return key.digest()


def is_recording(path: str | Path, key: bytes) -> bool:
    """Whether the file at this path is still the stored recording with this key."""
    path = Path(path)
    try:
        return key == fingerprint(path).key or key == format_1_key(path, str(path))
    except (OSError, InputError):
        return False
