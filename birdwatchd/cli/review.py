"""`birdwatchd review`: the web page on a folder, and verdicts from its Raven tables."""

import argparse
import logging
import os
import secrets
import signal
import socket
from collections import Counter
from contextlib import suppress
from pathlib import Path

from birdwatchd.cells import plural, printable
from birdwatchd.errors import UsageError
from birdwatchd.outputs.settings import read_secret
from birdwatchd.playback.sounds import model_of
from birdwatchd.review.names import Names
from birdwatchd.review.refresher import keeping_tables_fresh
from birdwatchd.review.tables import TableReader
from birdwatchd.store.queries import open_history
from birdwatchd.store.writing import open_store
from birdwatchd.survey.formats import FORMATS
from birdwatchd.survey.results.exports import refresh_exports

log = logging.getLogger(__name__)

USUAL_PORT = 8080
_LEFT_ALONE = {"known": "stored already", "superseded": "left out, as a newer verdict is stored"}


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a results folder or a state folder")
    parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 opens the page to your network")
    parser.add_argument("--port", type=_port, help=f"default: {USUAL_PORT}, or any that is free")
    parser.add_argument(
        "--password-file",
        type=Path,
        metavar="FILE",
        help="for changes; beyond loopback, the default is a new one",
    )
    parser.add_argument(
        "--model", type=Path, metavar="FILE", help="the bundle that made the detections, if it has moved"
    )
    parser.add_argument(
        "--verdicts",
        type=Path,
        nargs="*",
        metavar="TABLE",
        help="store the verdicts in edited Raven tables, by default the folder's own, and serve no page",
    )


def run(args: argparse.Namespace) -> int:
    with open_history(args.folder) as history:
        model, code = model_of(history, args.model), (history.state("language") or b"").decode() or None
    return _serve(args, model, code) if args.verdicts is None else _take_verdicts(args, Names(model, code))


def _take_verdicts(args: argparse.Namespace, names: Names) -> int:
    pattern, tables = f"*{FORMATS['raven'].suffix}", []
    for path in args.verdicts or [args.folder]:
        found = sorted(path.rglob(pattern)) if path.is_dir() else [path]
        if not found:
            raise UsageError(f"{path} holds no Raven table: `analyze --format raven` writes them")
        tables += found
    counts, problems = Counter[str](), []
    with open_store(args.folder) as store:
        reader = TableReader(store, names)
        for table in tables:
            try:
                outcome = reader.read(table)
            except UsageError as error:
                problems.append(str(error))
            else:
                counts, problems = counts + outcome.counts, problems + outcome.problems
    for problem in problems:
        log.error("%s", printable(problem))
    new = {verdict: number for verdict, number in sorted(counts.items()) if verdict not in _LEFT_ALONE}
    if new:
        refresh_exports(args.folder)
    kinds = ", ".join(f"{number:,} {verdict}" for verdict, number in new.items())
    print(
        f"{plural(sum(new.values()), 'new verdict')} from {plural(len(tables), 'table')}{kinds and ': '}{kinds}"
    )
    for key, text in _LEFT_ALONE.items():
        if counts[key]:
            print(f"{counts[key]:,} {text}")
    return int(bool(problems))


def _serve(args: argparse.Namespace, model: Path | None, language: str | None) -> int:
    from birdwatchd.web.access import is_loopback
    from birdwatchd.web.server import create_app, create_server, listen
    from birdwatchd.web.settings import PageSettings

    folder, host = args.folder.resolve(), args.host
    try:
        password = read_secret("--password", None, args.password_file)
    except UsageError as error:
        raise UsageError(str(error).replace("_file", "-file", 1)) from None
    if os.access(folder, os.W_OK):
        with open_store(folder):
            pass  # an old store is brought up to date once, and not read whole for each view
    try:
        listener = listen(host, USUAL_PORT if args.port is None else args.port)
    except UsageError:
        if args.port is not None:
            raise
        listener = listen(host, 0)
    port = listener.getsockname()[1]
    name = {"0.0.0.0": socket.gethostname(), "::": socket.gethostname()}.get(host, host)
    print(f"http://{f'[{name}]' if ':' in name else name}:{port}/", flush=True)
    if not (password or is_loopback(host)):
        password = "-".join(secrets.token_hex(2) for _ in range(3))
        log.info("The password for changes is %s", password)
    log.info("Open that address in a browser. Ctrl-C ends the page.")
    settings = PageSettings(
        str(folder), printable(folder.name), host, port, password, str(model) if model else None, language
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with keeping_tables_fresh(folder), suppress(KeyboardInterrupt):
        create_server(create_app(settings), listener).run()
    return 0
