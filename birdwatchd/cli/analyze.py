"""birdwatchd analyze: detections in files and folders."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import timedelta, tzinfo
from pathlib import Path

from msgspec.structs import replace

from birdwatchd.audio.times import parse_zone
from birdwatchd.cli import batch
from birdwatchd.cli.options import plural, probability
from birdwatchd.detection.scope import Scope
from birdwatchd.errors import UsageError
from birdwatchd.models.species import DEFAULT_LANGUAGE, Target, find_language
from birdwatchd.survey.formats import FORMATS, Analysis
from birdwatchd.survey.inputs import Input, find_inputs
from birdwatchd.survey.job import Job, Result, shared_model
from birdwatchd.survey.progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    batch.add_arguments(parser, list(FORMATS))
    parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="keep results here, and resume")
    parser.add_argument("--timezone", metavar="ZONE", help="of the times in file names: UTC+1, Europe/Paris")
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="use a station's model, targets and place"
    )
    parser.add_argument("--species", action="append", metavar="NAME", help="only this species (repeatable)")
    parser.add_argument("--min-confidence", type=probability, metavar="P", help="default: the model's own")


def run(args: argparse.Namespace) -> int:
    zone = parse_zone(args.timezone) if args.timezone else None
    job, station = _job(args)
    output = FORMATS[args.format]
    progress = Progress()
    inputs = find_inputs(args.paths, progress.fail)
    if args.output is None:
        if args.format == "audacity" and len(inputs) > 1:
            raise UsageError(
                "an Audacity label file serves one recording; give -o FOLDER to get one for each"
            )
        with closing(batch.results(args, job, inputs, progress)) as results:
            analyses = (
                Analysis(i.file, result, zone, station) for i, result in _tally(results, zone, progress)
            )
            sys.stdout.writelines(output.lines(analyses))
    else:
        from birdwatchd.survey.folder import fingerprint, open_folder

        with open_folder(args.output, job, output) as folder:
            keys = {one: fingerprint(one.file) for one in inputs}
            left = [one for one in inputs if not folder.resume(keys[one], args.timezone)]
            if len(left) < len(inputs):
                progress.say(f"{len(inputs) - len(left)} of {plural(len(inputs), 'file')} already done")
            with closing(batch.results(args, job, left, progress)) as results:
                for one, result in _tally(results, zone, progress):
                    folder.add(keys[one], one, result, args.timezone, station)
            progress.say(f"Results are in {folder.finish()}")
    return 1 if progress.failed else 0


def _job(args: argparse.Namespace) -> tuple[Job, str | None]:
    config = None
    if args.config:
        from birdwatchd.station.config.schema import load_config

        config = load_config(args.config)
    path = args.model or (config.model.absolute() if config and config.model else None)
    model = shared_model(path)
    scope = config.scope(model) if config else Scope()
    language = find_language(args.language or scope.language, model.languages)
    scope = replace(
        scope,
        location=args.location or scope.location,
        language=None if language == DEFAULT_LANGUAGE else language,
        min_confidence=args.min_confidence,
    )
    if args.species:
        configured = {target.species: target for target in scope.targets or ()}
        names = sorted({model.find(name, language).scientific_name for name in args.species})
        scope = replace(scope, targets=tuple(configured.get(name, Target(name)) for name in names))
    return Job(path, model.id, scope), config.station if config else None


def _tally(
    results: Iterable[tuple[Input, Result]], zone: tzinfo | None, progress: Progress
) -> Iterator[tuple[Input, Result]]:
    """Passes the results on, and sums them up at the end."""
    files = detections = zoneless = 0
    seconds = 0.0
    for one, result in results:
        files, detections, seconds = files + 1, detections + result.count, seconds + result.duration_s
        if result.time.needs_zone and zone is None:
            zoneless += 1
        elif result.time.needs_zone and result.time.origin(zone) is None:
            progress.say(
                f"{one.file}: the clocks changed in this hour; give --timezone as an offset, like UTC+1"
            )
        yield one, result
        sys.stdout.flush()
    if files:
        length = timedelta(seconds=round(seconds))
        failed = f"; {progress.failed} failed" if progress.failed else ""
        progress.say(
            f"{plural(detections, 'detection')} in {plural(files, 'file')} ({length} of audio){failed}"
        )
    if zoneless and detections:
        progress.say(
            f"No time zone is known for {plural(zoneless, 'file')}: --timezone gives them clock times"
        )
