"""The model bundle: a ZIP of JSON parts, which name their .npy arrays and .onnx graphs. Nothing is pickled."""

import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from birdwatchd.errors import UsageError
from birdwatchd.models.graph import Graph

FORMAT, VERSION = "birdwatchd model", 2
MAX_BYTES = 2**30  # unpacked
Part = TypeVar("Part")


class Header(msgspec.Struct):
    format: str
    version: int


class Attachment:
    """A member that stays in the file until it is needed, and is not kept in memory afterwards."""

    def __init__(self, suffix: str, read: Callable[[], bytes]) -> None:
        self.suffix, self.read = suffix, read

    @staticmethod
    def of(value: Graph | np.ndarray | str) -> "Attachment":
        if isinstance(value, Graph):
            return Attachment(".onnx", lambda: value.serialised)
        if isinstance(value, str):
            return Attachment(".txt", value.encode)
        return Attachment(".npy", partial(_saved, value))

    def array(self) -> np.ndarray:
        return _loaded(self.read())


def _saved(array: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()


def _loaded(data: bytes) -> np.ndarray:
    return np.load(io.BytesIO(data), allow_pickle=False)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    """The ZIP's checksums catch damage."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UsageError(f"{path}: cannot read the model: {error.strerror}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        LookupError,
        ValueError,
        RuntimeError,
        EOFError,
        msgspec.MsgspecError,
    ) as error:
        raise UsageError(f"{path}: damaged, or not a birdwatchd model ({error})") from error


def _read_later(path: Path, member: zipfile.ZipInfo) -> bytes:
    with _opened(path) as archive:
        if member.filename not in archive.namelist() or archive.getinfo(member.filename).CRC != member.CRC:
            raise UsageError(f"{path}: the model was replaced while it was in use")
        return archive.read(member.filename)


def read_part(path: Path, name: str, kind: type[Part]) -> Part:
    """Reads no more of the bundle than that part needs. Raises UsageError, as its attachments may later."""

    def attachment(wanted: type, member: str) -> Any:
        if wanted is Attachment:
            return Attachment(
                Path(member).suffix, partial(_read_later, path.absolute(), archive.getinfo(member))
            )
        return (Graph if wanted is Graph else _loaded)(archive.read(member))

    with _opened(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise UsageError(f"{path}: a model may unpack to {MAX_BYTES >> 20} MB at most")
        header = msgspec.json.decode(archive.read("bundle.json"), type=Header)
        if header.version > VERSION:
            raise UsageError(
                f"{path}: this model is in format {header.version}, and this birdwatchd reads up to "
                f"{VERSION}. Upgrade birdwatchd."
            )
        return msgspec.json.decode(archive.read(f"{name}.json"), type=kind, dec_hook=attachment)


def read_optional_part(path: Path, name: str, kind: type[Part]) -> Part | None:
    with _opened(path) as archive:
        is_there = f"{name}.json" in archive.namelist() and archive.read(f"{name}.json") != b"null"
    return read_part(path, name, kind) if is_there else None


def read_card(path: Path) -> str:
    with _opened(path) as archive:
        return archive.read("CARD.md").decode()


def is_bundle(path: Path) -> bool:
    try:
        read_part(path, "bundle", Header)
    except UsageError:
        return False
    return True


def _members(name: str, part: object) -> Iterator[tuple[str, bytes]]:
    """One at a time, as together they may be large."""
    attached: dict[str, Attachment] = {}

    def attach(value: Graph | np.ndarray | Attachment) -> str:
        one = value if isinstance(value, Attachment) else Attachment.of(value)
        attached[member := f"{name}/{len(attached)}{one.suffix}"] = one
        return member

    text = msgspec.json.encode(part, enc_hook=attach)
    yield from ((member, one.read()) for member, one in attached.items())
    yield f"{name}.json", text


def fingerprint(part: object) -> str:
    import hashlib  # it brings OpenSSL, which listening has no need of

    digest = hashlib.sha256()
    for _, data in _members("part", part):
        digest.update(data)
    return digest.hexdigest()[:12]


def write_bundle(path: Path, parts: Mapping[str, object], card: str, version: int) -> None:
    """The same bytes for the same parts. A file at `path` is replaced only by a whole bundle.

    `version` is the oldest format that has all that the parts use, so that older releases read what they can.
    """
    unfinished = path.with_name(f".{path.name}.partial")
    try:
        with unfinished.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:

                def add(member: str, data: bytes) -> None:
                    # Weights hardly shrink, and inflating them would slow every start.
                    packing = zipfile.ZIP_STORED if member.startswith("model/") else zipfile.ZIP_DEFLATED
                    archive.writestr(zipfile.ZipInfo(member), data, packing)

                add("bundle.json", msgspec.json.encode(Header(FORMAT, version)))
                add("CARD.md", card.encode())
                for name, part in parts.items():
                    for member in _members(name, part):
                        add(*member)
            file.flush()
            os.fsync(file.fileno())  # a Pi may lose power next
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
