"""The GMM-HMMs of Jancovic and Kokuer (2019, sections III-A and III-B), scored by equation 6."""

from typing import NamedTuple

import numpy as np

from birdwatchd.models.elements.hmms import Hmms, with_squares
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.training.elements.repertoire import Examples, Repertoire, discover

SEGMENTS_PER_ELEMENT = 12  # at least: a finer clustering leaves single segments, which make no element
LEAST_LOG_DENSITY = -80  # keeps exp away from denormal results, which are slow
CHUNK = 100_000  # densities at a time, so that they stay in the cache


class Shape(NamedTuple):
    """Of one species' models. With no elements it has one HMM, and with one state too, a GMM."""

    states: int = 13
    elements: int = 0  # at most
    mixtures: int = 20  # in each state of the single HMM, which the clustering starts from
    general_mixtures: int = 0
    rounds: int = 3  # of label re-assignment


def train(examples: Examples, labels: Ints, shape: Shape, max_segments: int) -> list[Repertoire]:
    """For each species."""
    rng, repertoires = np.random.default_rng(0), []
    for species in range(labels.max() + 1):
        own = np.sort(rng.permutation(np.flatnonzero(labels == species))[:max_segments])
        elements = min(shape.elements, max(1, len(own) // SEGMENTS_PER_ELEMENT))
        repertoires.append(discover(examples.take(own), rng, **shape._replace(elements=elements)._asdict()))
    return repertoires


def mixture_viterbi(hmm: Hmms, frames: Floats, offsets: Ints) -> Floats:
    """[segments]: as `Hmms.viterbi` for one HMM, but a state's density is the sum of its Gaussians.

    The best Gaussian alone understates a mixture by more the more they overlap, and so favours the species
    that have few and distinct notes.
    """
    _, states, mixtures, width = hmm.emissions.shape
    linear = hmm.emissions[0].transpose(1, 0, 2).reshape(-1, width)
    frames = np.insert(frames, 0, 1, axis=1)
    emitted, step = np.empty((len(frames), states), np.float32), CHUNK // len(linear)
    for first in range(0, len(frames), step):
        joint = linear @ frames[first : first + step].T
        np.exp(np.maximum(joint, LEAST_LOG_DENSITY, out=joint), out=joint)
        emitted[first : first + step] = np.log(joint.reshape(mixtures, states, -1).sum(axis=0)).T
    own_column = np.eye(states, 1 + states, 1, dtype=np.float32)[None, :, None]
    return Hmms(own_column, hmm.transitions).viterbi(emitted, offsets)[:, 0]


def score(repertoires: list[Repertoire], examples: Examples) -> Floats:
    """[segments, species]: the log-likelihood of each species' best HMM."""
    frames, offsets = with_squares(examples.frames), examples.offsets
    return np.transpose(
        [
            np.maximum(
                mixture_viterbi(one.general, frames, offsets),
                one.elements.viterbi(frames, offsets).max(axis=1, initial=-np.inf),
            )
            for one in repertoires
        ]
    )
