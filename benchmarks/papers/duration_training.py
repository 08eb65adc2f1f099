"""Estimates state-duration models by EM (Jancovic and Kokuer 2019, section III-C)."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from benchmarks.papers.durations import DurationModel, LogGaussians, PoissonMixtures, widen
from birdwatchd.tracks.binding import Ints

COMPONENTS = 4  # the paper's best, where there are segments enough
SEGMENTS_PER_COMPONENT = 20
LEAST_SEGMENTS = 3  # an element with fewer takes the durations of all elements together
ITERATIONS = 10
VARIANCE_FLOOR = 0.02  # of a log duration; added to the diagonal, so that few segments still give a density

Mixture = PoissonMixtures | LogGaussians
Estimator = Callable[[np.ndarray, np.ndarray], Mixture]


def poisson(stays: np.ndarray, posteriors: np.ndarray) -> PoissonMixtures:
    posteriors = np.broadcast_to(posteriors, (*stays.shape, posteriors.shape[2]))
    counts = posteriors.sum(axis=0)
    return PoissonMixtures(counts / len(stays), (posteriors * stays[..., None]).sum(axis=0) / counts)


def log_gaussian(stays: np.ndarray, posteriors: np.ndarray) -> LogGaussians:
    counts = posteriors[:, 0].sum(axis=0)
    shares = (posteriors[:, 0] / counts).T
    means = shares @ np.log(stays)
    centred = np.log(stays) - means[:, None]
    covariances = (centred * shares[..., None]).transpose(0, 2, 1) @ centred
    return LogGaussians(counts / len(stays), means, covariances + VARIANCE_FLOOR * np.eye(stays.shape[1]))


def fit_mixture(stays: np.ndarray, estimate: Estimator) -> Mixture:
    """Starts from equal groups of short to long segments."""
    components = int(np.clip(len(stays) // SEGMENTS_PER_COMPONENT, 1, COMPONENTS))
    rank = np.argsort(np.argsort(stays.sum(axis=1)))
    mixture = estimate(stays, np.eye(components)[rank * components // len(stays)][:, None])
    for _ in range(ITERATIONS if components > 1 else 0):
        mixture = estimate(stays, softmax(mixture.log_joint(stays), axis=2) + 1e-12)
    return mixture


def train_durations(
    stays: np.ndarray, elements: Ints, count: int, estimate: Estimator, reach: int
) -> DurationModel:
    """From training segments' stays [segments, states] in their elements, of which there are `count`."""
    spans = widen(stays, reach)
    pooled = fit_mixture(spans, estimate)
    groups = (spans[elements == element] for element in range(count))
    return DurationModel(
        reach, [fit_mixture(g, estimate) if len(g) >= LEAST_SEGMENTS else pooled for g in groups]
    )
