"""State-duration models, applied after Viterbi (Jancovic and Kokuer 2019, sections III-C and IV)."""

import math
from dataclasses import dataclass

import numpy as np

from birdwatchd.tracks.binding import Ints
from birdwatchd.training.elements.repertoire import Examples, Repertoire

_log_gamma = np.vectorize(math.lgamma, otypes=[float])


@dataclass(frozen=True)
class PoissonMixtures:
    """One for each state, independent of the others."""

    weights: np.ndarray  # [states, components]
    rates: np.ndarray  # [states, components], ms

    def log_joint(self, stays: np.ndarray) -> np.ndarray:
        """[segments, states] in ms -> [segments, states, components]."""
        counts = np.round(stays).astype(int)[..., None]
        log_factorials = _log_gamma(np.arange(counts.max(initial=0) + 1) + 1)
        return np.log(self.weights) + counts * np.log(self.rates) - self.rates - log_factorials[counts]


@dataclass(frozen=True)
class LogGaussians:
    """One mixture over the logarithms of all the states' durations, with full covariances."""

    weights: np.ndarray  # [components]
    means: np.ndarray  # [components, states]
    covariances: np.ndarray  # [components, states, states]

    def log_joint(self, stays: np.ndarray) -> np.ndarray:
        """[segments, states] in ms -> [segments, 1, components]."""
        centred = np.log(stays) - self.means[:, None]
        distances = (centred @ np.linalg.inv(self.covariances) * centred).sum(axis=2).T
        spread = np.linalg.slogdet(2 * np.pi * self.covariances)[1]
        return (np.log(self.weights) - (distances + spread) / 2)[:, None]


@dataclass(frozen=True)
class DurationModel:
    reach: int  # the paper's tau: a state's duration includes so many of the next states'
    elements: list[PoissonMixtures | LogGaussians]

    def log_likelihood(self, stays: np.ndarray, elements: Ints) -> np.ndarray:
        """[segments]: of each segment's stays under its element."""
        result, spans = np.empty(len(stays)), widen(stays, self.reach)
        for element in np.unique(elements):
            own = elements == element
            result[own] = np.logaddexp.reduce(self.elements[element].log_joint(spans[own]), axis=2).sum(
                axis=1
            )
        return result


def widen(stays: np.ndarray, reach: int) -> np.ndarray:
    """Adds to each state's stay those of the next `reach` states, as far as there are any."""
    states = stays.shape[1]
    return stays @ (np.tri(states) - np.tri(states, k=-reach - 1))


def state_stays(repertoire: Repertoire, examples: Examples, ms: Ints) -> tuple[np.ndarray, Ints]:
    """[segments, states]: how each segment's `ms` are spent in its likeliest element; and those elements."""
    (elements, path), states = repertoire.assign(examples), repertoire.general.states
    stays = np.bincount(examples.segment * states + path).reshape(-1, states)
    return stays * (ms / np.diff(examples.offsets))[:, None], elements
