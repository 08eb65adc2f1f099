"""The birds that are kept on several channels, beside a plain mean, and what that costs.

python benchmarks/channels.py [--model FILE] [--take N] [--files GLOB]

A bird counts if the same model finds it on any one channel alone. The mixer's constants were chosen on
passive/ and on takes 0 and 1 of each species' recordings, so the default is another take.
"""

import argparse
import re
import time
from pathlib import Path

import corpus
import numpy as np

from birdwatchd.audio.files import read_audio
from birdwatchd.detection.channels import ChannelEngine
from birdwatchd.detection.scope import Scope
from birdwatchd.models.model import load_model
from birdwatchd.place import Location

RATE, SECONDS = 48_000, 15
COUNT = RATE * SECONDS


def scenes(one, other, rng):
    """By name: the channels, and whether the other bird is in them."""

    def hiss(level):
        return level * rng.standard_normal(COUNT, np.float32)

    def late(samples, ms):
        return np.roll(samples, round(ms * RATE / 1000))

    def in_wood(samples, gain):
        """As one of two spaced microphones hears it, with echoes and noise of its own."""
        tail = rng.standard_normal(RATE // 4) * np.exp(-np.arange(RATE // 4) / (0.04 * RATE))
        echoes = np.fft.irfft(np.fft.rfft(samples) * np.fft.rfft(0.5 * tail / np.linalg.norm(tail), COUNT))
        return gain * (late(samples, rng.uniform(0, 1)) + echoes) + hiss(faint / 3)

    hum = 0.2 * np.sign(np.sin(2 * np.pi * 50.02 * np.arange(COUNT) / RATE)) + hiss(1e-3)
    crackle = hiss(0.5) * (rng.random(COUNT) < 30 / RATE) + hiss(1e-3)
    bursts = hiss(0.2) * np.repeat(rng.random(SECONDS * 20) < 0.15, RATE // 20) + hiss(1e-3)
    faint = 0.1 * one.std()
    return {
        "inverted twin": ([one, -one], False),
        "twin, 0.15 ms late": ([late(one, 0.15), one], False),
        "hiss": ([hiss(0.1), one], False),
        "hum": ([hum, one], False),
        "crackle": ([crackle, one], False),
        "bursts of static": ([bursts, one], False),
        "dead": ([hiss(3e-5), one], False),
        "array of 4, one near": ([0.3 * late(one, ms) + hiss(faint) for ms in (1, 2.3, 4)] + [one], False),
        "array of 8, one working": (
            [hiss(0.03), hum, crackle, 0 * one, bursts, one, hiss(0.1), hiss(1e-3)],
            False,
        ),
        "spaced pair in a wood": ([in_wood(one, 0.7), in_wood(one, 1)], False),
        "spaced pair, a bird to each side": (
            [in_wood(one, 1) + in_wood(other, 0.6), in_wood(one, 0.6) + in_wood(other, 1)],
            True,
        ),
        "spaced pair, a bird near each": (
            [in_wood(one, 1) + in_wood(other, 0.15), in_wood(one, 0.15) + in_wood(other, 1)],
            True,
        ),
        "two birds in turn": ([np.r_[one, hiss(faint / 10)], np.r_[hiss(faint / 10), other]], True),
        "two birds at once": ([one, other], True),
        "two at once, one 20 dB down": ([one, 0.1 * other], True),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--location", type=Location.from_text)
    parser.add_argument("--take", type=int, default=2, help="which of each species' recordings")
    parser.add_argument("--files", help="in their place, such as 'field/*'; all that is found there counts")
    parser.add_argument("--only", default="", help="a pattern for the scenes' names")
    parser.add_argument("--mean", action="store_true", help="also try the mean of the channels")
    corpus.add_argument(parser)
    args = parser.parse_args()
    model, scope, rng = load_model(args.model), Scope(location=args.location), np.random.default_rng(0)

    def hear(frames):
        """The species, and the CPU time."""
        began, blocks = time.process_time(), np.array_split(frames, len(frames) // (2 * RATE))
        found = {one.scientific_name for one in ChannelEngine(model, RATE, scope).run(blocks)}
        return found, time.process_time() - began

    takes = (sorted(one.glob("*.opus"))[args.take] for one in sorted((args.corpus / "targets").iterdir()))
    birds = []
    for path in sorted(args.corpus.glob(args.files)) if args.files else takes:
        samples = np.resize(read_audio(path, RATE), COUNT)
        found, cpu_s = hear(samples[:, None])
        if names := found if args.files else found & {path.parent.name.replace("_", " ")}:
            birds.append((names, samples, cpu_s))
    rows = {}
    for (names, one, mono_s), (others, other, _) in zip(birds, birds[7:] + birds[:7], strict=True):
        for scene, (channels, both) in scenes(one, other, rng).items():
            if re.search(args.only, scene):
                frames = np.column_stack(channels).astype(np.float32)
                wanted = names | others if both else names
                if scene.startswith("spaced"):  # no channel has the recording as it was
                    wanted = wanted & (hear(frames[:, :1])[0] | hear(frames[:, 1:])[0])
                found, cpu_s = hear(frames)
                by_mean = hear(frames.mean(axis=1, keepdims=True))[0] if args.mean else set()
                counts = [len(wanted & these) for these in (wanted, found, by_mean)]
                rows[scene] = rows.get(scene, 0) + np.array([*counts, cpu_s, mono_s * len(frames) / COUNT])
    print("| Channels | Birds found alone | Kept | Kept by a mean | CPU against mono |\n" + "|---" * 5 + "|")
    for scene, (wanted, kept, by_mean, cpu_s, mono_s) in rows.items():
        print(
            f"| {scene} | {wanted:.0f} | {kept:.0f} | {int(by_mean) if args.mean else ''} | {cpu_s / mono_s:.2f} |"
        )


if __name__ == "__main__":
    main()
