"""`birdwatchd evaluate`: measures a model on labelled recordings."""

import argparse
import logging
import os
from pathlib import Path
from typing import get_args

import msgspec

from birdwatchd.cli.options import add_language, add_location, count
from birdwatchd.cli.train import folds
from birdwatchd.corpus.manifest import read_sources
from birdwatchd.errors import UsageError
from birdwatchd.evaluation import report
from birdwatchd.evaluation.conditions import Condition
from birdwatchd.evaluation.metrics import confusion, measure
from birdwatchd.evaluation.trials import cached_model, plan, run_cases
from birdwatchd.models.bundle import read_optional_part
from birdwatchd.models.model import BUNDLED
from birdwatchd.training.data.met import is_met
from birdwatchd.training.report import Provenance

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
NAMES_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources", nargs="+", type=Path, metavar="SOURCE", help="a CSV manifest, or a folder for each species"
    )
    add("--model", type=Path, help="default: the bundled one")
    add("--background", type=Path, action="append", default=[], metavar="SOURCE", help="sounds to reject")
    add("--folds", type=folds, help="only the rows of these folds, as in 0 or 1,2,3")
    add("--condition", choices=get_args(Condition), default="clean", help="degrade the bird recordings first")
    add("--jobs", "-j", type=count, metavar="N", help="files at a time (default: all cores)")
    add_location(parser)
    add_language(parser)
    add("--format", choices=("table", "json"), default="table")
    add("--plots", type=Path, metavar="FOLDER", help="draw the DET curve, confusions and reliability here")


def run(args: argparse.Namespace) -> int:
    model = cached_model(args.model)
    names = {one.scientific_name: one.common_name for one in model.species_in(args.language)}
    birds = read_sources(args.sources, folds=args.folds, known=model.called)
    listed = {one.path.resolve() for one in birds}
    background = read_sources(args.background, folds=args.folds, labelled=False, known=model.called)
    cases = plan(
        model, birds + [one for one in background if one.path.resolve() not in listed], args.condition
    )
    if unknown := sorted({case.truth.species for case in cases[: len(birds)]} - set(names)):
        shown = ", ".join(unknown[:NAMES_SHOWN]) + (", ..." if len(unknown) > NAMES_SHOWN else "")
        log.warning("%d species are not in the model, and count as strangers: %s", len(unknown), shown)
    provenance = read_optional_part(args.model or BUNDLED, "provenance", Provenance)
    if provenance and (trained_on := sum(is_met(case.recording, provenance.met) for case in cases)):
        log.warning(
            "The model was trained on %d of these %d recordings, which flatter it", trained_on, len(cases)
        )
    if args.plots:
        # A missing extra or a wrong folder should show before the long part.
        from birdwatchd.evaluation.figures import draw_all

        try:
            args.plots.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"{args.plots}: {error.strerror}") from error

    trials, errors = run_cases(args.model, cases, args.jobs or len(os.sched_getaffinity(0)), args.location)
    for failure in errors:
        log.error("left out: %s", failure)
    if model.birdnet:
        met = {name for trial in trials for name in (trial.species, trial.best, *trial.detected)}
        names = {scientific: common for scientific, common in names.items() if scientific in met}
    metrics = measure(trials, list(names))
    if args.format == "json":
        result = {
            "version": FORMAT_VERSION,
            "model": model.id,
            "condition": args.condition,
            **msgspec.structs.asdict(metrics),
            "confusion": confusion(trials),
            "recordings": trials,
        }
        print(msgspec.json.encode(result).decode())
    else:
        parts = report.overall(metrics), report.by_species(metrics, names), report.reliability(metrics)
        print(f"Model {model.id}, {len(trials)} recordings, {args.condition}", *parts, sep="\n\n")
    if args.plots:
        try:
            draw_all(args.plots, trials, metrics, names)
        except OSError as error:
            raise UsageError(f"{args.plots}: {error.strerror}") from error
    return 1 if errors else 0
