"""What Jancovic and Kokuer (2019, section IV) compare with t-norm and with the maximum-likelihood subset.

The engine uses none of these. `targets` is [utterances, target models] and `cohort` is [utterances, cohort
models], both of log-likelihoods for each frame.
"""

import numpy as np

COHORT_SELECTED = 3
LIKELIHOOD_SCALE = 0.2


def likelihood_ratio(targets: np.ndarray, cohort: np.ndarray) -> np.ndarray:
    """Against the mean likelihood of the cohort."""
    return targets - np.logaddexp.reduce(cohort, axis=1, keepdims=True) + np.log(cohort.shape[1])


def selected_cohort(targets: np.ndarray, cohort: np.ndarray, size: int = COHORT_SELECTED) -> np.ndarray:
    """Against the mean score of the cohort's models that fit each utterance best."""
    return targets - np.sort(cohort, axis=1)[:, -size:].mean(axis=1, keepdims=True)


def scaled_likelihood(targets: np.ndarray, cohort: np.ndarray, scale: float = LIKELIHOOD_SCALE) -> np.ndarray:
    """The ratio of likelihoods raised to a power under 1, so that no one model stands for the cohort."""
    return likelihood_ratio(scale * targets, scale * cohort)


def z_norm(ratios: np.ndarray, impostors: np.ndarray) -> np.ndarray:
    """Each model's ratios, in deviations of those that it gives to a separate set of impostor utterances."""
    return (ratios - impostors.mean(axis=0)) / impostors.std(axis=0)


def majority(likelihoods: np.ndarray, count: int, lengths: np.ndarray | None = None) -> set[int]:
    """The classes that win most of [segments, classes]: by number, or by length if that is given."""
    votes = np.bincount(likelihoods.argmax(axis=1), lengths)
    return {int(winner) for winner in np.argsort(-votes, kind="stable")[:count] if votes[winner]}
