"""birdwatchd repertoire: the types of note that the model knows for a species."""

import argparse
from pathlib import Path

from birdwatchd.cells import printable
from birdwatchd.errors import UsageError
from birdwatchd.models.model import load_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("species", nargs="+", metavar="SPECIES", help="a common or scientific name")
    parser.add_argument("-o", "--output", type=Path, metavar="PICTURE", help="default: NAME.repertoire.png")
    parser.add_argument("--model", type=Path, help="default: the bundled model")


def run(args: argparse.Namespace) -> int:
    from birdwatchd.plots.canvas import canvas
    from birdwatchd.plots.repertoire import draw_repertoire

    model = load_model(args.model)
    species = model.find(" ".join(args.species))
    bird = model.element_classes.get(model.index[species.scientific_name])
    if bird is None:
        raise UsageError(f"the model knows no elements of {species.common_name}, so there is nothing to draw")
    output = args.output or Path(f"{species.slug}.repertoire.png")
    with canvas(output) as figure:
        elements = model.elements.repertoires[bird]
        draw_repertoire(figure, elements, f"{species.common_name} ({species.scientific_name})")
    print(printable(str(output)))
    return 0
