"""Argument types and wording that several commands use."""

import argparse
import os
from pathlib import Path

from birdwatchd.errors import UsageError
from birdwatchd.place import Location


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def channel(text: str) -> int:
    return {"left": 1, "right": 2}.get(text.lower()) or count(text)


def probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not between 0 and 1")
    return float(text)


def location(text: str) -> Location:
    try:
        return Location.from_text(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from None


def add_location(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--location", type=location, metavar="LAT,LON", help="only the birds that occur there"
    )


def add_channel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--channel", type=channel, metavar="N", help="only this one, from 1 (default: all)")


def add_language(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--language", metavar="CODE", help="of common names, such as de (default: English)")


def check_model_output(path: Path) -> None:
    """Raises UsageError unless a bundle can be written there, with nothing but a bundle replaced."""
    from birdwatchd.models.bundle import is_bundle

    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: name a file in a folder that you may write to")
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_bundle(path))):
        raise UsageError(f"{path} exists and is not a whole model: delete it, or choose another name")
