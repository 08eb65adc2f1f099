"""Discovers one species' elements without labels (Jancovic and Kokuer 2019, sections III-A and III-B)."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from scipy.special import expit, softmax

from birdwatchd.models.elements.hmms import Hmms, with_squares
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.tracks.segments import offsets_of, rows_of
from birdwatchd.training.gmm import Gmm, fit_gmm

VARIANCE_FLOOR = 0.02  # the features have about unit spread
PRIOR_FRAMES = 4  # pulls a rare element's variance towards that of the species
MAX_CLUSTERED = 800  # segments; the others are assigned by likelihood
MIN_CLUSTER = 3
CLUSTERS_PER_ELEMENT = 2  # the smaller half of the clusters goes to the general model
ALIGNMENTS = 3


@dataclass(frozen=True)
class Examples:
    """Segments as their scored frames."""

    frames: Floats  # [frames, features]
    offsets: Ints

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, chosen: Ints) -> "Examples":
        return Examples(self.frames[rows_of(self.offsets, chosen)], offsets_of(np.diff(self.offsets)[chosen]))

    @property
    def segment(self) -> Ints:
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))


@dataclass(frozen=True)
class Repertoire:
    general: Hmms  # one HMM, with mixtures
    elements: Hmms  # of one Gaussian a state; may be empty

    def assign(self, examples: Examples) -> tuple[Ints, Ints]:
        """Each segment's likeliest HMM, 0 for the general one, and each frame's state in it."""
        frames, offsets = with_squares(examples.frames), examples.offsets
        scores = [bank.viterbi(frames, offsets) for bank in (self.general, self.elements)]
        labels = np.concatenate(scores, axis=1).argmax(1)
        path = np.empty(len(frames), np.int64)
        for bank, chosen, first in ((self.general, labels == 0, 0), (self.elements, labels > 0, 1)):
            rows = rows_of(offsets, np.flatnonzero(chosen))
            path[rows] = bank.align(
                frames[rows], offsets_of(np.diff(offsets)[chosen]), labels[chosen] - first
            )
        return labels, path


def _transitions(frames_in_state: np.ndarray, segments: np.ndarray) -> Floats:
    leave = (segments[:, None] + 1) / (frames_in_state + 2)
    return np.log(np.stack([1 - leave, leave], axis=-1)).astype(np.float32)


def _fit_single(
    examples: Examples, states: int, mixtures: int, rng: np.random.Generator
) -> tuple[Hmms, list[Gmm], Ints]:
    """One HMM for all the examples, by Viterbi training from an even split; its states' GMMs; its paths."""
    segment = examples.segment
    path = (
        (np.arange(len(segment)) - examples.offsets[segment]) * states // np.diff(examples.offsets)[segment]
    )
    gmms: list[Gmm] = []
    for _ in range(ALIGNMENTS):
        gmms = [
            fit_gmm(
                examples.frames[path == state], mixtures, rng, iterations=3, floor=VARIANCE_FLOOR, start=start
            )
            for state, start in enumerate(gmms or [None] * states)
        ]
        transitions = _transitions(np.bincount(path)[None], np.array([len(examples)]))
        hmm = Hmms(np.stack([gmm.linear() for gmm in gmms])[None], transitions)
        path = hmm.align(with_squares(examples.frames), examples.offsets, np.zeros(len(examples), np.int64))
    return hmm, gmms, path


def _bhattacharyya(gmm: Gmm) -> Floats:
    variance = (gmm.variances[:, None] + gmm.variances) / 2
    spread = np.log(variance) - (np.log(gmm.variances)[:, None] + np.log(gmm.variances)) / 2
    return ((gmm.means[:, None] - gmm.means) ** 2 / variance / 8 + spread / 2).sum(-1)


def _cluster(examples: Examples, gmms: list[Gmm], path: Ints, count: int) -> Ints:
    """Equations 3 to 5, then average linkage. Labels go by cluster size from 1; 0 is everything else."""
    similarity = np.zeros((len(examples), len(examples)), np.float32)
    segment = examples.segment
    for state, gmm in enumerate(gmms):
        rows = path == state
        stay = np.bincount(segment[rows]).astype(np.float32)
        posteriors = softmax(gmm.log_joint(examples.frames[rows]), axis=1) + np.float32(1e-9)
        usage = np.add.reduceat(posteriors, offsets_of(stay.astype(np.int64))[:-1]) / stay[:, None]
        distance = usage @ _bhattacharyya(gmm) @ usage.T
        # The paper gives no constants. Both slopes are negative, or similarity would grow with distance.
        typical = float(np.median(distance[::7, ::7])) + 1e-6
        similarity += expit(2 - distance * (4 / typical)) * expit(2 - abs(stay[:, None] - stay))
    tree = hierarchy.linkage(squareform(len(gmms) - similarity, checks=False), "average")
    clusters = hierarchy.fcluster(tree, CLUSTERS_PER_ELEMENT * count, "maxclust")
    sizes = np.bincount(clusters)
    kept = [cluster for cluster in np.argsort(-sizes, kind="stable")[:count] if sizes[cluster] >= MIN_CLUSTER]
    labels = np.zeros(len(sizes), np.int64)
    labels[kept] = np.arange(1, len(kept) + 1)
    return labels[clusters]


def _fit_elements(examples: Examples, labels: Ints, path: Ints, states: int) -> Hmms:
    """An HMM for each label from 1 that is still in use."""
    count = labels.max() + 1
    cell = labels[examples.segment] * states + path

    def total(values: Floats | None) -> np.ndarray:
        return np.bincount(cell, values, count * states).reshape(count, states)

    segments = np.bincount(labels)
    used = np.flatnonzero(segments[1:]) + 1
    frames = total(None)[used][..., None]
    sums, squares = np.split(np.stack([total(c) for c in with_squares(examples.frames).T], -1)[used], 2, -1)
    means = sums / frames
    scatter = squares - sums * means + PRIOR_FRAMES * examples.frames.var(0) / 4
    variances = np.maximum(scatter / (frames + PRIOR_FRAMES), VARIANCE_FLOOR)
    gaussians = Gmm(np.ones_like(frames), means[:, :, None], variances[:, :, None])
    return Hmms(gaussians.linear(), _transitions(frames[..., 0], segments[used]))


def discover(
    examples: Examples,
    rng: np.random.Generator,
    *,
    states: int,
    elements: int,
    mixtures: int,
    general_mixtures: int,
    rounds: int,
) -> Repertoire:
    """With no `elements`, the single HMM of `mixtures` Gaussians a state; with one state too, a GMM."""
    single, gmms, path = _fit_single(examples, states, mixtures, rng)
    if not elements:
        return Repertoire(single, Hmms(single.emissions[:0, :, :1], single.transitions[:0]))
    chosen = np.sort(rng.permutation(len(examples))[:MAX_CLUSTERED])
    known, path = examples.take(chosen), path[rows_of(examples.offsets, chosen)]
    labels = _cluster(known, gmms, path, elements) if len(known) > 1 else np.zeros(1, np.int64)
    for round_ in range(rounds + 1):
        rest = np.flatnonzero(labels == 0)
        general = known.take(rest) if len(rest) >= MIN_CLUSTER * general_mixtures else known
        repertoire = Repertoire(
            _fit_single(general, states, general_mixtures, rng)[0], _fit_elements(known, labels, path, states)
        )
        if round_ < rounds:
            known = examples
            labels, path = repertoire.assign(known)
    return repertoire
