import argparse
from itertools import compress
from pathlib import Path

from birdwatchd.cli.options import add_language, add_location
from birdwatchd.models.model import load_model
from birdwatchd.models.species import slug


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, help="default: the bundled one")
    add_location(parser)
    add_language(parser)


def run(args: argparse.Namespace) -> int:
    model = load_model(args.model)
    species = model.species_in(args.language)
    if args.location:
        species = list(compress(species, model.shares(args.location, None)))
    species = sorted(species, key=lambda one: slug(one.common_name))
    rows = [("Common name", "Scientific name", "min_confidence")]
    rows += [(one.common_name, one.scientific_name, f"{one.min_confidence:.2f}") for one in species]
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    for common, scientific, confidence in rows:
        print(f"{common:{widths[0]}}  {scientific:{widths[1]}}  {confidence}")
    return 0
