"""The long 48 kHz recordings that speed is measured on, made from the corpus."""

import itertools

import corpus
import nuisances
import numpy as np
import soundfile

from birdwatchd.audio.files import read_audio
from birdwatchd.evaluation.conditions import ready_to_mix

RATE = nuisances.RATE
DAY_S = 960  # the 96 field clips
DAWN_CLIPS = slice(20, 44)  # 05:00 to 11:00
NIGHT_CLIPS = [*range(88, 96), *range(19)]  # 22:00 to 04:30
CRICKET_CLIP_S = 20


def joined(clips, seconds):
    """The clips end to end, from the first again if they run out."""
    parts, missing = [], seconds * RATE
    for clip in itertools.cycle(clips):
        parts.append(clip[:missing])
        missing -= len(parts[-1])
        if not missing:
            return np.concatenate(parts)


def _read(recordings):
    return (read_audio(one.path, RATE) for one in recordings)


def _shuffled(recordings, seed):
    return [recordings[index] for index in np.random.default_rng(seed).permutation(len(recordings))]


def _mixed(parts):
    return sum(ready_to_mix(parts))


def day(folder, seconds):
    return joined(_read(corpus.read(folder, "field")), seconds)


def night(folder, seconds):
    """With its owls, a Woodcock, cowbells and aircraft."""
    clips = corpus.read(folder, "field")
    return joined(_read(clips[number] for number in NIGHT_CLIPS), seconds)


def song(folder, seconds, seed=0):
    return joined(_read(_shuffled(corpus.read(folder, "targets", {1, 2, 3}), seed)), seconds)


def choruses(folder, seconds):
    """Three dawn choruses at once."""
    dawn = corpus.read(folder, "field")[DAWN_CLIPS]
    return _mixed(joined(_read(_shuffled(dawn, seed)), seconds) for seed in range(3))


def singers(folder, seconds):
    """Three close singers at once, all of species that the model knows."""
    return _mixed(song(folder, seconds, seed) for seed in range(3))


def crickets(folder, seconds):
    kinds = itertools.cycle([nuisances.field_crickets, nuisances.tree_cricket, nuisances.bush_cricket])
    synthetic = (nuisances.outdoors(kind, seed, CRICKET_CLIP_S) for seed, kind in enumerate(kinds))
    return _mixed([_labelled(folder, "crickets", seconds), joined(synthetic, seconds)])


def rain(folder, seconds):
    return _labelled(folder, "heavy_rain", seconds)


def everything(folder, seconds):
    return _mixed(scene(folder, seconds) for scene in (choruses, singers, crickets, rain))


def medley(folder, seconds):
    """The worst for BirdNET's looks: another near bird every two seconds, over everything else."""
    birds = (samples[RATE : 3 * RATE] for samples in _read(_shuffled(corpus.read(folder, "other-birds"), 0)))
    solos = joined((samples / (samples.std() + 1e-9) / 30 for samples in birds if len(samples)), seconds)
    return solos + everything(folder, seconds) / 4


def _labelled(folder, label, seconds):
    return joined(_read(one for one in corpus.read(folder, "non-bird") if one.label == label), seconds)


SCENES = {
    scene.__name__: scene
    for scene in (day, night, song, choruses, singers, crickets, rain, everything, medley)
}


def wav(name, seconds, folder, work):
    """The scene as a 16-bit WAV in `work`, made unless it is there."""
    path = work / f"{name}-{seconds}.wav"
    if not path.exists():
        work.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        soundfile.write(unfinished, SCENES[name](folder, seconds).clip(-1, 1), RATE, "PCM_16", format="WAV")
        unfinished.rename(path)
    return path
