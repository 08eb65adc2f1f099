"""birdwatchd plot: a recording's spectrogram, with its tracks coloured by species."""

import argparse
import logging
import re
from pathlib import Path

from birdwatchd.cells import printable
from birdwatchd.cli.options import add_channel, add_language, add_location, probability
from birdwatchd.detection.scope import Scope
from birdwatchd.models.model import load_model
from birdwatchd.plots.excerpt import DEFAULT_S, plot_end_s, read_excerpt

log = logging.getLogger(__name__)


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(?:(?:(\d{1,4}):)?(\d{1,6}):)?(\d{1,8}(?:\.\d*)?)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time like 75.5 or 1:15.5")
    hours, minutes, seconds = map(float, match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", type=Path, metavar="AUDIO")
    parser.add_argument("-o", "--output", type=Path, metavar="PICTURE", help="default: NAME.birdwatchd.png")
    parser.add_argument("--start", type=_seconds, default=0.0, metavar="TIME", help="seconds, or 1:15.5")
    parser.add_argument(
        "--end", type=_seconds, metavar="TIME", help=f"default: {DEFAULT_S} s after the start"
    )
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    add_location(parser)
    add_language(parser)
    add_channel(parser)
    parser.add_argument("--min-confidence", type=probability, metavar="P", help="default: the model's own")


def run(args: argparse.Namespace) -> int:
    from birdwatchd.plots.canvas import canvas
    from birdwatchd.plots.recording import draw_recording

    end_s = plot_end_s(args.start, args.end)
    model = load_model(args.model)
    scope = Scope(location=args.location, language=args.language, min_confidence=args.min_confidence)
    output = args.output or Path(f"{args.audio.stem}.birdwatchd.png")
    with canvas(output) as figure:
        excerpt = read_excerpt(args.audio, model, scope, args.start, end_s, channel=args.channel)
        draw_recording(figure, excerpt, printable(args.audio.name))
    if args.end is None and round(excerpt.end_s - end_s, 3) == 0:
        log.info("Drew %d s; --start and --end choose another part", DEFAULT_S)
    print(printable(str(output)))
    return 0
