"""What `analyze` and `identify` share: their arguments, and the run over the files."""

import argparse
import os
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

from birdwatchd.cli.options import add_channel, add_language, add_location, count
from birdwatchd.survey import workers
from birdwatchd.survey.inputs import Input, find_inputs
from birdwatchd.survey.job import Job, Result, run_job, shared_model
from birdwatchd.survey.progress import Progress
from birdwatchd.survey.remarks import describe_holes, describe_skipped


def add_arguments(parser: argparse.ArgumentParser, formats: Sequence[str]) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="audio files, or folders of them")
    parser.add_argument("--model", type=absolute_path, help="default: the bundled model")
    add_location(parser)
    add_language(parser)
    add_channel(parser)
    parser.add_argument("--format", choices=formats, default="table", help="default: table")
    parser.add_argument("--jobs", "-j", type=count, metavar="N", help="files at a time (default: all cores)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster: tcp://host:8786")


def absolute_path(text: str) -> Path:
    return Path(text).absolute()


def inputs(args: argparse.Namespace, progress: Progress, output: Path | None = None) -> list[Input]:
    """Says what was skipped, but for the files in the `output` folder."""
    skipped: list[Path] = []
    found = find_inputs(args.paths, progress.fail, skipped.append)
    if output:
        skipped = [one for one in skipped if not one.resolve().is_relative_to(output.resolve())]
    if skipped:
        progress.say(describe_skipped(skipped))
    return found


def results(
    args: argparse.Namespace, job: Job, inputs: Sequence[Input], progress: Progress
) -> Generator[tuple[Input, Result], None, None]:
    """The result of each file that can be read, in order. The others are reported to `progress`."""
    files = [one.file for one in inputs]
    jobs = min(args.jobs or len(os.sched_getaffinity(0)), len(files))
    if args.scheduler:
        outcomes = workers.on_cluster(job, files, args.scheduler)
    elif jobs > 1:
        outcomes = workers.in_pool(job, files, jobs)
    else:
        outcomes = (run_job(job, file, progress.within_file) for file in files)
    warn = job.scope.targets is None and shared_model(job.model_path).birdnet
    with closing(outcomes), progress.showing(len(files)):
        for one, result in zip(inputs, outcomes, strict=True):
            if result.error:
                progress.fail(result.error)
            else:
                if warn and not result.location:
                    warn = False
                    progress.say("Considering the birds of the whole world. --location LAT,LON finds more.")
                if result.holes:
                    progress.say(describe_holes(one.file, result.holes))
                progress.clear()
                yield one, result
            progress.next_file()
