"""The systems of Tables I to III of Jancovic and Kokuer (2019), and a trial of them on one split."""

from typing import NamedTuple

import numpy as np

from benchmarks.papers import dnn_hmm, gmm_hmm
from benchmarks.papers.duration_training import log_gaussian, poisson, train_durations
from benchmarks.papers.durations import state_stays
from benchmarks.papers.gmm_hmm import Shape
from benchmarks.papers.protocols import describe, for_each_segment, labels_of, species_of
from birdwatchd.models.elements.frames import FrameSettings, frame_features, scored_frames
from birdwatchd.tracks.segments import Segments
from birdwatchd.training.elements.repertoire import Examples

GAUSSIANS = 70  # for each state, shared between the elements and the general model
DURATIONS = {"poisson0": (poisson, 0), "poisson2": (poisson, 2), "gaussian2": (log_gaussian, 2)}


class System(NamedTuple):
    shape: Shape
    magnitude: bool = False
    splice: int | None = None  # None scores with the GMM-HMMs, and a number with a DNN
    durations: bool = False


def elements(count, rounds=3):
    return Shape(elements=count, general_mixtures=GAUSSIANS - count, rounds=rounds)


# The most telling first.
SYSTEMS = {
    "magnitude": System(elements(60), magnitude=True, splice=4),
    "elements60": System(elements(60)),
    "splice4": System(elements(60), splice=4),
    "gmm260": System(Shape(states=1, mixtures=260)),
    "hmm20": System(Shape()),
    "hmm70": System(Shape(mixtures=GAUSSIANS)),
    "gmm-magnitude": System(elements(60), magnitude=True),
    "durations": System(elements(60), durations=True),
    **{f"splice{splice}": System(elements(60), splice=splice) for splice in (0, 2, 6)},
    **{f"elements{count}": System(elements(count)) for count in (30, 10, 20, 40, 50)},
    **{f"rounds{rounds}": System(elements(60, rounds)) for rounds in (0, 1, 2)},
}


class Trial:
    """Systems that differ only in what follows the GMM-HMMs share them."""

    def __init__(self, training, testing, size):
        species, self.size, self._repertoires = species_of(training), size, {}
        self.labels = for_each_segment(training, labels_of(training, species))
        self.description = describe(testing, species)
        self.training, self.testing = (
            Segments.join([take.segments().take(take.foreground) for take in part])
            for part in (training, testing)
        )

    def examples(self, segments, system, splice=0):
        settings = FrameSettings(system.shape.states, self.size.frame_step_ms, system.magnitude, splice, 1, 0)
        scored = scored_frames(segments.records["frames"], settings)
        features = frame_features(segments, scored.segment, scored.position, settings, splice)
        return Examples(np.ascontiguousarray(features), scored.offsets)

    def repertoires(self, system):
        if (key := (system.shape, system.magnitude)) not in self._repertoires:
            examples = self.examples(self.training, system)
            self._repertoires[key] = gmm_hmm.train(examples, self.labels, system.shape, self.size.segments)
        return self._repertoires[key]

    def run(self, system):
        """Each test segment's log-likelihood for each frame under each species, with its description."""
        repertoires = self.repertoires(system)
        tested = self.examples(self.testing, system, system.splice or 0)
        if system.splice is None:
            scores = gmm_hmm.score(repertoires, tested)
        else:
            states = dnn_hmm.align(repertoires, self.examples(self.training, system), self.labels)
            inputs = self.examples(self.training, system, system.splice).frames
            network, hmms = dnn_hmm.train(repertoires, inputs, states, self.size.dnn_steps)
            scores = dnn_hmm.score(repertoires, network, hmms, tested)
        return {
            "scores": scores / np.diff(tested.offsets)[:, None],
            **self.description,
            **(self._durations(system) if system.durations else {}),
        }

    def _durations(self, system):
        """For each kind of duration model, [segments, species]."""
        scores, tested = {name: [] for name in DURATIONS}, self.examples(self.testing, system)
        for species, repertoire in enumerate(self.repertoires(system)):
            own = self.training.take(np.flatnonzero(self.labels == species))
            known = state_stays(repertoire, self.examples(own, system), own.records["frames"])
            heard = state_stays(repertoire, tested, self.testing.records["frames"])
            for name, how in DURATIONS.items():
                model = train_durations(*known, 1 + len(repertoire.elements), *how)
                scores[name].append(model.log_likelihood(*heard))
        return {name: np.transpose(columns) for name, columns in scores.items()}
