import argparse
import json
import signal
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from birdwatchd.audio.files import open_audio
from birdwatchd.cells import plural
from birdwatchd.cli.options import add_location, count
from birdwatchd.station import demo, scene


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", nargs="?", type=Path, help="a recording; default: a synthetic scene")
    parser.add_argument("--speed", type=count, default=1, metavar="N", help="play N times faster than life")
    parser.add_argument("--model", type=Path, help="default: the bundled one")
    add_location(parser)
    parser.add_argument("--json", action="store_true", help="print each payload whole")


def _summary(payload: bytes) -> str:
    heard = json.loads(payload)
    return (
        f"{heard['common_name']} ({heard['scientific_name']}) at {heard['start_s']:.1f} s, "
        f"confidence {heard['confidence']:.2f}, {plural(len(heard['elements']), 'note')}, "
        f"{heard['low_hz']} to {heard['high_hz']} Hz"
    )


def run(args: argparse.Namespace) -> int:
    demo.find_mosquitto()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the broker and the daemon end too
    detections = 0
    with tempfile.TemporaryDirectory(prefix="birdwatchd-demo-") as folder:
        path = args.audio or Path(folder, "synthetic.wav")
        if args.audio is None:
            scene.write_scene(path)
            print(f"This scene is synthetic: imitations of {', '.join(scene.SONGS)}.")
            print("For real birds: birdwatchd demo RECORDING")
        with open_audio(path) as audio:
            print(f"Playing {audio.duration_s:.0f} s to the daemon, without sound. A subscriber receives:\n")
        sys.stdout.flush()
        with closing(demo.play(path, args.speed, args.model, args.location, Path(folder))) as received:
            for topic, payload, _ in received:
                is_detection = "/detection/" in topic
                detections += is_detection
                print(
                    topic,
                    _summary(payload) if is_detection and not args.json else payload.decode(),
                    flush=True,
                )
    print(f"\n{plural(detections, 'detection')}. `birdwatchd species` lists the birds that the model knows.")
    if args.audio and not detections:
        print("An alert takes some seconds of song. `birdwatchd identify` gives a best guess from less.")
    return 0
