"""The songs in a recording, each with the pitch of its notes. The singer need not be known to the model."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from birdwatchd.detection.bouts.songs import own_sounds, songs_of
from birdwatchd.detection.records import Bout
from birdwatchd.detection.sounds import Sounds, sounds_of
from birdwatchd.models.species import Species
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.tracks.segments import Segments

LOUD_SHARE = 0.9  # of all notes, by weight, are under the singer's level
NEUTRAL_DB, DB_PER_VOTE = 18, 5  # a note so far under that level is as likely another bird's as the singer's
# A song may begin and end softly. Notes within so many dB of its own belong to it while they follow so closely.
SOFT_DB, SOFT_GAP_MS, SOFT_REACH_MS = 28, 200, 1200
LEAST_SONG_S = 0.3
LEAST_SHARE = 0.1  # of the usual song's weight; less is a call or a fragment


class SungSong(NamedTuple):
    file: str
    start_s: float
    end_s: float
    notes: Segments
    species: Species | None  # of the detection that covers most of it


def _loudest_singer(sounds: Sounds) -> Ints:
    order = sounds["level_db"].argsort()
    total = sounds["weight"][order].cumsum()
    level_db = sounds["level_db"][order[total.searchsorted(LOUD_SHARE * total[-1])]]
    votes: Floats = ((sounds["level_db"] - level_db + NEUTRAL_DB) / DB_PER_VOTE).clip(-1, 1)
    return own_sounds(sounds, votes)


def _with_soft_notes(sounds: Sounds, core: Ints, after_ms: int, before_ms: int) -> Ints:
    """`sounds` are in the order of their starts."""
    starts, ends = sounds["start_ms"], sounds["end_ms"]
    first_ms, last_ms = starts[core[0]], ends[core].max()
    reach = max(after_ms, first_ms - SOFT_REACH_MS), min(before_ms, last_ms + SOFT_REACH_MS)
    near = np.arange(*starts.searchsorted(reach))
    near = np.union1d(core, near[sounds["level_db"][near] > sounds["level_db"][core].max() - SOFT_DB])
    run = np.cumsum(np.r_[0, starts[near[1:]] - np.maximum.accumulate(ends[near])[:-1] > SOFT_GAP_MS])
    return near[np.isin(run, run[np.isin(near, core)])]


def _claimed(sounds: Sounds, bouts: Sequence[Bout]) -> Ints:
    starts = [round((bout.start_s + note.offset_s) * 1000) for bout in bouts for note in bout.notes]
    return np.flatnonzero(np.isin(sounds["start_ms"], starts))


def _singer(start_s: float, end_s: float, bouts: Sequence[Bout]) -> Species | None:
    covered = Counter[Species]()
    for bout in (one for one in bouts if one.start_s < end_s and one.end_s > start_s):
        for song in bout.songs:
            first = bout.start_s + song.offset_s
            covered[bout.species] += round(
                1000 * max(0, min(end_s, first + song.duration_s) - max(start_s, first))
            )
    return next((species for species, ms in covered.most_common(1) if ms > 500 * (end_s - start_s)), None)


def find_songs(
    file: str, segments: Segments, bouts: Sequence[Bout], only_detected: bool = False
) -> list[SungSong]:
    """Those of the loudest singer, or else those that the bouts hold."""
    if not len(segments):
        return []
    sounds = sounds_of(segments, segments.records["start"].argsort(kind="stable"))
    rows = _claimed(sounds, bouts) if only_detected else _loudest_singer(sounds)
    if not len(rows):
        return []
    songs = songs_of(sounds[rows])
    parts = np.split(rows, np.cumsum([song.notes for song in songs])[:-1])
    weights = np.array([sounds["weight"][part].sum() for part in parts])
    usual = (weights**2).sum() / weights.sum()
    cores = [
        part
        for song, part, weight in zip(songs, parts, weights, strict=True)
        if song.duration_s >= LEAST_SONG_S and weight >= LEAST_SHARE * usual
    ]
    found, end_ms = [], 0
    for number, core in enumerate(cores, 1):
        next_ms = sounds["start_ms"][cores[number][0]] if number < len(cores) else sys.maxsize
        own = sounds[_with_soft_notes(sounds, core, end_ms, next_ms)]
        end_ms = int(own["end_ms"].max())
        span = int(own["start_ms"][0]) / 1000, end_ms / 1000
        found.append(SungSong(file, *span, segments.take(own["segment"]), _singer(*span, bouts)))
    return found
