"""How often each take is drawn, so that 7 recordings of one species can stand against 80 of another."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from birdwatchd.tracks.binding import Ints
from birdwatchd.training.data.takes import Take

BALANCE = 0.4  # a species' share grows with this power of its recordings
BACKGROUND_SHARES = (0.28, 0.08)  # of other birds and of other sounds, beside 1 for all the species
FULL_SEGMENTS = 100  # a take with fewer counts for less


def take_shares(takes: Sequence[Take], labels: Ints, species: int) -> NDArray[np.float64]:
    """Probabilities of the takes. Labels from `species` on are the backgrounds."""
    versions = Counter(take.recording for take in takes)
    # One recordist's recordings are much alike, and often of one bird.
    keys = [
        (label, one.recordist or one.path)
        for one, label in zip((t.recording for t in takes), labels, strict=True)
    ]
    weights = np.array(
        [min(1, len(t.foreground) / FULL_SEGMENTS) ** 0.5 / versions[t.recording] for t in takes]
    )
    alike: Counter[object] = Counter()
    for key, weight in zip(keys, weights, strict=True):
        alike[key] += weight
    weights /= np.maximum([alike[key] if key[0] < species else 1 for key in keys], 1) ** 0.3
    totals = np.bincount(labels, weights, species + len(BACKGROUND_SHARES))
    shares = totals[:species] ** BALANCE
    shares = np.concatenate([shares / max(shares.sum(), 1e-9), BACKGROUND_SHARES])
    weights *= (shares / np.maximum(totals, 1e-9))[labels]
    return weights / (weights.sum() or 1)
