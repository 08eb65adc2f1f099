"""Trains and scores the systems of Jancovic and Kokuer (2019), as settings of the project's own trainer."""

from dataclasses import replace
from functools import cache

import msgspec
import numpy as np

from benchmarks import corpus
from benchmarks.papers.duration_training import log_gaussian, poisson, train_durations
from benchmarks.papers.durations import state_stays
from benchmarks.papers.runs import PROTOCOLS, TEST_FOLD
from birdwatchd.models.elements.frames import FrameSettings
from birdwatchd.models.looks.spectrogram import HOP
from birdwatchd.tracks import RATE
from birdwatchd.tracks.segments import SEGMENT, offsets_of
from birdwatchd.tracks.tracker import TrackerSettings
from birdwatchd.training.data.dataset import load_dataset
from birdwatchd.training.data.naming import Names
from birdwatchd.training.data.takes import load_takes
from birdwatchd.training.elements.tracks import TrackSettings, train_tracks

NON_BIRD = -1
GAUSSIANS = 70  # for each state, shared between the elements and the general model
ELEMENTS = (60, 30, 10, 20, 40, 50)
DURATIONS = {"poisson0": (poisson, 0), "poisson2": (poisson, 2), "gaussian2": (log_gaussian, 2)}
DURATION_SYSTEM = "elements60"


def systems(size):
    """By name, the most telling first."""
    frames = FrameSettings(13, size.frame_step_ms, magnitude=False, splice=0, splice_step=1, neighbours=0)
    single = TrackSettings(
        frames, elements=0, mixtures=20, max_segments=size.segments, steps=0, species_weight=0
    )

    def elements(count, **changes):
        return replace(single, elements=count, general_mixtures=GAUSSIANS - count, **changes)

    def dnn(**changes):
        changed = msgspec.structs.replace(frames, **changes)
        return elements(size.dnn_elements, steps=size.dnn_steps, frames=changed)

    return {
        "default": TrackSettings(),
        "gmm260": replace(single, frames=msgspec.structs.replace(frames, states=1), mixtures=260),
        "hmm20": single,
        "hmm70": replace(single, mixtures=GAUSSIANS),
        "splice4": dnn(splice=4),
        "magnitude": dnn(splice=4, magnitude=True),
        **{f"elements{count}": elements(count) for count in ELEMENTS},
        **{f"splice{splice}": dnn(splice=splice) for splice in (0, 2, 6)},
        **{f"rounds{rounds}": elements(60, rounds=rounds) for rounds in (0, 1, 2)},
    }


def split(takes, protocol):
    """The takes that train and those that test, each with its `foreground` cut down to its part."""
    if protocol == "new":
        training = [take for take in takes if take.recording.fold != TEST_FOLD]
        return training, [take for take in takes if take.recording.fold == TEST_FOLD and not take.number]
    training, testing = [], []
    for take in takes:
        cut_ms = len(take.codes) * HOP * 1000 / RATE * 2 / 3
        records = take.records[take.foreground]
        training.append(
            replace(take, foreground=take.foreground[records["start"] + records["frames"] <= cut_ms])
        )
        if not take.number:
            testing.append(replace(take, foreground=take.foreground[records["start"] >= cut_ms]))
    return training, testing


def frames_of(model, takes):
    """What the HMMs read for the takes' foreground segments, and its offsets."""
    frames, offsets = zip(*(model.frames(take.segments(), take.foreground) for take in takes), strict=True)
    return np.concatenate(frames), offsets_of(np.concatenate([np.diff(one) for one in offsets]))


def records_of(takes):
    return np.concatenate([take.records[take.foreground] for take in takes], dtype=SEGMENT)


def for_each_segment(takes, values):
    return np.repeat(values, [len(take.foreground) for take in takes])


def best_stays(model, takes, species):
    """For each of some species, the takes' segments' best elements in it, and their stays in those."""
    frames, offsets = frames_of(model, takes)
    scores, ms = model.score(frames, offsets), records_of(takes)["frames"]
    for first, end in (model.first[one : one + 2] for one in species):
        elements = first + scores[:, first:end].argmax(axis=1)
        yield state_stays(model, frames, offsets, ms, elements), elements


def duration_scores(model, training, labels, testing):
    """For each kind of duration model, [segments, species]."""
    species = range(labels.max() + 1)
    own = [next(best_stays(model, [training[i] for i in np.flatnonzero(labels == s)], [s])) for s in species]
    stays, elements = map(np.concatenate, zip(*own, strict=True))
    tested = list(best_stays(model, testing, species))
    models = {
        name: train_durations(stays, elements, model.first[-1], *how) for name, how in DURATIONS.items()
    }
    return {
        name: np.transpose([one.log_likelihood(*pair) for pair in tested]) for name, one in models.items()
    }


def experiment(system, settings, protocol, birds, sounds):
    """The score of each species for each test segment, with what the tables need to know about it."""
    names = sorted({take.recording.species for take in birds})
    training, testing = ([take for take in part if len(take.foreground)] for part in split(birds, protocol))
    testing += [take for take in sounds if len(take.foreground)]
    labels = np.array([names.index(take.recording.species) for take in training])
    model, _ = train_tracks(training, labels, len(names), settings, np.random.default_rng(0))
    truth = [names.index(take.recording.species) if take.recording.species else NON_BIRD for take in testing]
    batches = (testing[first : first + 20] for first in range(0, len(testing), 20))
    return {
        "scores": np.concatenate(
            [model.best_of_each_class(model.score(*frames_of(model, b))) for b in batches]
        ),
        "records": records_of(testing),
        "label": for_each_segment(testing, truth),
        "recording": for_each_segment(testing, np.arange(len(testing))),
        "fold": for_each_segment(testing, [take.recording.fold for take in testing]),
        **(duration_scores(model, training, labels, testing) if system == DURATION_SYSTEM else {}),
    }


def run(runs, folder, size, wanted, feature_cache):
    @cache
    def takes(manifest, augmented):
        recordings = [one for one in corpus.read(folder, manifest) if not one.birds_possible]
        if augmented:
            names = Names([], {})
            recordings = names.named(recordings, add=True)
            return load_dataset(
                recordings, [], names.birds, len(names.birds), TrackerSettings(), feature_cache, 1
            ).takes
        loaded, unreadable = load_takes([(one, 1) for one in recordings], TrackerSettings(), feature_cache, 1)
        if unreadable:
            raise SystemExit(f"cannot read {min(unreadable)}")
        return loaded

    for system, settings in systems(size).items():
        for protocol in PROTOCOLS:
            if wanted(name := f"tracks-{system}-{protocol}"):
                default = system == "default"
                sounds = takes("non-bird", False) if default else []
                runs.save(name, experiment(system, settings, protocol, takes("targets", default), sounds))
