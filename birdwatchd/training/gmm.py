"""Gaussian mixtures with diagonal covariances."""

from dataclasses import dataclass

import numpy as np

from birdwatchd.models.elements.hmms import with_squares
from birdwatchd.tracks.binding import Floats

CHUNK = 4096  # rows at a time, so that the posteriors stay in the cache


@dataclass(frozen=True)
class Gmm:
    weights: Floats  # [..., components]
    means: Floats  # [..., components, D]
    variances: Floats

    def linear(self) -> Floats:
        """[..., components, 1 + 2 D]: each log(weight * density) as a bias and factors of `with_squares`."""
        spread = (self.means**2 / self.variances + np.log(2 * np.pi * self.variances)).sum(-1)
        bias = np.log(self.weights) - spread / 2
        parts = [bias[..., None], self.means / self.variances, -0.5 / self.variances]
        return np.concatenate(parts, axis=-1).astype(np.float32)

    def log_joint(self, rows: Floats) -> Floats:
        """[N, D] -> [N, components]."""
        linear = self.linear()
        return with_squares(rows) @ linear[:, 1:].T + linear[:, 0]

    def statistics(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each component's soft count of the rows, and its sums of `with_squares` of them."""
        counts = np.zeros(len(self.weights), np.float32)
        sums = np.zeros((len(self.weights), 2 * rows.shape[1]), np.float32)
        for first in range(0, len(rows), CHUNK):
            chunk = rows[first : first + CHUNK]
            joint = self.log_joint(chunk)
            # The clip keeps exp away from denormal results, which are slow.
            posterior = np.exp(np.maximum(joint - joint.max(1, keepdims=True), -30))
            posterior /= posterior.sum(1, keepdims=True)
            counts += posterior.sum(0)
            sums += posterior.T @ with_squares(chunk)
        return counts, sums


def fit_gmm(
    rows: Floats,
    components: int,
    rng: np.random.Generator,
    *,
    iterations: int = 10,
    floor: Floats | float = 1e-3,
    start: Gmm | None = None,
) -> Gmm:
    """EM from `start`, or from randomly chosen rows. `floor` is the least variance."""
    dimensions = rows.shape[1]
    gmm = start or Gmm(
        np.full(components, 1 / components, np.float32),
        rows[rng.choice(len(rows), components, replace=len(rows) < components)],
        np.tile(np.maximum(rows.var(0), floor), (components, 1)),
    )
    for _ in range(iterations):
        counts, sums = gmm.statistics(rows)
        moments = sums / counts[:, None]
        means = moments[:, :dimensions]
        gmm = Gmm(counts / counts.sum(), means, np.maximum(moments[:, dimensions:] - means**2, floor))
    return gmm
