"""The mathematics of deciding: t-norm, and several species at once (Jancovic and Kokuer 2019, section IV)."""

from functools import cache
from itertools import combinations

import numpy as np

from birdwatchd.tracks.binding import Floats, Ints


def t_norm(scores: Floats) -> Floats:
    """Equation 7, on the last axis. The cohort of each class is all the others."""
    others = scores.shape[-1] - 1
    centred = scores - scores.mean(-1, keepdims=True)
    mean = centred / -others
    variance = ((centred**2).sum(-1, keepdims=True) - centred**2) / others - mean**2
    return (centred - mean) / np.sqrt(np.maximum(variance, 1e-6))


@cache
def _subsets(classes: int, sizes: range) -> Ints:
    """[subsets, largest size]. A smaller subset repeats its last class, which then wins no segment."""
    return np.array(
        [[*s, *[s[-1]] * (sizes[-1] - size)] for size in sizes for s in combinations(range(classes), size)]
    )


def best_partition(
    likelihoods: Floats, lengths: Floats, *, sizes: range, penalty: float, min_length: float, shortlist: int
) -> Ints:
    """Equations 8 and 9: the class of each segment, in the subset of classes that is likeliest under BIC.

    `likelihoods` is [segments, classes], in logs. Each class of a subset with several costs `penalty` times the
    log of its length, which must reach `min_length`. Subsets are drawn from the `shortlist` classes that do
    best beside the best single one.
    """
    beside_best = np.maximum(likelihoods, likelihoods[:, likelihoods.sum(0).argmax(), None]).sum(0)
    beside_best[likelihoods.sum(0).argmax()] = np.inf
    listed = np.argsort(-beside_best, kind="stable")[:shortlist]
    subsets = listed[_subsets(len(listed), sizes)]
    among = likelihoods.T[subsets]  # [subsets, size, segments]
    winners = among.argmax(1)
    assigned = (winners[:, None] == np.arange(subsets.shape[1])[:, None]) @ lengths
    cost = penalty * np.log(np.maximum(assigned, 1)).sum(1) + 1e9 * (
        (assigned > 0) & (assigned < min_length)
    ).any(1)
    best = (among.max(1).sum(1) - cost * ((assigned > 0).sum(1) > 1)).argmax()
    return subsets[best][winners[best]]


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
