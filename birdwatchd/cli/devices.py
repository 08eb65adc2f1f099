import argparse
import json

from birdwatchd.audio.capture.devices import list_inputs, steady_name
from birdwatchd.audio.capture.wire import SourceError
from birdwatchd.errors import BirdwatchError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Copy a `device:` line into a source. An input that is in use may not be listed."


def run(args: argparse.Namespace) -> int:
    try:
        inputs = list_inputs()
    except SourceError as error:
        raise BirdwatchError(str(error)) from None
    for one in inputs:
        print(
            f"{one.name}: {one.channels} channels, {one.rate} Hz{', the default' if one.is_default else ''}"
        )
        for name in (steady_name(one.name), *one.identities):
            print(f"    device: {json.dumps(name, ensure_ascii=False)}")
    if not inputs:
        print(
            "No free audio input. Is the microphone plugged in, not in use, and are you in the group `audio`?"
        )
    return 0
