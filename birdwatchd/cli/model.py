"""birdwatchd model birdnet: an ordinary bundle from BirdNET's files."""

import argparse
import logging
from pathlib import Path

from birdwatchd.cli.options import check_model_output
from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.models.birdnet.conversion import card, convert
from birdwatchd.models.birdnet.source import URL, read_birdnet
from birdwatchd.models.bundle import read_card, write_bundle
from birdwatchd.models.model import BUNDLED, load_model
from birdwatchd.training.replacing import check_replaceable

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("kind", choices=["birdnet"], help="BirdNET 2.4, which is licensed CC BY-NC-SA 4.0")
    add("-o", "--output", required=True, type=Path, metavar="FILE", help="the bundle to write")
    add(
        "--from",
        dest="source",
        default=URL,
        metavar="PATH",
        help="the makers' archive, a folder of its files, or a mirror's address (default: download it)",
    )
    add("--elements", type=Path, default=BUNDLED, metavar="MODEL", help="fuse in this model's element HMMs")


def run(args: argparse.Namespace) -> int:
    check_model_output(args.output)
    base = load_model(args.elements)
    if base.birdnet:
        raise UsageError(f"{args.elements} is a BirdNET bundle already; --elements takes one of `train`")
    try:
        model = convert(read_birdnet(args.source, args.output.parent), base)
        check_replaceable(args.output, model.species)
        write_bundle(
            args.output, {"model": model}, card(model, base) + read_card(args.elements), model.version
        )
    except OSError as error:
        raise BirdwatchError(
            f"{error.filename or args.output}: {error.strerror}. Nothing was made."
        ) from error
    log.info(
        "Wrote %s, with %s species. BirdNET is by the Cornell Lab of Ornithology and Chemnitz University of "
        "Technology, under CC BY-NC-SA 4.0: not for commercial use.",
        *(args.output, f"{len(model.species):,}"),
    )
    return 0
