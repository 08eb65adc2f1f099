"""How well each song is found, in scenes that are built from real songs at known times.

    python benchmarks/songs.py MODEL... [--folds 0]

A song is cut from its recording by its envelope alone, with no tracker or model. A scene has ten songs of one
recording: over a forest's night, alone or with another species' songs between them, or 15 dB over its dawn chorus.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import corpus
import numpy as np
from scipy import ndimage, signal

from birdwatchd.audio.files import read_audio
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.scope import Scope
from birdwatchd.models.model import load_model
from birdwatchd.models.species import Target

RATE, FRAME = 48_000, 480
FRAMES_A_SECOND = RATE // FRAME
SONGS, TOLERANCE_S = 10, 0.3
# A song lies within RANGE_DB of its recording's loudest, which is CLEAR_DB over the noise,
# and has no gap over GAP_S.
RANGE_DB, CLEAR_DB, NEAR_DB, GAP_S, ALONE_S, LENGTH_S, FEWEST = 25, 35, 10, 0.35, 0.9, (0.6, 6), 3
LEAD_S, TAIL_S = 0.05, 0.15
PAUSE_S, GAP_BETWEEN_S = (2, 7), (0.4, 2)
SONG_DBFS, SONG_SPREAD_DB, SINGER_SPREAD_DB = -30, 3, 6
NIGHT_CLIP, NIGHT_DBFS, DAWN_CLIPS, CHORUS_DBFS = 0, -55, range(20, 32), -45
KINDS = ("alone", "another species between", "a dawn chorus behind")


class Singer(NamedTuple):
    species: str
    songs: list  # each with its lead and tail


def cut_songs(samples):
    hz, _, power = signal.spectrogram(samples, RATE, "hann", 2 * FRAME, FRAME)
    excess = (power - 4 * np.median(power, axis=1, keepdims=True)).clip(min=0).sum(1) * (hz > 250)
    low, high = np.cumsum(excess).searchsorted(np.array([0.02, 0.98]) * excess.sum())
    level = 10 * np.log10(power[low : high + 1].sum(0) + 1e-20)
    if level.max() < np.quantile(level, 0.25) + CLEAR_DB:
        return []
    loud = ndimage.binary_closing(level > level.max() - RANGE_DB, np.ones(round(GAP_S * FRAMES_A_SECOND)))
    runs = [(one.start, one.stop) for (one,) in ndimage.find_objects(ndimage.label(loud)[0])]
    sos = signal.butter(4, max(hz[low] / 2, 100), "high", fs=RATE, output="sos")
    songs, alone = [], ALONE_S * FRAMES_A_SECOND
    for (_, before), (first, end), (after, _) in zip(
        [(0, 0), *runs], runs, [*runs[1:], (len(level), 0)], strict=False
    ):
        fits = LENGTH_S[0] <= (end - first) / FRAMES_A_SECOND <= LENGTH_S[1]
        if (
            fits
            and min(first - before, after - end) >= alone
            and level[first:end].max() > level.max() - NEAR_DB
        ):
            song = samples[
                first * FRAME + FRAME // 2 - round(LEAD_S * RATE) : end * FRAME
                + FRAME // 2
                + round(TAIL_S * RATE)
            ]
            song = signal.sosfilt(sos, song) * signal.windows.tukey(len(song), 2 * LEAD_S * RATE / len(song))
            songs.append((song / song.std()).astype(np.float32))
    return songs


def singers(folder, manifest, folds):
    found = (
        Singer(one.species, cut_songs(read_audio(one.path, RATE)))
        for one in corpus.read(folder, manifest, folds)
    )
    return [one for one in found if len(one.songs) >= FEWEST]


def scene(singer, other, bed, rng):
    """The samples, and the start and end of each of the singer's songs."""
    parts, spans = [np.zeros(round(rng.uniform(3, 6) * RATE), np.float32)], []
    other_db = rng.uniform(-SINGER_SPREAD_DB, SINGER_SPREAD_DB)

    def sing(who, number, db, pause_s):
        start_s, song = sum(map(len, parts)) / RATE, who.songs[number % len(who.songs)]
        db += SONG_DBFS + rng.uniform(-SONG_SPREAD_DB, SONG_SPREAD_DB)
        pause_s = rng.uniform(*pause_s) - LEAD_S - TAIL_S
        parts.extend([song * 10 ** (db / 20), np.zeros(round(pause_s * RATE), np.float32)])
        return start_s + LEAD_S, start_s + len(song) / RATE - TAIL_S

    for number in range(SONGS):
        spans.append(sing(singer, number, 0, GAP_BETWEEN_S if other else PAUSE_S))
        if other:
            sing(other, number, other_db, GAP_BETWEEN_S)
    samples = np.concatenate([*parts, parts[0]])
    return samples + np.resize(bed, len(samples)), np.array(spans)


def scenes(folder, chosen, kind):
    clips = corpus.read(folder, "field")
    for number, singer in enumerate(chosen):
        rng = np.random.default_rng(number)
        others = [one for one in chosen if one.species != singer.species]
        other = others[rng.integers(len(others))] if kind == "another species between" else None
        if kind == "a dawn chorus behind":
            bed = read_audio(clips[rng.choice(DAWN_CLIPS)].path, RATE)
            gain = (
                10 ** (CHORUS_DBFS / 20)
                / signal.sosfilt(signal.butter(4, 1000, "high", fs=RATE, output="sos"), bed).std()
            )
        else:
            bed = read_audio(clips[NIGHT_CLIP].path, RATE)
            gain = 10 ** (NIGHT_DBFS / 20) / bed.std()
        yield singer.species, *scene(singer, other, np.concatenate([bed, bed[::-1]]) * np.float32(gain), rng)


def tally(bouts, spans):
    """The scene's songs; those of a scene whose bird is named; those found; and the songs reported."""
    found = np.array(
        [(b.start_s + s.offset_s, b.start_s + s.offset_s + s.duration_s) for b in bouts for s in b.songs]
    ).reshape(-1, 1, 2)
    hits = (abs(found - spans) <= TOLERANCE_S).all(2).any(0).sum()
    return np.array([len(spans), len(spans) * bool(bouts), hits, len(found)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--folds", type=lambda text: set(map(int, text.split(","))), default={0})
    corpus.add_argument(parser)
    args = parser.parse_args()
    print("| Model | Birds | Scene | Songs | Found | ...of birds that are named | Right |")
    for manifest in ("targets", "other-birds"):
        everyone = singers(args.corpus, manifest, args.folds)
        for path in args.models:
            model = load_model(path)
            chosen = [one for one in everyone if one.species in model.index]
            for kind in KINDS if chosen else ():
                songs, named, hits, reported = sum(
                    tally(list(Engine(model, RATE, Scope((Target(species),))).run([samples])), spans)
                    for species, samples, spans in scenes(args.corpus, chosen, kind)
                )
                shares = " | ".join(f"{100 * hits / total:.1f} %" for total in (songs, named, reported))
                print(f"| {path.name} | {manifest} | {kind} | {songs} | {shares} |")


if __name__ == "__main__":
    main()
