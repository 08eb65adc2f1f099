import argparse
from pathlib import Path

from birdwatchd.models.model import load_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, help="default: the bundled one")


def run(args: argparse.Namespace) -> int:
    species = sorted(load_model(args.model).species, key=lambda one: one.common_name)
    rows = [("Common name", "Scientific name", "min_confidence")]
    rows += [(one.common_name, one.scientific_name, f"{one.min_confidence:.2f}") for one in species]
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    for common, scientific, confidence in rows:
        print(f"{common:{widths[0]}}  {scientific:{widths[1]}}  {confidence}")
    return 0
