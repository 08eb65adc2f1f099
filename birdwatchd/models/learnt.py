"""The model that a state folder or a results folder has learnt from its verdicts. Importing this costs little."""

import zipfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

LEARNT_NAME = "learnt.model"
PART = "learnt"  # of the bundle


class Status(msgspec.Struct, frozen=True):
    verdicts: int
    since: datetime


def status(folder: Path) -> Status | None:
    """None if nothing is learnt, and so there is nothing to undo."""
    with (
        suppress(OSError, LookupError, zipfile.BadZipFile, msgspec.MsgspecError),
        zipfile.ZipFile(folder / LEARNT_NAME) as archive,
    ):
        return msgspec.json.decode(archive.read(f"{PART}.json"), type=Status | None)
    return None


def is_derived(bundle: Path) -> bool:
    """Whether learning from verdicts wrote it, and can write it again."""
    with zipfile.ZipFile(bundle) as archive:
        return f"{PART}.json" in archive.namelist()


def stamp(folder: Path) -> tuple[int, int] | None:
    """Changes whenever the learnt model does."""
    with suppress(OSError):
        found = (folder / LEARNT_NAME).stat()
        return found.st_ino, found.st_mtime_ns
    return None
