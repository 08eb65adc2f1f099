"""Groups songs into types.

A song is described by which pitch follows which, after each of several delays. The short delays give the shapes of
its notes, and the long ones their rhythm and order. Singing a phrase once more, or stopping early, changes little.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.spatial.distance import squareform

from birdwatchd.models.species import Species
from birdwatchd.repertoire.songs import SungSong
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.tracks.segments import KHZ, MAGNITUDE, Segments

FRAME_MS = 4
LOWEST_KHZ, BANDS_PER_OCTAVE, BANDS = 1.2, 14, 45
PITCH_BLUR = 0.3  # in bands
DELAYS_MS = (12, 28, 60, 120, 240)
TEMPO_BLUR = 0.12  # of a delay
LOUDNESS_POWER = 0.18  # of a frame's power: how much more a loud note counts than a faint one
COMPRESSION = 0.75
# Songs that sweep through one band are all roughly alike, so part of what is rough is taken out.
ROUGH_BLUR, ROUGH_SHARE = 3, 0.6
PITCH_SHIFT = 1.025  # songs are also compared with one of them so much higher
# Distances run from 0 to 1. Two groups of songs are one type if their mean distance is under the first of these,
# and never if it is over the second. Between, they are two types if each is far more alike within itself.
SURELY_ONE, SURELY_TWO, FAR_MORE = 0.18, 0.55, 2


class SongType(NamedTuple):
    name: str  # A to Z, then AA, in the order in which the types were first sung
    places: list[int]  # of its songs, among all
    example: SungSong  # the one that is most like its others
    species: Species | None  # that detections give to most of its songs


def describe(notes: Segments, pitch: float = 1) -> Floats:
    """A vector of length 1."""
    records, features = notes.records, notes.features
    ms = np.repeat(records["start"] - notes.offsets[:-1], records["frames"]) + np.arange(len(features))
    frames = (ms - ms.min()) // FRAME_MS
    place = (np.log2(features[:, KHZ] * pitch / LOWEST_KHZ) * BANDS_PER_OCTAVE).clip(0, BANDS - 1.001)
    band, weight = place.astype(int), 10 ** (LOUDNESS_POWER * features[:, MAGNITUDE])
    picture = np.zeros((frames.max() + 1 + DELAYS_MS[-1] // FRAME_MS, BANDS), np.float32)
    np.add.at(picture, (frames, band), weight * (1 + band - place))
    np.add.at(picture, (frames, band + 1), weight * (place - band))
    parts = []
    for delay in (one // FRAME_MS for one in DELAYS_MS):
        later = gaussian_filter1d(picture, TEMPO_BLUR * delay, axis=0, mode="constant")[delay:]
        pairs = gaussian_filter(picture[:-delay].T @ later, PITCH_BLUR, mode="constant") ** COMPRESSION
        pairs = pairs / max(np.linalg.norm(pairs), 1e-30)
        parts.append((pairs - ROUGH_SHARE * gaussian_filter(pairs, ROUGH_BLUR, mode="constant")).ravel())
    vector = np.concatenate(parts)
    return vector / max(np.linalg.norm(vector), 1e-30)


def _name(number: int) -> str:
    return (_name(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)


def _distances(songs: Sequence[SungSong]) -> Floats:
    plain, raised = (np.array([describe(one.notes, pitch) for one in songs]) for pitch in (1, PITCH_SHIFT))
    shifted = plain @ raised.T
    return (1 - np.maximum(plain @ plain.T, np.maximum(shifted, shifted.T))).clip(min=0)


def _labels(distances: Floats) -> Ints:
    count = len(distances)
    if count == 1:
        return np.zeros(1, int)
    tree = linkage(squareform(distances, checks=False), "average")
    spread = np.r_[np.full(count, np.inf), tree[:, 2]]  # of each group; that of a single song is unknown
    is_mixed = np.zeros(len(spread), bool)
    for number, (parts, distance) in enumerate(zip(tree[:, :2].astype(int), tree[:, 2], strict=True), count):
        is_apart = distance > min(SURELY_TWO, max(SURELY_ONE, FAR_MORE * spread[parts].max()))
        is_mixed[number] = is_apart or is_mixed[parts].any()
    return fcluster(tree, 0.5, "monocrit", monocrit=is_mixed[count:].astype(float))


def song_types(songs: Sequence[SungSong]) -> list[SongType]:
    """Of one song or more."""
    distances = _distances(songs)
    labels = _labels(distances)
    types = []
    for number, label in enumerate(dict.fromkeys(labels.tolist())):
        places = np.flatnonzero(labels == label).tolist()
        example = songs[places[distances[np.ix_(places, places)].sum(1).argmin()]]
        ((species, _),) = Counter(songs[place].species for place in places).most_common(1)
        types.append(SongType(_name(number), places, example, species))
    return types
