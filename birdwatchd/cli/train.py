"""`birdwatchd train`."""

import argparse
import logging
import math
import os
from pathlib import Path

from birdwatchd.cli.options import add_location, check_model_output
from birdwatchd.corpus.manifest import ANY_SPECIES, Known, Recording, read_sources
from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.models.bundle import is_bundle
from birdwatchd.models.model import BUNDLED
from birdwatchd.tracks.tracker import TrackerSettings
from birdwatchd.training import verdicts
from birdwatchd.training.data.met import without_copies
from birdwatchd.training.data.naming import Names
from birdwatchd.training.extending.job import Options, Result, extend
from birdwatchd.training.extending.rejects import reject
from birdwatchd.training.replacing import check_replaceable
from birdwatchd.training.report import format_reports
from birdwatchd.training.trained import Trained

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
    how.add_argument(
        "--verdicts",
        type=Path,
        metavar="FOLDER",
        help="learn from the verdicts in a state folder or a results folder",
    )
    how.add_argument("--undo", action="store_true", help="take back the last --verdicts that wrote MODEL")
    add(
        "--model",
        type=Path,
        help="the model to build on (default: with --extend, MODEL if it exists; else the bundled one)",
    )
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
    if args.verdicts or args.undo:
        if args.sources or args.background:
            raise UsageError("--verdicts and --undo take no recordings")
    elif not args.sources and not (args.extend and args.background):
        raise UsageError("give a SOURCE, --verdicts, or --extend with --background")
    check_model_output(args.output)
    if args.from_nothing and (args.model or not args.background):
        raise UsageError("--from-nothing needs --background, and takes no --model")
    if args.jobs < 1 or args.seed < 0 or not 0 < args.effort < math.inf:
        raise UsageError("--jobs and --effort must be over 0, and --seed 0 or more")


def _read(args: argparse.Namespace, known: Known) -> tuple[list[Recording], list[Recording]]:
    """The sources and the backgrounds."""
    return (
        read_sources(args.sources, folds=args.folds, known=known),
        read_sources(args.background, folds=args.folds, labelled=False, known=known),
    )


def _from_nothing(args: argparse.Namespace, sources: list[Recording], backgrounds: list[Recording]) -> Result:
    names = Names([], {})
    sources = without_copies(names.named(sources, add=True))
    others = [*(one for one in sources if not one.species), *names.named(backgrounds, add=False)]
    targets = [one for one in sources if one.species]
    check_replaceable(args.output, names.birds)

    # Only now, so that a mistake in the call or a manifest is reported before JAX has loaded.
    from birdwatchd.training import pipeline
    from birdwatchd.training.data.dataset import load_dataset
    from birdwatchd.training.data.takes import default_cache, synthetic_recordings

    # What is only said not to be one species may be another of them.
    denials = [one for one in others if one.not_species not in ("", ANY_SPECIES)]
    others = [one for one in others if one.not_species in ("", ANY_SPECIES)]
    least, most = SYNTHETIC_RANGE
    others += synthetic_recordings(min(max(len(targets + others) // RECORDINGS_PER_SYNTHETIC, least), most))
    cache = args.cache or default_cache()
    dataset = load_dataset(targets, others, names.birds, 0, TrackerSettings(), cache, args.jobs)
    trained = pipeline.train(dataset, look=args.look, effort=args.effort, seed=args.seed, jobs=args.jobs)
    trained, _ = reject(trained, denials, (), None, dataset.unreadable)
    return Result(trained, list(trained.provenance.reports.values()), dataset.unreadable)


def _built_on(
    base: Trained, args: argparse.Namespace, sources: list[Recording], backgrounds: list[Recording]
) -> Result:
    model = base.model
    if args.look != "network":
        raise UsageError(f"--look {args.look} needs new networks: add --from-nothing and --background")
    if model.birdnet and not args.extend:
        raise UsageError("a BirdNET bundle can only be added to: use --extend")
    if not model.birdnet and base.exemplars is None:
        raise UsageError(f"model {model.id} cannot be built on, as its second look is not the network")
    log.info("Building on model %s", model.id)
    return extend(
        base,
        sources,
        backgrounds,
        Options(args.extend, args.location, args.cache, args.seed, args.jobs, args.output),
    )


def _train(args: argparse.Namespace) -> int:
    goes_on = args.extend and is_bundle(args.output)  # or what it was taught before would be lost
    base = Trained.load(args.model or (args.output if goes_on else BUNDLED))
    sources, backgrounds = _read(args, base.model.called)
    species = {one.species for one in sources} - {""}
    if not species and not args.extend:
        raise UsageError("no SOURCE is of a species. To teach only sounds to reject, add --extend")
    enough = len(species) >= MIN_SPECIES_FROM_NOTHING and any(one.species for one in backgrounds)
    if args.from_nothing or (enough and not args.extend and args.model is None):
        result = _from_nothing(args, sources, backgrounds)
    else:
        result = _built_on(base, args, sources, backgrounds)
    if result.reports:
        print(format_reports(result.reports))
    failed = [one.name for one in result.reports if one.failed]
    problem = f"{', '.join(failed)} failed the check on held-out recordings"
    if failed and len(failed) == len(result.reports):
        raise BirdwatchError(f"{problem}, so nothing was written")
    trained = result.trained
    trained = (trained.at(args.location) if args.location and not trained.model.birdnet else trained).named()
    trained.save(args.output)
    log.info("Wrote %s, with %d species", args.output, len(trained.model.species))
    if failed:
        log.error("%s, and %s not taught", problem, "were" if failed[1:] else "was")
    return int(bool(failed or result.unreadable))


def run(args: argparse.Namespace) -> int:
    _check(args)
    if args.undo:
        print(verdicts.undo(args.output))
        return 0
    if args.verdicts:
        outcome = verdicts.learn(args.verdicts, args.model, args.output)
        print(outcome.summary)
        return int(not outcome.accepted)
    return _train(args)
