"""birdwatchd analyze: detections in files and folders."""

import argparse
import itertools
import sys
from collections.abc import Callable, Generator
from contextlib import closing
from datetime import tzinfo
from pathlib import Path

from msgspec.structs import replace

from birdwatchd.audio.times import parse_zone
from birdwatchd.cells import plural, printable
from birdwatchd.cli import batch
from birdwatchd.cli.options import probability
from birdwatchd.detection.scope import Scope
from birdwatchd.errors import UsageError
from birdwatchd.models.species import DEFAULT_LANGUAGE, Target, find_language
from birdwatchd.survey.analysis import Analysis, clock_zone, published
from birdwatchd.survey.formats import FORMATS
from birdwatchd.survey.inputs import Input
from birdwatchd.survey.job import Job, Result, shared_model
from birdwatchd.survey.progress import Progress
from birdwatchd.survey.remarks import Remarks
from birdwatchd.survey.sites import card_name, card_of


def _site(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("a site needs a name")
    return printable(text.strip())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    batch.add_arguments(parser, list(FORMATS))
    parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="keep results here, and resume")
    parser.add_argument("--again", action="store_true", help="analyse anew what FOLDER has; verdicts stay")
    parser.add_argument("--site", type=_site, metavar="NAME", help="default: the recorder's id, or the card")
    parser.add_argument("--timezone", metavar="ZONE", help="of the times in file names: UTC+1, Europe/Paris")
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="use a station's model, targets and place"
    )
    parser.add_argument("--species", action="append", metavar="NAME", help="only this species (repeatable)")
    parser.add_argument("--min-confidence", type=probability, metavar="P", help="default: the model's own")


def run(args: argparse.Namespace) -> int:
    args.zone = parse_zone(args.timezone) if args.timezone else None
    if args.again and not args.output:
        raise UsageError("--again replaces the results in a folder, so it needs -o FOLDER")
    job, station = _job(args)
    progress = Progress()
    inputs = batch.inputs(args, progress, args.output)
    (_keep if args.output else _print)(args, job, inputs, station, progress)
    return 1 if progress.failed else 0


def _print(
    args: argparse.Namespace, job: Job, inputs: list[Input], station: str | None, progress: Progress
) -> None:
    def analysis(source: Input, result: Result) -> Analysis:
        site = args.site or result.recorder or card_name(card_of(source.file))
        payloads = (payload for _, payload in published(source.file, result, args.zone, station))
        return Analysis(source.file, site, result.duration_s, clock_zone(result.time, args.zone), payloads)

    if args.format == "audacity" and len(inputs) > 1:
        raise UsageError("an Audacity label file serves one recording; give -o FOLDER to get one for each")
    with closing(_results(args, job, inputs, lambda _: args.zone, progress)) as results:
        sys.stdout.writelines(FORMATS[args.format].lines(itertools.starmap(analysis, results)))


def _keep(
    args: argparse.Namespace, job: Job, inputs: list[Input], station: str | None, progress: Progress
) -> None:
    from birdwatchd.survey.results.folder import Call, open_folder

    call = Call(job, FORMATS[args.format], args.timezone, station, args.site, args.again)
    with open_folder(args.output, call, progress.say) as folder:
        left = [one for one in inputs if not folder.is_done(one)]
        if folder.copies:
            progress.say(f"Counted once: {plural(folder.copies, 'file')} that another is a copy of")
        if done := len(inputs) - len(left) - folder.copies:
            progress.say(f"{done} of {plural(len(inputs), 'file')} already done")
        with closing(_results(args, job, left, folder.zone_of, progress)) as results:
            for one, result in results:
                folder.add(one, result)
        place = folder.finish()
    if args.format == "summary":
        sys.stdout.write(place.read_text(encoding="utf-8"))
    progress.say(f"Results are in {place}")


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
        names = sorted({one.scientific_name for one in model.find_all(args.species, language)})
        scope = replace(scope, targets=tuple(configured.get(name, Target(name)) for name in names))
    job = Job(path, model.id, scope, channel=args.channel, embeddings=bool(args.output))
    return job, config.station if config else None


def _results(
    args: argparse.Namespace,
    job: Job,
    inputs: list[Input],
    zone_of: Callable[[Input], tzinfo | None],
    progress: Progress,
) -> Generator[tuple[Input, Result], None, None]:
    remarks = Remarks(progress.say)
    with closing(batch.results(args, job, inputs, progress)) as results:
        for one, result in results:
            remarks.add(one.file, result, zone_of(one))
            yield one, result
            sys.stdout.flush()
    remarks.close(progress.failed)
