"""Gets BirdNET's files from its makers, from their archive or from a folder, and checks them."""

import hashlib
import http.client
import re
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import IO, NamedTuple

from tqdm import tqdm

from birdwatchd import __version__
from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.models.species import DEFAULT_LANGUAGE

URL = "https://zenodo.org/records/15050749/files/BirdNET_v2.4_tflite.zip"
CLASSES = 6522
MAX_ARCHIVE_BYTES = 200_000_000  # it has 77 MB
MAX_FILE_BYTES = 60_000_000
MAX_FILES = 20_000  # that a folder is searched through
TIMEOUT_S = 60
CLASSIFIER_SHA256 = "55f3e4055b1a13bfa9a2452731d0d34f6a02d6b775a334362665892794165e4c"
# The names in the makers' archive, and those of BirdNET-Analyzer and the programs that build on it.
_CLASSIFIER = ("audio-model.tflite", "BirdNET_GLOBAL_6K_V2.4_Model_FP32.tflite")
_RANGES = ("meta-model.tflite", "BirdNET_GLOBAL_6K_V2.4_MData_Model_V2_FP16.tflite")
_LABELS = re.compile(r"(?:birdnet_global_6k_v2\.4_labels_?|(?=.{2,5}\.txt))([a-z]{2}(?:_[a-z]{2})?)?\.txt")
_LANDMARKS = {0: "Abroscopus albogularis", 2819: "Human vocal", CLASSES - 1: "Zosterops virens"}

File = Path | zipfile.Path


class BirdnetFiles(NamedTuple):
    classifier: bytes
    ranges: bytes
    ranges_name: str  # for messages
    classes: list[str]  # scientific names
    names: dict[str, list[str]]  # common names, by language


def _download(url: str, into: IO[bytes]) -> None:
    request = urllib.request.Request(url, headers={"User-Agent": f"birdwatchd/{__version__}"})

    def chunks() -> Iterator[bytes]:
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_S) as response:
                total = response.length
                with tqdm(desc="BirdNET", total=total, unit="B", unit_scale=True, mininterval=1) as bar:
                    while chunk := response.read(1 << 16):
                        bar.update(len(chunk))
                        yield chunk
                if response.length:
                    raise OSError(f"it broke off after {total - response.length:,} of {total:,} bytes")
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise BirdwatchError(
                f"cannot download {url}: {getattr(error, 'reason', None) or error}. "
                "Try again, or fetch it elsewhere and give it to --from."
            ) from error

    for chunk in chunks():
        into.write(chunk)
        if into.tell() > MAX_ARCHIVE_BYTES:
            raise BirdwatchError(f"{url} is far larger than BirdNET's archive")


@contextmanager
def _root(source: str, scratch: Path) -> Iterator[File]:
    if Path(source).is_dir():
        yield Path(source)
        return
    remote = source.startswith(("https://", "http://"))
    if not (remote or Path(source).is_file()):
        raise UsageError(f"{source}: no such file or folder")
    # The file has no name, so not even a kill leaves it behind. It is not in /tmp, which may be a Pi's memory.
    with tempfile.TemporaryFile(dir=scratch) if remote else Path(source).open("rb") as file:
        if remote:
            _download(source, file)
        try:
            with zipfile.ZipFile(file) as archive:
                yield zipfile.Path(archive)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise BirdwatchError(
                f"{source}: not a whole ZIP archive ({error}). It should be BirdNET_v2.4_tflite.zip, "
                "or a folder of its files."
            ) from error


def _files(root: File, source: str) -> dict[str, File]:
    """By name in lower case. Of two with one name, the one nearer the top."""
    found: dict[str, File] = {}
    waiting = [root]
    for one in waiting:
        if one.is_dir():
            waiting += sorted(
                (child for child in one.iterdir() if child.name[0] != "."), key=attrgetter("name")
            )
        else:
            found.setdefault(one.name.lower(), one)
        if len(waiting) > MAX_FILES:
            raise UsageError(f"{source} holds over {MAX_FILES:,} files: name BirdNET's own folder")
    return found


def _read(file: File) -> bytes:
    with file.open("rb") as stream:
        return stream.read(MAX_FILE_BYTES)


def _labels(file: File) -> list[list[str]]:
    """Each class's scientific and common name."""
    lines = _read(file).decode("utf-8-sig", errors="replace").splitlines()
    rows = [line.strip().split("_", 1) for line in lines if line.strip()]
    whole = len(rows) == CLASSES and all(len(row) == 2 and "\ufffd" not in row[1] for row in rows)
    if not whole or any(rows[line][0] != name for line, name in _LANDMARKS.items()):
        raise BirdwatchError(
            f"{file.name} is not the {CLASSES:,} labels of BirdNET 2.4, in order and in UTF-8"
        )
    return rows


def read_birdnet(source: str, scratch: Path) -> BirdnetFiles:
    """From an address, an archive or a folder. A download is kept in `scratch` meanwhile."""
    with _root(source, scratch) as root:
        files = _files(root, source)

        def one_of(names: tuple[str, ...]) -> File:
            for name in names:
                if name.lower() in files:
                    return files[name.lower()]
            raise BirdwatchError(f"{source} holds neither {' nor '.join(names)}")

        classifier, ranges = one_of(_CLASSIFIER), one_of(_RANGES)
        weights = _read(classifier)
        if hashlib.sha256(weights).hexdigest() != CLASSIFIER_SHA256:
            raise BirdwatchError(f"{classifier.name} in {source} is damaged, or is not BirdNET 2.4 in FP32")
        english = _labels(one_of(("en_us.txt", "BirdNET_GLOBAL_6K_V2.4_Labels.txt")))
        names = {
            match[1] or DEFAULT_LANGUAGE: [common for _, common in _labels(file)]
            for name, file in files.items()
            if (match := _LABELS.fullmatch(name))
        }
        classes = [scientific for scientific, _ in english]
        return BirdnetFiles(weights, _read(ranges), f"{ranges.name} in {source}", classes, names)
