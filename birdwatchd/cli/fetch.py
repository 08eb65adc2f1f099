"""birdwatchd fetch: training recordings from xeno-canto."""

import argparse
import logging
import os
import shlex
from pathlib import Path

from birdwatchd.cells import plural
from birdwatchd.cli.options import count
from birdwatchd.corpus.tables import read_text
from birdwatchd.corpus.xenocanto.api import API_URL, Client
from birdwatchd.corpus.xenocanto.choice import search
from birdwatchd.corpus.xenocanto.collection import Collection
from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.models.names import birds_called

log = logging.getLogger(__name__)

KEY_VARIABLE = "XENO_CANTO_KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"The API key is read from ${KEY_VARIABLE}, or from --key-file."
    parser.add_argument("species", nargs="+", metavar="SPECIES", help='in quotes: "Emberiza cirlus"')
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("recordings"), metavar="FOLDER", help="default: recordings"
    )
    parser.add_argument("--count", type=count, default=30, metavar="N", help="for each species (default: 30)")
    parser.add_argument("--type", default="song", help="the sound to prefer, such as call (default: song)")
    parser.add_argument("--country", metavar="NAME", help="only recordings from there, in English")
    parser.add_argument("--key-file", type=Path, metavar="FILE", help="a file that holds the API key")
    parser.add_argument("--api-url", default=API_URL, metavar="URL", help="default: %(default)s")


def run(args: argparse.Namespace) -> int:
    key = (read_text(args.key_file) if args.key_file else os.environ.get(KEY_VARIABLE, "")).strip()
    if not key:
        raise UsageError(
            f"xeno-canto needs an API key, which comes with a free account at https://xeno-canto.org.\n"
            f"Put it in the variable {KEY_VARIABLE}, or in a file named by --key-file"
        )
    client = Client(key, args.api_url)
    try:
        collection = Collection(args.output)
        found = [_fetch(client, collection, name, args) for name in args.species]
    except OSError as error:
        raise BirdwatchError(f"cannot write to {args.output}: {error.strerror}") from None
    if any(found):
        log.info("Next: birdwatchd train --extend %s -o my.model", shlex.quote(str(collection.manifest)))
    return 0 if all(found) else 1


def _fetch(client: Client, collection: Collection, name: str, args: argparse.Namespace) -> bool:
    if len(collection.recordists(name)) < args.count:
        if entries := search(client, name, args.country):
            collection.fill(client, entries, args.type, args.count)
        elif not collection.recordists(name):
            place = f" from {args.country}" if args.country else ""
            whole = " or ".join(repr(bird.english[0]) for bird in birds_called(name))
            hint = f"Did you mean {whole}?" if whole else 'Names are as in "Emberiza cirlus"'
            log.error("xeno-canto has no recordings of %r%s. %s", name, place, hint)
            return False
    held = collection.recordists(name)
    if held:
        print(f"{name}: {plural(len(held), 'recording')} by {plural(len(set(held)), 'recordist')}")
    else:
        log.error(
            "%s: every recording is restricted, questioned, an imitation, unreadable or no-derivatives", name
        )
    return bool(held)
