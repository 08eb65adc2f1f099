"""`birdwatchd benchmark`: what the engine costs on this computer."""

import argparse
import logging
import platform
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np

from birdwatchd.audio.capture.wire import BLOCK_S
from birdwatchd.audio.files import open_audio
from birdwatchd.cli.options import count
from birdwatchd.detection.engine import Engine
from birdwatchd.errors import InputError
from birdwatchd.evaluation.report import table
from birdwatchd.models.model import Model, load_model
from birdwatchd.station import scene
from birdwatchd.tracks.binding import lib

log = logging.getLogger(__name__)

WARM_UP_S = 2  # the networks load when they are first needed
SCENES = {"quiet": 0, "one bird": 1, "three birds at once": 3}  # singers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", nargs="*", type=Path, metavar="AUDIO", help="recordings (default: three synthetic scenes)")
    add("--model", type=Path, help="default: the bundled one")
    add("--seconds", type=count, default=60, help="of each scene or recording (default: 60)")


def _synthetic(singers: int, blocks: int) -> Iterable[np.ndarray]:
    """Each singer goes round the demo's songs, from a different one."""
    rng, size = np.random.default_rng(0), round(BLOCK_S * scene.RATE)
    songs = np.concatenate([scene.sing(song, rng).astype(np.float32) for song in scene.SONGS.values()])
    for block in range(blocks):
        samples = scene.NOISE_RMS * rng.standard_normal(size, np.float32)
        for singer in range(singers):
            samples += songs.take(
                np.arange(size) + block * size + singer * len(songs) // singers, mode="wrap"
            )
        yield samples


def _measure(name: str, model: Model, rate: int, blocks: Iterable[np.ndarray]) -> list[object]:
    """Feeds the engine as a microphone does, and counts only the time spent inside it."""
    engine, costs, detections = Engine(model, rate), [], 0
    for block in blocks:
        before = time.process_time()
        detections += len(engine.process(block))
        costs.append(time.process_time() - before)
    if not costs:
        raise InputError(f"{name}: holds no audio")
    load = sum(costs) / engine.position_s
    return [name, f"{100 * load:.2f} %", f"{1 / load:.0f} x", f"{1000 * max(costs):.0f} ms", detections]


def run(args: argparse.Namespace) -> int:
    model, blocks, status = load_model(args.model), round(args.seconds / BLOCK_S), 0
    _measure("warm-up", model, scene.RATE, _synthetic(1, round(WARM_UP_S / BLOCK_S)))
    rows: list[list[object]] = [["Audio", "Load on one core", "Speed", "Slowest block", "Detections"]]
    for name, singers in {} if args.audio else SCENES.items():
        rows.append(_measure(f"{name} (synthetic)", model, scene.RATE, _synthetic(singers, blocks)))
    for path in args.audio:
        try:
            with open_audio(path) as audio:
                rows.append(_measure(str(path), model, audio.rate, islice(audio.blocks(BLOCK_S), blocks)))
        except InputError as error:
            log.error("%s", error)
            status = 1
    print(f"{platform.machine()}, {lib.bw_vector_bits()}-bit vectors, model {model.id}\n\n{table(rows)}")
    print("\nThis is the engine alone. Capturing audio and waking for each block add to it.")
    return status
