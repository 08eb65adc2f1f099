"""birdwatchd report: a results folder or a state folder as a survey."""

import argparse
from functools import partial
from pathlib import Path

from birdwatchd.audio.times import parse_zone
from birdwatchd.cells import plural, printable
from birdwatchd.cli.history import period
from birdwatchd.cli.options import location, probability
from birdwatchd.errors import UsageError
from birdwatchd.playback.sounds import Sounds, model_of
from birdwatchd.store.queries import History, Selection, open_history
from birdwatchd.survey.report.document import Survey, render
from birdwatchd.survey.report.examples import example_of
from birdwatchd.survey.report.files import ReportFiles
from birdwatchd.survey.report.gathering import gather
from birdwatchd.survey.report.site import Place, Site, places
from birdwatchd.survey.report.tables import TABLES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="a results folder or a state folder")
    add("-o", "--output", type=Path, default="report.html", metavar="FILE", help="default: %(default)s")
    add("--title", help="default: Bird survey, and the name of the site or the folder")
    add("--site", metavar="NAME", help="only this site")
    add("--since", metavar="WHEN", help="from this day or time, as 2027-04-12 or 30d")
    add("--until", metavar="WHEN", help="up to this time, or to the end of this day")
    add("--min-confidence", type=probability, default=0, metavar="P", help="from 0 to 1")
    add("--location", type=location, metavar="LAT,LON", help="for sunrise and sunset, if the folder has none")
    add("--timezone", metavar="ZONE", help="in which to show times, such as Europe/Paris")
    add("--no-sound", action="store_true", help="examples to see and not to hear, for a smaller file")
    add("--model", type=Path, metavar="FILE", help="the bundle that made the detections, if it has moved")


def _read_sites(args: argparse.Namespace, history: History) -> tuple[list[Site], Selection]:
    given = Place(args.location, parse_zone(args.timezone) if args.timezone else None)
    known = places(history, given)
    if args.site is not None:
        if args.site not in known:
            raise UsageError(f"there is no site {args.site!r}, only {', '.join(map(repr, known)) or 'none'}")
        known = {args.site: known[args.site]}
    zone = next(iter(known.values()), given).zone
    since = period(args.since, zone)[0].astimezone(zone) if args.since else None
    until = period(args.until, zone)[1].astimezone(zone) if args.until else None
    selection = Selection(None, since, until, args.min_confidence, args.site)
    gathered, names = gather(history, selection), history.common_names()
    if not gathered:
        raise UsageError(f"{args.folder} holds nothing that was recorded{' then' if since or until else ''}")
    return [Site(name, one, known.get(name, given), names) for name, one in gathered.items()], selection


def _models(history: History, sites: list[Site]) -> list[str]:
    """Only a bout's details name its model, so each species' best bouts are asked."""
    details = (history.details(row) for site in sites for one in site.species for row in one.candidates)
    payloads = (one.payload for one in details if one)
    return sorted({one["model"] + " (from BirdNET 2.4)" * ("birdnet_confidence" in one) for one in payloads})


def run(args: argparse.Namespace) -> int:
    files = ReportFiles(args.output)
    with open_history(args.folder) as history:
        # Clips have been searched for voices already, so a card from a Pi can be reported without its model.
        cuts_sound = args.model or any(Path(one.path).is_file() for one in history.recordings())
        sounds = Sounds(args.folder, model_of(history, args.model) if cuts_sound else None)
        sites, selection = _read_sites(args, history)
        damaged = history.damaged
        tables = [files.write_table(name, table.lines(sites)) for name, table in TABLES.items()]
        title = args.title or f"Bird survey: {args.folder.resolve().name if sites[1:] else sites[0].name}"
        survey = Survey(
            title, sites, selection, _models(history, sites), damaged, [one.name for one in tables]
        )
        files.write_document(render(survey, partial(example_of, history, sounds, audible=not args.no_sound)))
    species = {one.scientific_name for site in sites for one in site.species}
    print(printable(f"{args.output}: {len(species)} species at {plural(len(sites), 'site')}"))
    print(*(printable(str(path)) for path in tables), sep="\n")
    return 0
