"""Changes one thing at a time, on the development split, to show what the accuracy depends on."""

from collections import Counter
from functools import cache

import msgspec
import numpy as np

from benchmarks import corpus
from benchmarks.papers.protocols import loudest, split, within
from benchmarks.papers.runs import SIZES, TEST_FOLD, markdown
from benchmarks.papers.systems import SYSTEMS, Trial
from benchmarks.papers.tables import Scored
from benchmarks.papers.tracks import own_tracks, plain_takes
from birdwatchd.models.elements.hmms import Hmms, with_squares
from birdwatchd.training.elements.tracks import TrackSettings

QUICK = SIZES["small"]._replace(frame_step_ms=2, dnn_steps=1500)
FEW_RECORDINGS = 5
STARVED_STEPS = 150
OWN_STEPS = 1000


def best_gaussian(trial, system):
    tested = trial.examples(trial.testing, system)
    hmms = Hmms.join([one.general for one in trial.repertoires(system)])
    scores = hmms.viterbi(with_squares(tested.frames), tested.offsets)
    return {"scores": scores / np.diff(tested.offsets)[:, None], **trial.description}


def few_of_each(takes):
    """The recordings of each species that have the most detected signal."""
    seen, kept = Counter(), []
    for take in sorted(takes, key=lambda take: -take.records["frames"][take.foreground].sum()):
        seen[take.recording.species] += 1
        if seen[take.recording.species] <= FEW_RECORDINGS:
            kept.append(take)
    return kept


def experiments(takes):
    """By name, a title and what runs it. `takes` is called only when one runs."""
    gmm, hmms, dnn = (SYSTEMS[name] for name in ("gmm260", "gmm-magnitude", "magnitude"))

    @cache
    def parts():
        return split(list(map(loudest, takes())), "development")

    @cache
    def usual():
        return Trial(*parts(), QUICK)

    def few(keep):
        chosen = {take.file for take in few_of_each(parts()[0])}
        return [take for take in parts()[keep] if take.file in chosen]

    def own(neighbours):
        frames = msgspec.structs.replace(TrackSettings().frames, neighbours=neighbours)
        return own_tracks(*parts(), TrackSettings(frames, steps=OWN_STEPS))

    return {
        "gmm": ("one GMM", lambda: usual().run(gmm)),
        "best": ("one GMM, scored by its best Gaussian", lambda: best_gaussian(usual(), gmm)),
        "hmms": ("GMM-HMM", lambda: usual().run(hmms)),
        "faint": (
            "GMM-HMM, with the fainter segments that `train` takes",
            lambda: Trial(*split(takes(), "development"), QUICK).run(hmms),
        ),
        "frames": (
            "GMM-HMM, on every frame",
            lambda: Trial(*parts(), QUICK._replace(frame_step_ms=1)).run(hmms),
        ),
        "half": (
            "GMM-HMM, trained on half as much of each recording",
            lambda: Trial(within(parts()[0], 1 / 6, 1 / 3), parts()[1], QUICK).run(hmms),
        ),
        "crowded": (
            f"GMM-HMM, tested on {FEW_RECORDINGS} recordings a species",
            lambda: Trial(parts()[0], few(1), QUICK).run(hmms),
        ),
        "few": (
            f"GMM-HMM, trained and tested on those {FEW_RECORDINGS} alone",
            lambda: Trial(few(0), few(1), QUICK).run(hmms),
        ),
        "dnn": ("DNN-HMM", lambda: usual().run(dnn)),
        "starved": (
            f"DNN-HMM, trained for {STARVED_STEPS} steps",
            lambda: Trial(*parts(), QUICK._replace(dnn_steps=STARVED_STEPS)).run(dnn),
        ),
        "alone": ("birdwatchd's network, on each segment alone", lambda: own(1)),
        "neighbours": ("birdwatchd's network, with the 19 segments before", lambda: own(20)),
    }


def run(runs, folder, wanted, feature_cache):
    @cache
    def takes():
        recordings = [one for one in corpus.read(folder, "targets") if one.fold != TEST_FOLD]
        return plain_takes(recordings, feature_cache)

    for name, (_, experiment) in experiments(takes).items():
        if wanted(f"causes-{name}"):
            runs.save(f"causes-{name}", experiment())


def report(runs):
    def rows():
        for name, (title, _) in experiments(None).items():
            if arrays := runs.get(f"causes-{name}"):
                scored = Scored(arrays, as_the_engine=False)
                yield title, str(len(scored.utterances(1))), scored.accuracy()

    markdown("One change at a time (accuracy, 1 s)", ["", "Utterances", "Development"], rows())
