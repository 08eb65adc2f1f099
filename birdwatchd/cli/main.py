"""Finds the command's module, and turns its errors into messages and exit statuses.

A command's module has `add_arguments(parser)` and `run(args) -> int`. Only the module called is imported.
"""

import argparse
import gc
import importlib
import logging
import os
import signal
import sys

from birdwatchd import __version__
from birdwatchd.errors import BirdwatchError

COMMANDS = {
    "run": "listen, and announce birds",
    "demo": "show the whole path, with a private broker",
    "check": "try the configuration, the microphones and the outputs",
    "devices": "list audio inputs",
    "species": "list a model's species",
    "history": "list or export stored detections",
    "analyze": "find birds in files or folders",
    "report": "write a survey of a results folder or a station, as HTML and CSV",
    "identify": "rank the species for each whole file",
    "review": "see, hear and check a folder's detections in a browser",
    "plot": "draw a recording with its notes coloured by species",
    "repertoire": "group a singer's songs into types, and draw them",
    "model": "make a model bundle from BirdNET",
    "fetch": "download training recordings from xeno-canto",
    "train": "train a model, or add species to one",
    "evaluate": "measure a model on labelled recordings",
    "benchmark": "measure the engine's load on this computer",
}
EXTRA_OF_MODULE = {
    "jax": "train",
    "optax": "train",
    "scipy": "plot",
    "matplotlib": "plot",
    "distributed": "dask",
}


def _run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="birdwatchd", description="Recognises birdsong.")
    parser.add_argument("--version", action="version", version=f"birdwatchd {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:
            # Nothing that an import makes is garbage, and searching it for some is a tenth of the start-up.
            gc.disable()
            module = importlib.import_module(f"birdwatchd.cli.{name}")
            gc.freeze()
            gc.enable()
            module.add_arguments(command)
    # argparse would take a southern location, such as -33.9,151.2, for an option.
    while "--location" in argv[:-1]:
        at = argv.index("--location")
        argv = [*argv[:at], f"--location={argv[at + 1]}", *argv[at + 2 :]]
    args = parser.parse_args(argv)
    return module.run(args)


def main(argv: list[str] | None = None) -> int:
    # The arrays are small, and an idle BLAS pool spins: it would cost more CPU than the work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("birdwatchd").setLevel(logging.INFO)
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except BirdwatchError as error:
        print(f"birdwatchd: {error}", file=sys.stderr)
        return error.exit_status
    except ModuleNotFoundError as error:
        extra = EXTRA_OF_MODULE.get((error.name or "").partition(".")[0])
        if extra is None:
            raise
        print(
            f"birdwatchd: this needs the `{extra}` extra. In the source folder: pip install '.[{extra}]'",
            file=sys.stderr,
        )
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes standard output as it exits, which would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:  # a full disk, or a folder that cannot be written
        print(f"birdwatchd: {error}", file=sys.stderr)
        return 1
