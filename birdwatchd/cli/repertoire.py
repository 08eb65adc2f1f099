"""birdwatchd repertoire: a singer's song types in recordings, or the elements that a model has of a species."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from birdwatchd.audio.files import AUDIO_SUFFIXES
from birdwatchd.cells import csv_line, minutes_and_seconds, plural, printable
from birdwatchd.cli.options import add_channel, add_language, add_location
from birdwatchd.detection.scope import Scope
from birdwatchd.errors import InputError, UsageError
from birdwatchd.models.model import Model, load_model
from birdwatchd.models.species import Target
from birdwatchd.plots.excerpt import read_excerpt
from birdwatchd.repertoire.songs import SungSong, find_songs
from birdwatchd.survey.inputs import find_inputs
from birdwatchd.survey.progress import Progress
from birdwatchd.tracks.segments import Segments

if TYPE_CHECKING:
    from birdwatchd.repertoire.types import SongType

MAX_SONGS = 3000  # each is compared with every other


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "subjects",
        nargs="+",
        metavar="RECORDING",
        help="files or folders; or a species, to draw its elements",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="PICTURE", help="default: NAME.repertoire.png")
    parser.add_argument("--species", metavar="NAME", help="only its songs (default: the loudest singer's)")
    parser.add_argument("--format", choices=["table", "csv"], default="table", help="csv has every song")
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    add_location(parser)
    add_language(parser)
    add_channel(parser)


def run(args: argparse.Namespace) -> int:
    model, name = load_model(args.model), " ".join(args.subjects)
    # A folder of training recordings may bear a species' name. With a slash after it, it is the folder.
    is_path = any("/" in one or Path(one).suffix.lower() in AUDIO_SUFFIXES for one in args.subjects)
    if is_path or (all(map(os.path.exists, args.subjects)) and not model.look_up([name])[name]):
        return _song_types(args, model)
    return _elements(model, name, args.output)


def _elements(model: Model, name: str, output: Path | None) -> int:
    from birdwatchd.plots.canvas import canvas
    from birdwatchd.plots.repertoire import draw_repertoire

    species = model.find(name)
    bird = model.element_classes.get(model.index[species.scientific_name])
    if bird is None:
        raise UsageError(f"the model knows no elements of {species.common_name}, so there is nothing to draw")
    output = output or Path(f"{species.slug}.repertoire.png")
    with canvas(output) as figure:
        elements = model.elements.repertoires[bird]
        draw_repertoire(figure, elements, f"{species.common_name} ({species.scientific_name})")
    print(printable(str(output)))
    return 0


def _song_types(args: argparse.Namespace, model: Model) -> int:
    from birdwatchd.plots.canvas import canvas
    from birdwatchd.plots.song_types import draw_song_types
    from birdwatchd.repertoire.types import song_types

    progress, first = Progress(), Path(args.subjects[0]).resolve()
    output = args.output or Path(f"{first.stem}.repertoire.png")
    with canvas(output) as figure:
        songs = _find_songs(args, model, progress)
        types = song_types(songs)
        counts = f"{plural(len(songs), 'song')} of {plural(len(types), 'type')}"
        more = f" and {len(args.subjects) - 1} more" if args.subjects[1:] else ""
        draw_song_types(figure, types, f"{printable(first.name)}{more}: {counts}", args.channel)
    sys.stdout.writelines((_csv if args.format == "csv" else _table)(songs, types))
    progress.say(f"{counts}, drawn in {output}")
    return 1 if progress.failed else 0


def _find_songs(args: argparse.Namespace, model: Model, progress: Progress) -> list[SungSong]:
    singer = args.species and model.find(args.species, args.language)
    scope = Scope(
        (Target(singer.scientific_name),) if singer else None, args.location, language=args.language
    )
    inputs, songs = find_inputs(args.subjects, progress.fail), list[SungSong]()
    with progress.showing(len(inputs)):
        for one in inputs:
            try:
                heard = read_excerpt(Path(one.file), model, scope, channel=args.channel, keeps_samples=False)
                songs += find_songs(one.file, Segments.join(heard.segments), heard.detections, bool(singer))
            except InputError as error:
                progress.fail(error)
            if len(songs) > MAX_SONGS:
                raise UsageError(
                    f"there are more than {MAX_SONGS:,} songs: give fewer recordings, or --species"
                )
            progress.next_file()
    if not songs:
        raise InputError(f"found no songs of {singer.common_name if singer else 'tonal notes'}")
    return songs


def _order(types: Sequence["SongType"]) -> list["SongType"]:
    return [one for _, one in sorted({place: one for one in types for place in one.places}.items())]


def _table(songs: Sequence[SungSong], types: Sequence["SongType"]) -> Iterator[str]:
    row = "{:<5} {:>5} {:>7} {:>9}  {:<26} {}\n".format
    yield row("type", "songs", "seconds", "kHz", "species", "example")
    for one in types:
        song, records = one.example, one.example.notes.records
        band = f"{records['low_hz'].min() / 1000:.1f}-{records['high_hz'].max() / 1000:.1f}"
        name = printable(one.species.common_name) if one.species else ""
        place = f"{printable(song.file)} at {minutes_and_seconds(song.start_s)}"
        yield row(one.name, len(one.places), f"{song.end_s - song.start_s:.1f}", band, name, place)
    yield f"order: {' '.join(one.name for one in _order(types))}\n"


def _csv(songs: Sequence[SungSong], types: Sequence["SongType"]) -> Iterator[str]:
    yield "File,Start (s),End (s),Type,Notes,Scientific name\n"
    for song, one in zip(songs, _order(types), strict=True):
        name = song.species and song.species.scientific_name
        yield csv_line([song.file, song.start_s, song.end_s, one.name, len(song.notes), name])
