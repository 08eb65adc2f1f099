"""`birdwatchd train`."""

import argparse
import logging
import math
import os
from pathlib import Path

from birdwatchd.cli.options import add_location, check_model_output
from birdwatchd.corpus.manifest import read_sources
from birdwatchd.errors import UsageError
from birdwatchd.models.model import BUNDLED, load_model
from birdwatchd.tracks.tracker import TrackerSettings
from birdwatchd.training.data.naming import Names

log = logging.getLogger(__name__)

MIN_SPECIES_FROM_NOTHING = 10  # fewer make a poor cohort and teach the networks too little
RECORDINGS_PER_SYNTHETIC, SYNTHETIC_RANGE = 4, (24, 360)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="*",
        type=Path,
        metavar="SOURCE",
        help="a CSV manifest, or a folder with a folder for each species",
    )
    add("-o", "--output", required=True, type=Path, metavar="MODEL", help="the bundle to write")
    add(
        "--background",
        action="append",
        default=[],
        type=Path,
        metavar="SOURCE",
        help="sounds to reject; repeatable",
    )
    add("--folds", type=folds, metavar="1,2,3", help="use only the rows of these folds")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--extend", action="store_true", help="keep the species of --model, and add to them")
    how.add_argument(
        "--from-nothing", action="store_true", help="train new networks, however few the species"
    )
    add("--model", type=Path, help="the model to build on (default: the bundled one)")
    add(
        "--look",
        choices=["network", "gmm-ubm", "none"],
        default="network",
        help="the second look (default: network)",
    )
    add("--effort", type=float, default=1, help="scales the time that new networks train for (default: 1)")
    add_location(parser)
    add("--seed", type=int, default=0)
    add("--cache", type=Path, metavar="FOLDER", help="for features (default: ~/.cache/birdwatchd)")
    add(
        "--jobs",
        type=int,
        default=len(os.sched_getaffinity(0)),
        metavar="N",
        help="recordings to read at once",
    )


def folds(text: str) -> set[int]:
    return {int(part) for part in text.split(",")}


def _check(args: argparse.Namespace) -> None:
    if not args.sources and not (args.extend and args.background):
        raise UsageError("give a SOURCE, or --extend with --background")
    check_model_output(args.output)
    if args.model and load_model(args.model).birdnet:
        raise UsageError(
            f"{args.model} is a BirdNET bundle, which `train` cannot build on. Train without --model, "
            "and give the result to `birdwatchd model birdnet --elements`."
        )
    if args.from_nothing and (args.model or not args.background):
        raise UsageError("--from-nothing needs --background, and takes no --model")
    if args.jobs < 1 or args.seed < 0 or not 0 < args.effort < math.inf:
        raise UsageError("--jobs and --effort must be over 0, and --seed 0 or more")


def run(args: argparse.Namespace) -> int:
    _check(args)
    targets = read_sources(args.sources, folds=args.folds) if args.sources else []
    backgrounds = read_sources(args.background, folds=args.folds, labelled=False) if args.background else []

    # Only now, so that a mistake in the call or a manifest is reported before JAX has loaded.
    from birdwatchd.training import extension, pipeline
    from birdwatchd.training.data.dataset import load_dataset
    from birdwatchd.training.data.takes import default_cache, synthetic_recordings
    from birdwatchd.training.report import format_reports

    cache = args.cache or default_cache()
    enough = len({one.species for one in targets}) >= MIN_SPECIES_FROM_NOTHING and any(
        b.species for b in backgrounds
    )
    if args.from_nothing or (enough and not args.extend and args.model is None):
        least, most = SYNTHETIC_RANGE
        backgrounds += synthetic_recordings(
            min(max(len(targets + backgrounds) // RECORDINGS_PER_SYNTHETIC, least), most)
        )
        dataset = load_dataset(targets, backgrounds, Names([], {}), TrackerSettings(), cache, args.jobs)
        trained = pipeline.train(dataset, look=args.look, effort=args.effort, seed=args.seed, jobs=args.jobs)
    else:
        if args.look != "network":
            raise UsageError(f"--look {args.look} needs new networks: add --from-nothing and --background")
        base = extension.load_base(args.model or BUNDLED)
        log.info("Building on model %s, whose networks, cohort and background are kept", base.model.id)
        names = Names(base.model.birds, base.provenance.strangers)
        dataset = load_dataset(targets, backgrounds, names, base.model.tracker, cache, args.jobs)
        trained = extension.extend(base, dataset, keep_listed=args.extend, seed=args.seed, jobs=args.jobs)
    if args.location:
        trained = trained.at(args.location)
    trained.save(args.output)
    taught = [bird for bird, count in zip(dataset.birds, dataset.counts, strict=True) if count]
    if taught:
        print(format_reports(trained.provenance.reports[bird.scientific_name] for bird in taught))
    log.info("Wrote %s, with %d species", args.output, len(trained.model.species))
    return 1 if dataset.unreadable else 0
