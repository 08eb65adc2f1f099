"""How often the model was right about a species, from the verdicts.

People check the doubtful bouts first, or the best. So a verdict stands for the unchecked bouts of its own band of
confidence, and for no others.
"""

from typing import NamedTuple

import numpy as np

from birdwatchd.evaluation.bounds import Estimate, Share, share, wilson
from birdwatchd.survey.report.gathering import Claims

BANDS = 10
GOALS = {90: 10, 95: 20}  # per cent, and the fewest verdicts among which a mistake would still meet it


class Limit(NamedTuple):
    confidence: float
    kept: int  # bouts
    precision: Estimate


class Precision(NamedTuple):
    bouts: int
    unsure: int
    checked: Share | None
    overall: Estimate | None
    limits: dict[int, Limit | None]  # by goal


def _band(confidences: np.ndarray) -> np.ndarray:
    return (confidences * BANDS).astype(int).clip(0, BANDS - 1)


class _Sample:
    def __init__(self, confidences: np.ndarray, judged: np.ndarray, right: np.ndarray) -> None:
        self._sorted = [np.sort(one) for one in (confidences, judged, judged[right])]
        self._edges = [np.searchsorted(_band(one), np.arange(BANDS + 1)) for one in self._sorted]

    def counts(self, limit: float) -> np.ndarray:
        """[3, BANDS]: the bouts, the verdicts and the right ones, at or above the limit."""
        pairs = zip(self._sorted, self._edges, strict=True)
        return np.array([np.diff(edges.clip(np.searchsorted(one, limit))) for one, edges in pairs])


def _estimate(counts: np.ndarray) -> Estimate:
    """The bounds allow for anything in a band that has no verdict."""
    bouts, verdicts, right = counts[:, counts[1] > 0]
    value = float(bouts @ (right / verdicts) / bouts.sum())
    worth = float(bouts.sum() ** 2 / (bouts**2 / verdicts).sum())  # Kish's effective number of verdicts
    known, bounds = float(bouts.sum() / counts[0].sum()), wilson(value * worth, worth)
    return Estimate(value, known * bounds.low, known * bounds.high + 1 - known)


def precision_of(claims: Claims) -> Precision:
    decided = [
        (confidence, verdict == "right") for confidence, verdict in claims.verdicts if verdict != "unsure"
    ]
    bouts, unsure = len(claims.confidences), len(claims.verdicts) - len(decided)
    limits = dict[int, Limit | None].fromkeys(GOALS)
    if not decided:
        return Precision(bouts, unsure, None, None, limits)
    judged, right = map(np.array, zip(*decided, strict=True))
    sample = _Sample(np.frombuffer(claims.confidences), judged, right)
    for limit in np.unique(judged[right]).tolist()[::-1]:
        counts = sample.counts(limit)
        estimate = _estimate(counts)
        for goal, fewest in GOALS.items():
            if counts[1].sum() >= fewest and round(100 * estimate.value, 6) >= goal:
                limits[goal] = Limit(limit, int(counts[0].sum()), estimate)
    return Precision(bouts, unsure, share(right), _estimate(sample.counts(0)), limits)
