"""Runs the systems of Jancovic and Kokuer (2019) on the corpus, and birdwatchd's own tracks beside them."""

from functools import cache

import numpy as np

from benchmarks import corpus
from benchmarks.papers.protocols import describe, labels_of, loudest, species_of, split
from benchmarks.papers.runs import PROTOCOLS
from benchmarks.papers.systems import SYSTEMS, Trial
from birdwatchd.tracks.tracker import TrackerSettings
from birdwatchd.training.data.dataset import load_dataset
from birdwatchd.training.data.naming import Names
from birdwatchd.training.data.takes import load_takes
from birdwatchd.training.elements.tracks import TrackSettings, train_tracks


def plain_takes(recordings, feature_cache):
    takes, unreadable = load_takes([(one, 1) for one in recordings], TrackerSettings(), feature_cache, 1)
    if unreadable:
        raise SystemExit(f"cannot read {min(unreadable)}")
    return takes


def augmented_takes(recordings, feature_cache):
    names = Names([], {})
    recordings = names.named(recordings, add=True)
    return load_dataset(
        recordings, [], names.birds, len(names.birds), TrackerSettings(), feature_cache, 1
    ).takes


def own_tracks(training, testing, settings):
    """As `Trial.run`, with the trainer and the scorer of `train` and `run`."""
    species = species_of(training)
    labels = labels_of(training, species)
    model, _ = train_tracks(training, labels, len(species), settings, np.random.default_rng(0))
    scores = [model.score(*model.frames(take.segments(), take.foreground)) for take in testing]
    return {"scores": model.best_of_each_class(np.concatenate(scores)), **describe(testing, species)}


def run(runs, folder, size, wanted, feature_cache):
    @cache
    def takes(manifest, load=plain_takes):
        return load([one for one in corpus.read(folder, manifest) if not one.birds_possible], feature_cache)

    @cache
    def trial(protocol):
        return Trial(*split(list(map(loudest, takes("targets"))), protocol), size)

    for protocol in PROTOCOLS:
        for title, system in SYSTEMS.items():
            if wanted(name := f"tracks-{title}-{protocol}"):
                runs.save(name, trial(protocol).run(system))
        if wanted(name := f"tracks-default-{protocol}"):
            training, testing = split(takes("targets", augmented_takes), protocol)
            sounds = [take for take in takes("non-bird") if len(take.foreground)]
            runs.save(name, own_tracks(training, testing + sounds, TrackSettings()))
