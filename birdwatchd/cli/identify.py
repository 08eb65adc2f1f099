"""birdwatchd identify: ranks the model's species for each whole file."""

import argparse
import json
from contextlib import closing

from birdwatchd.cells import printable
from birdwatchd.cli import batch
from birdwatchd.cli.options import count
from birdwatchd.detection.scope import Scope
from birdwatchd.survey.job import Job, shared_model
from birdwatchd.survey.progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    batch.add_arguments(parser, ["table", "jsonl"])
    parser.add_argument("--top", type=count, default=3, metavar="N", help="species in the table (default: 3)")


def run(args: argparse.Namespace) -> int:
    model = shared_model(args.model)
    species = model.species_in(args.language)
    names = {one.scientific_name: f"{one.common_name} ({one.scientific_name})" for one in species}
    job = Job(args.model, model.id, Scope(location=args.location), ranking=True, channel=args.channel)
    progress = Progress()
    inputs = batch.inputs(args, progress)
    with closing(batch.results(args, job, inputs, progress)) as results:
        for one, result in results:
            ranking = sorted(result.scores.items(), key=lambda item: -item[1])
            if args.format == "jsonl":
                print(json.dumps({"file": one.file, "scores": dict(ranking)}), flush=True)
            else:
                rows = [f"{score:7.2f}  {names[name]}" for name, score in ranking[: args.top]]
                lines = map(
                    printable,
                    [
                        one.file,
                        *(rows or ["  nothing to score" if model.birdnet else "  nothing tonal to score"]),
                    ],
                )
                print(*lines, sep="\n", flush=True)
    return 1 if progress.failed else 0
