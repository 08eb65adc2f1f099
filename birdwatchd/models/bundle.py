"""The model bundle: a ZIP of JSON parts, which name their .npy arrays and .onnx graphs. Nothing is pickled."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from birdwatchd.errors import UsageError
from birdwatchd.models.graph import Graph

FORMAT, VERSION = "birdwatchd model", 1
MAX_BYTES = 2**30  # unpacked
Part = TypeVar("Part")


class Header(msgspec.Struct):
    format: str
    version: int


def read_part(path: Path, name: str, kind: type[Part]) -> Part:
    """Reads no more of the bundle than that part needs. The ZIP's checksums catch damage."""

    def attachment(wanted: type, member: str) -> Any:
        data = archive.read(member)
        return Graph(data) if wanted is Graph else np.load(io.BytesIO(data), allow_pickle=False)

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise UsageError(f"{path}: a model may unpack to {MAX_BYTES >> 20} MB at most")
            header = msgspec.json.decode(archive.read("bundle.json"), type=Header)
            if header.version > VERSION:
                raise UsageError(
                    f"{path}: this model is in format {header.version}, and this birdwatchd reads up to "
                    f"{VERSION}. Upgrade birdwatchd."
                )
            return msgspec.json.decode(archive.read(f"{name}.json"), type=kind, dec_hook=attachment)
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


def _members(name: str, part: object) -> dict[str, bytes]:
    members: dict[str, bytes] = {}

    def attach(value: Graph | np.ndarray) -> str:
        member = f"{name}/{len(members)}.{'onnx' if isinstance(value, Graph) else 'npy'}"
        if isinstance(value, Graph):
            members[member] = value.serialised
        else:
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            members[member] = buffer.getvalue()
        return member

    members[f"{name}.json"] = msgspec.json.encode(part, enc_hook=attach)
    return members


def fingerprint(part: object) -> str:
    return hashlib.sha256(b"".join(_members("part", part).values())).hexdigest()[:12]


def write_bundle(path: Path, parts: Mapping[str, object], card: str) -> None:
    """The same bytes for the same parts. A file at `path` is replaced only by a whole bundle."""
    members = {"bundle.json": msgspec.json.encode(Header(FORMAT, VERSION)), "CARD.md": card.encode()}
    for name, part in parts.items():
        members.update(_members(name, part))
    partial = path.with_name(f".{path.name}.partial")
    with zipfile.ZipFile(partial, "w") as archive:
        for member, data in members.items():
            # Weights hardly shrink, and inflating them would slow every start.
            archive.writestr(
                zipfile.ZipInfo(member), data, 0 if member.startswith("model/") else zipfile.ZIP_DEFLATED
            )
    partial.replace(path)
