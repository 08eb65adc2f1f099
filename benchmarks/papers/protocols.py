"""Which segments train and which test."""

from dataclasses import replace

import numpy as np

from benchmarks.papers.runs import TEST_FOLD
from birdwatchd.models.looks.spectrogram import HOP
from birdwatchd.tracks import RATE
from birdwatchd.tracks.segments import SEGMENT
from birdwatchd.training.data.takes import FOREGROUND_DB

NON_BIRD = -1


def loudest(take):
    """Section II-B: only the segments near the recording's very loudest. `train` lets fainter ones in."""
    levels = take.records["level_db"]
    return replace(take, foreground=np.flatnonzero(levels > levels.max(initial=-np.inf) - FOREGROUND_DB))


def within(takes, first, end):
    """With each take's `foreground` cut down to the part between two shares of its length."""

    def part(take):
        length_ms, records = len(take.codes) * HOP * 1000 / RATE, take.records[take.foreground]
        inside = (records["start"] >= first * length_ms) & (
            records["start"] + records["frames"] <= end * length_ms
        )
        return replace(take, foreground=take.foreground[inside])

    return [part(take) for take in takes]


def split(takes, protocol):
    """The takes that train and those that test. "development" touches the test part of neither other protocol."""
    others = [take for take in takes if take.recording.fold != TEST_FOLD]
    if protocol == "new":
        training, testing = others, [take for take in takes if take.recording.fold == TEST_FOLD]
    elif protocol == "paper":
        training, testing = within(takes, 0, 2 / 3), within(takes, 2 / 3, 2)
    else:
        training, testing = within(others, 0, 1 / 3), within(others, 1 / 3, 2 / 3)
    return (
        [take for take in training if len(take.foreground)],
        [take for take in testing if len(take.foreground) and not take.number],
    )


def for_each_segment(takes, values):
    return np.repeat(values, [len(take.foreground) for take in takes])


def species_of(takes):
    return sorted({take.recording.species for take in takes})


def labels_of(takes, species):
    return np.array([species.index(t.recording.species) if t.recording.species else NON_BIRD for t in takes])


def describe(testing, species):
    """What the tables need to know about each test segment."""
    return {
        "records": np.concatenate([take.records[take.foreground] for take in testing], dtype=SEGMENT),
        "label": for_each_segment(testing, labels_of(testing, species)),
        "recording": for_each_segment(testing, np.arange(len(testing))),
        "fold": for_each_segment(testing, [take.recording.fold for take in testing]),
    }
