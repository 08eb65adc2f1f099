"""How well `repertoire` groups songs, in sequences that are built from known ones.

    python benchmarks/song_types.py [--folds 0]

A sequence has up to 24 songs of 1 to 6 types, each from another recording of one species, over a forest's night.
  varied copies: a type is one song. Each rendition has its own pitch, tempo, level, echo and end.
  real renditions: a type is all the songs of one recording, for species that repeat one song many times.
    The labels are not perfect: a bird may switch within a recording, and two recordings may share a type.
The constants were chosen on folds 1 to 3.
"""

import argparse
import itertools
from collections import Counter

import corpus
import numpy as np
import soxr
from scipy import signal
from songs import BED_CLIP, BED_DBFS, RATE, SONG_DBFS, singers

from birdwatchd.audio.files import read_audio
from birdwatchd.repertoire.songs import find_songs
from birdwatchd.repertoire.types import song_types
from birdwatchd.tracks import RATE as TRACKER_RATE
from birdwatchd.tracks.tracker import TrackerSettings, find_segments

SONGS, MOST_TYPES, SEQUENCES = 24, 6, 4  # the last for each species
SPEED, LEVEL_DB, LEAST_KEPT = 0.02, 4, 0.75
REPEATERS = ("Parus", "Periparus", "Poecile", "Cyanistes", "Certhia", "Fringilla", "Cardinalis", "Vireo")
KINDS = ("varied copies", "real renditions")


def varied(song, rng):
    song = soxr.resample(song, RATE * rng.uniform(1 - SPEED, 1 + SPEED), RATE)
    song = song[: round(len(song) * min(1, rng.uniform(LEAST_KEPT, 2 - LEAST_KEPT)))]
    tail = rng.standard_normal(RATE // 4) * np.exp(-np.arange(RATE // 4) / (0.04 * RATE))
    tail *= rng.uniform(0.1, 0.4) / np.linalg.norm(tail)
    tail[0] = 1
    return signal.fftconvolve(song * signal.windows.tukey(len(song), 0.02), tail)


def sequence(types, copies, bed, rng):
    """The samples, and each song's middle and type."""
    order = rng.permutation([*range(len(types)), *rng.integers(len(types), size=SONGS - len(types))])
    parts, truth, sung = [np.zeros(3 * RATE)], [], Counter()
    for one in order:
        song = varied(types[one][0], rng) if copies else types[one][sung[one] % len(types[one])]
        sung[one] += 1
        if copies or sung[one] <= len(types[one]):  # no real rendition is used twice
            truth.append(((sum(map(len, parts)) + len(song) / 2) / RATE, one))
            gain = 10 ** ((SONG_DBFS + rng.uniform(-LEVEL_DB, LEVEL_DB)) / 20)
            parts += [gain * song, np.zeros(round(rng.uniform(2, 4) * RATE))]
    samples = np.concatenate(parts)
    return (samples + np.resize(bed, len(samples))).astype(np.float32), truth


def sequences(folder, folds):
    bed = read_audio(corpus.read(folder, "field")[BED_CLIP].path, RATE)
    bed = np.concatenate([bed, bed[::-1]]) * (10 ** (BED_DBFS / 20) / bed.std())
    rng = np.random.default_rng(0)
    for species, same in itertools.groupby(singers(folder, "targets", folds), lambda one: one.species):
        recordings = [one.songs for one in same]
        for copies in (True, False) if species.startswith(REPEATERS) else (True,):
            for _ in range(min(SEQUENCES, len(recordings))):
                count = rng.integers(1, min(MOST_TYPES, len(recordings)) + 1)
                chosen = [recordings[number] for number in rng.permutation(len(recordings))[:count]]
                yield KINDS[not copies], species, *sequence(chosen, copies, bed, rng)


def songs_in(samples):
    return find_songs("", find_segments(soxr.resample(samples, RATE, TRACKER_RATE), TrackerSettings()), [])


def tally(songs, truth):
    """Songs, and those found; pairs of one type, pairs put together, and both; the number of types is right."""
    labels = [name for _, name in sorted((at, one.name) for one in song_types(songs) for at in one.places)]
    found = [
        (kind, label)
        for middle, kind in truth
        for song, label in zip(songs, labels, strict=True)
        if song.start_s <= middle <= song.end_s
    ]
    pairs = np.array([(a == c, b == d) for (a, b), (c, d) in itertools.combinations(found, 2)]).reshape(-1, 2)
    wrong_by = abs(len(set(labels)) - len({kind for _, kind in truth}))
    return np.array(
        [len(truth), len(found), *pairs.sum(0), pairs.all(1).sum(), 1, not wrong_by, wrong_by <= 1]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folds", type=lambda text: set(map(int, text.split(","))), default={0})
    corpus.add_argument(parser)
    args = parser.parse_args()
    totals = dict.fromkeys(KINDS, 0)
    for kind, _, samples, truth in sequences(args.corpus, args.folds):
        totals[kind] += tally(songs_in(samples), truth)
    print(
        "| Types | Sequences | Songs found | Pairs of a type put together | Of those put together, right |",
        end="",
    )
    print(" Number of types right | ...within one |\n" + "|---" * 7 + "|")
    for kind, (songs, found, same, together, both, count, exact, near) in totals.items():
        shares = found / songs, both / same, both / together, exact / count, near / count
        print(f"| {kind} | {count:.0f} |", *(f"{100 * share:.0f} % |" for share in shares))


if __name__ == "__main__":
    main()
