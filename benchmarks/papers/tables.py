"""Tables I to V and Figure 8 of Jancovic and Kokuer (2019), from the segments' scores."""

from itertools import product

import numpy as np

from benchmarks.papers import alternatives
from benchmarks.papers.protocols import NON_BIRD
from benchmarks.papers.runs import PROTOCOLS, TEST_FOLD, markdown
from birdwatchd.detection.light.phrases import evidence
from birdwatchd.detection.scores import best_partition, t_norm
from birdwatchd.evaluation.metrics import equal_error_rate

HEADER = ["", "The paper", *PROTOCOLS.values()]
DURATION_WEIGHT = 5  # the paper's beta
MIXTURES = 600
SHORTLIST = 8
PENALTIES, LEAST_LENGTHS_MS = (0, 0.5, 1, 2, 4, 8, 16), (0, 400, 800)


class Scored:
    """One system's test segments under one protocol."""

    def __init__(self, arrays, as_the_engine):
        self.arrays, self.ms = arrays, arrays["records"]["frames"]
        # The paper adds up frames. The engine limits what one segment can say, and favours the clear ones.
        scores, self.weights = (
            evidence(arrays["scores"], arrays["records"]) if as_the_engine else (arrays["scores"], self.ms)
        )
        self.likelihoods = scores * self.weights[:, None]

    def utterances(self, seconds, birds=True):
        """Runs of segments that hold so much detected signal. What is left of a bird recording is dropped."""
        found, first, total = [], 0, 0
        labels, recordings = self.arrays["label"], self.arrays["recording"]
        for index in np.flatnonzero((labels != NON_BIRD) == birds).tolist():
            if not total or (birds and recordings[index] != recordings[first]):
                first, total = index, 0
            total += self.ms[index]
            if total >= 1000 * seconds:
                found.append(np.arange(first, index + 1))
                total = 0
        return found

    def labels(self, utterances):
        return np.array([self.arrays["label"][one[0]] for one in utterances])

    def means(self, utterances):
        return np.array([self.likelihoods[one].sum(axis=0) / self.weights[one].sum() for one in utterances])

    def accuracy(self, seconds=1, durations=None):
        utterances = self.utterances(seconds)
        likelihoods = self.likelihoods + (DURATION_WEIGHT * self.arrays[durations] if durations else 0)
        return 100 * np.mean(
            [likelihoods[one].sum(axis=0).argmax() for one in utterances] == self.labels(utterances)
        )

    def recording_accuracy(self):
        """With all of a recording's test segments as one utterance, so that sparse singers count too."""
        birds = np.flatnonzero(self.arrays["label"] != NON_BIRD)
        utterances = np.split(birds, np.flatnonzero(np.diff(self.arrays["recording"][birds])) + 1)
        return 100 * np.mean(self.means(utterances).argmax(axis=1) == self.labels(utterances))

    def open_set_eer(self, normalise, seconds, impostors):
        """Every other species is the cohort. Each of the rest is the target in turn."""
        birds = self.utterances(seconds)
        labels, scores = self.labels(birds), self.means(birds)
        sounds = self.means(self.utterances(seconds, birds=False))
        tried, known = labels % 2 == 0, scores[labels % 2 == 1]
        normalised = [normalise(one[:, ::2], one[:, 1::2], known) for one in (scores[tried], sounds)]
        own = labels[tried, None] // 2 == np.arange(normalised[0].shape[1])
        others = {"birds": normalised[0][~own], "non-bird": normalised[1].ravel()}
        trials = np.concatenate([normalised[0][own], *(others[kind] for kind in impostors)])
        return 100 * equal_error_rate(trials, np.arange(len(trials)) < own.sum())

    def mixtures(self, count, seconds, development=False):
        """Sets of species, each with its segments: an utterance of each, pooled."""
        utterances = self.utterances(seconds)
        if development:
            utterances = [one for one in utterances if self.arrays["fold"][one[0]] != TEST_FOLD]
        labels, rng = self.labels(utterances), np.random.default_rng([count, development])
        for _ in range(MIXTURES):
            species = rng.choice(np.unique(labels), count, replace=False)
            chosen = [utterances[rng.choice(np.flatnonzero(labels == one))] for one in species]
            yield set(species.tolist()), np.concatenate(chosen)

    def varied_mixtures(self, development=False):
        return [pair for count in (1, 2, 3) for pair in self.mixtures(count, 3 / count, development)]

    def by_count(self, segments, count):
        return alternatives.majority(self.likelihoods[segments], count)

    def by_length(self, segments, count):
        return alternatives.majority(self.likelihoods[segments], count, self.ms[segments])

    def by_likelihood(self, segments, count=None, penalty=0, least_ms=0):
        sizes = range(count, count + 1) if count else range(1, 4)
        singers = best_partition(
            self.likelihoods[segments],
            self.ms[segments],
            sizes=sizes,
            penalty=penalty,
            min_length=least_ms,
            shortlist=SHORTLIST,
        )
        return set(singers.tolist())


def correct_and_accuracy(mixtures, recognise):
    """The share of the species present that are named, and that less the insertions."""
    pairs = [(present, recognise(segments, len(present))) for present, segments in mixtures]
    total, correct = sum(len(present) for present, _ in pairs), sum(len(p & named) for p, named in pairs)
    inserted = sum(max(0, len(named) - len(present)) for present, named in pairs)
    return 100 * correct / total, 100 * (correct - inserted) / total


def open_t_norm(targets, cohort, _):
    return np.transpose([t_norm(np.column_stack([target, cohort]))[:, 0] for target in targets.T])


def open_z_norm(targets, cohort, known):
    impostors = alternatives.likelihood_ratio(known[:, ::2], known[:, 1::2])
    return alternatives.z_norm(alternatives.likelihood_ratio(targets, cohort), impostors)


NORMALISATIONS = {
    "likelihood ratio": lambda targets, cohort, _: alternatives.likelihood_ratio(targets, cohort),
    "cohort selection": lambda targets, cohort, _: alternatives.selected_cohort(targets, cohort),
    "likelihood scaling": lambda targets, cohort, _: alternatives.scaled_likelihood(targets, cohort),
    "z-norm": open_z_norm,
}


class Tables:
    def __init__(self, runs):
        self.runs = runs

    def scored(self, system, protocol):
        arrays = self.runs.get(f"tracks-{system}-{protocol}")
        return arrays and Scored(arrays, as_the_engine=system == "default")

    def row(self, title, theirs, system, figure=Scored.accuracy, *arguments):
        both = (self.scored(system, protocol) for protocol in PROTOCOLS)
        return title, theirs, *(one and figure(one, *arguments) for one in both)

    def identification(self):
        row, accuracy = self.row, Scored.accuracy
        rows = [
            row("one GMM, 260 Gaussians", 67.5, "gmm260"),
            row("one HMM, 20 Gaussians a state", 75.4, "hmm20"),
            row("one HMM, 70 Gaussians a state", 78.8, "hmm70"),
            *(
                row(f"{10 * n} elements", x, f"elements{10 * n}")
                for n, x in enumerate((79.0, 84.0, 86.9, 87.6, 88.8, 89.8), 1)
            ),
            *(
                row(f"60 elements, re-assigned {n} times and not 3", x, f"rounds{n}")
                for n, x in enumerate((85.1, 88.5, 89.4))
            ),
            row("60 elements, Poisson durations, τ = 0", None, "durations", accuracy, 1, "poisson0"),
            row("60 elements, Poisson durations, τ = 2", None, "durations", accuracy, 1, "poisson2"),
            row("60 elements, log-Gaussian durations, τ = 2", 90.7, "durations", accuracy, 1, "gaussian2"),
        ]
        markdown("Table I: elements and durations (accuracy, 1 s)", HEADER, rows)
        rows = [row("GMM-HMM", 89.8, "elements60")]
        rows += [
            row(f"DNN-HMM, splice {2 * n}", x, f"splice{2 * n}")
            for n, x in enumerate((89.9, 91.8, 92.6, 92.9))
        ]
        rows += [
            row("GMM-HMM, with magnitude", None, "gmm-magnitude"),
            row("DNN-HMM, splice 4, with magnitude", 96.4, "magnitude"),
        ]
        markdown("Table II: the DNN and its context (accuracy, 1 s)", HEADER, rows)
        systems = [
            ("frequency", "splice4", (92.6, 95.5, 97.1)),
            ("frequency and magnitude", "magnitude", (96.4, 97.9, 98.7)),
            ("default tracks", "default", (None,) * 3),
        ]
        rows = [
            row(f"{title}, {seconds} s", x, system, accuracy, seconds)
            for title, system, theirs in systems
            for seconds, x in enumerate(theirs, 1)
        ]
        rows.append(
            row(
                "default tracks, each recording's whole test part", None, "default", Scored.recording_accuracy
            )
        )
        rows += [
            row(f"utterances of {s} s", None, "magnitude", lambda one, s: str(len(one.utterances(s))), s)
            for s in (1, 3)
        ]
        markdown("Table III: features and length (accuracy)", HEADER, rows)

    def detection(self):
        both = "birds", "non-bird"
        trials = [
            ("t-norm, 1 s, bird impostors", 3.6, open_t_norm, 1, ["birds"]),
            ("t-norm, 1 s, non-bird impostors", 3.6, open_t_norm, 1, ["non-bird"]),
            ("t-norm, 3 s, both", 2.7, open_t_norm, 3, both),
            *(
                (f"{title}, 3 s, both", None, normalise, 3, both)
                for title, normalise in NORMALISATIONS.items()
            ),
        ]
        rows = [
            self.row(title, theirs, "default", Scored.open_set_eer, *how) for title, theirs, *how in trials
        ]
        markdown("Figure 8: open-set detection (EER)", HEADER, rows)

    def several_species(self):
        def known_count(scored, method, count):
            return correct_and_accuracy(scored.mixtures(count, 2), getattr(scored, method))[0]

        methods = [
            ("majority by count", "by_count", (95.1, 93.0, 91.8)),
            ("majority by length", "by_length", (94.0, 93.4, 93.1)),
            ("maximum likelihood", "by_likelihood", (97.3, 97.0, 96.9)),
        ]
        rows = [
            self.row(f"{count} species, {title}", theirs[count - 1], "default", known_count, method, count)
            for count in (1, 2, 3)
            for title, method, theirs in methods
        ]
        markdown("Table IV: a known number of species, 2 s of each (correct)", HEADER, rows)
        tuning = self.scored("default", "paper")
        if not tuning:
            return

        def estimated(scored, mixtures, limits):
            return correct_and_accuracy(
                mixtures, lambda segments, _: scored.by_likelihood(segments, None, *limits)
            )

        development = tuning.varied_mixtures(development=True)
        limits = max(
            product(PENALTIES, LEAST_LENGTHS_MS), key=lambda pair: estimated(tuning, development, pair)[1]
        )
        figures = [
            (
                "number known: correct",
                97.3,
                lambda s: correct_and_accuracy(s.varied_mixtures(), s.by_likelihood)[0],
            ),
            ("number estimated: correct", 96.6, lambda s: estimated(s, s.varied_mixtures(), limits)[0]),
            ("number estimated: accuracy", 95.4, lambda s: estimated(s, s.varied_mixtures(), limits)[1]),
        ]
        title = "Table V: one to three species in 3 s (ψ = {}, at least {} ms each)".format(*limits)
        markdown(
            title, HEADER, [self.row(name, theirs, "default", figure) for name, theirs, figure in figures]
        )


def report(runs):
    tables = Tables(runs)
    tables.identification()
    tables.detection()
    tables.several_species()
