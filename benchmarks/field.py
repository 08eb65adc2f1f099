"""What birdwatchd and plain BirdNET find in the same audio. benchmarks/birdnet.py prints it.

    python benchmarks/field.py --fit birdnet.model

fits the weights of birdwatchd/detection/birdnet/recogniser.py on the passive clips.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import csv
import io
import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from unittest.mock import patch

import corpus
import numpy as np
import soundfile
import soxr
from scipy.optimize import minimize
from scipy.special import expit

from birdwatchd.audio.files import read_audio
from birdwatchd.detection.birdnet import recogniser
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.scope import Scope
from birdwatchd.models.birdnet.classes import BIRD, kind_of
from birdwatchd.models.birdnet.look import RATE, WINDOW_SAMPLES
from birdwatchd.models.birdnet.source import read_birdnet
from birdwatchd.models.model import load_model
from birdwatchd.place import Location

PASSIVE, FOREST = Scope(location=Location(43.6, 3.9)), Scope(location=Location(46.5, 6.0), week=20)
PLAIN_LOGIT, PLAIN_SHARE = np.log(0.7 / 0.3), 0.03  # the peers' defaults
LOW_HZ = 1200
LOW_BIRD = re.compile(r"\b(owl|owlet|dove|pigeon|cuckoo)$", re.IGNORECASE)


class Plain:
    """BirdNET as the peers run it: its own files in LiteRT, on windows laid end to end."""

    def __init__(self, folder):
        from ai_edge_litert.interpreter import Interpreter

        files = read_birdnet(str(folder), folder)
        self.classes = np.array(files.classes)
        self._classifier, self._ranges = (
            Interpreter(model_content=data, num_threads=1) for data in (files.classifier, files.ranges)
        )

    @staticmethod
    def _run(network, values):
        network.allocate_tensors()
        network.set_tensor(network.get_input_details()[0]["index"], np.array([values], np.float32))
        network.invoke()
        return network.get_tensor(network.get_output_details()[0]["index"])[0]

    def logits(self, window):
        return self._run(self._classifier, window)

    def shares(self, location, week):
        return self._run(self._ranges, [location.latitude, location.longitude, week])

    @cache  # noqa: B019
    def _listed(self, scope):
        listed = np.array([kind_of(name) == BIRD for name in self.classes])
        if scope.location:
            weeks = [scope.week] if scope.week else range(1, 49)
            listed &= np.max([self.shares(scope.location, week) for week in weeks], axis=0) >= PLAIN_SHARE
        return listed

    def scores(self, samples, scope):
        windows = np.pad(samples, (0, -len(samples) % WINDOW_SAMPLES)).reshape(-1, WINDOW_SAMPLES)
        best, listed = np.max([self.logits(window) for window in windows], axis=0), self._listed(scope)
        return dict(zip(self.classes[listed].tolist(), best[listed].tolist(), strict=True))

    def hear(self, samples, scope):
        """The species that it detects, and every species' score."""
        scores = self.scores(samples, scope)
        return {name for name, logit in scores.items() if logit >= PLAIN_LOGIT}, scores


class Ours:
    def __init__(self, path):
        self.model = load_model(path)

    def hear(self, samples, scope):
        engine = Engine(self.model, RATE, scope, ranking=True)
        return {one.species.scientific_name for one in engine.run([samples])}, engine.scores()

    def hear_joined(self, clips, scope):
        """For each clip, the species detected in it when all are one recording.

        A bout may span clips, so each of its candidates counts for its own clip.
        """
        engine, ends = Engine(self.model, RATE, scope), np.cumsum([len(clip) / RATE for clip in clips])
        found = [set() for _ in clips]

        def note(candidate):
            if candidate.confidence >= self.model.species[candidate.species].min_confidence:
                extent = candidate.extent(False)
                clip = min(ends.searchsorted((extent.start_ms + extent.end_ms) / 2000), len(clips) - 1)
                found[clip].add(self.model.species[candidate.species].scientific_name)

        engine.on_candidate = note
        list(engine.run(clips))
        return found


def passive_clips(folder, limit=None):
    """The samples, birds and fold of each."""
    with (folder / "passive.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:limit]
    return [
        (read_audio(folder / r["path"], RATE), set(r["birds"].split(";")) - {""}, int(r["fold"]))
        for r in rows
    ]


def fit_weights(model, clips):
    """Logistic regression. A (clip, species) pair counts once, by its best look."""
    pairs = defaultdict(list)
    for number, (samples, birds, _) in enumerate(clips):

        def note(candidate, number=number, birds=birds):
            held = model.species[candidate.species].scientific_name in birds
            pairs[number, candidate.species, held].append(candidate.cues)

        engine = Engine(model, RATE, PASSIVE)
        engine.on_candidate = note
        list(engine.run([samples]))
    right, weights = np.array([held for *_, held in pairs]), recogniser.CUE_WEIGHTS.astype(float)

    def loss(weights, cues):
        odds = cues @ weights
        value = (np.logaddexp(0, odds) - right * odds).sum() + weights @ weights / 20
        return value, (expit(odds) - right) @ cues + weights / 10

    for _ in range(3):
        cues = np.array([max(looks, key=weights.dot) for looks in pairs.values()])
        weights = minimize(loss, weights, args=(cues,), jac=True).x
    return weights.astype(np.float32)


def passive(system, clips):
    """With BirdNET's look, each fold is heard with the weights that are fitted on the other."""
    heard = []
    for fold in (0, 1):
        weights = recogniser.CUE_WEIGHTS
        if isinstance(system, Ours) and system.model.birdnet:
            weights = fit_weights(system.model, [clip for clip in clips if clip[2] != fold])
        with patch.object(recogniser, "CUE_WEIGHTS", weights):
            heard += [(*system.hear(samples, PASSIVE), birds) for samples, birds, own in clips if own == fold]
    total = sum(len(birds) for *_, birds in heard)
    ranked = sorted((-score, name in birds) for _, scores, birds in heard for name, score in scores.items())
    right = np.array([held for _, held in ranked], bool)
    precision = right.cumsum() / np.arange(1, len(right) + 1)
    return {
        "Passive clips: recall at the default limit": share(
            sum(len(f & birds) for f, _, birds in heard), total
        ),
        "...and precision": share(
            sum(len(f & birds) for f, _, birds in heard), sum(len(f) for f, *_ in heard)
        ),
        "...recall at a precision of 90 %": share(right.cumsum()[precision >= 0.9].max(initial=0), total),
        "...average precision": f"{100 * precision[right].sum() / total:.1f} %",
    }


def passive_joined(system, clips):
    found = system.hear_joined([samples for samples, *_ in clips], PASSIVE)
    right = sum(len(names & birds) for names, (_, birds, _) in zip(found, clips, strict=True))
    return share(right, sum(len(birds) for _, birds, _ in clips))


def share(count, total):
    return f"{100 * count / total:.1f} % ({count} of {total})" if total else "-"


def kept(found, hits):
    return share(
        sum(len(ours & theirs) for ours, theirs in zip(found, hits, strict=True)), sum(map(len, hits))
    )


def low_passed(samples):
    spectrum = np.fft.rfft(samples)
    spectrum[LOW_HZ * len(samples) // RATE :] = 0
    return np.fft.irfft(spectrum, len(samples)).astype(np.float32)


def through_a_camera(samples):
    """G.711 at 8 kHz, and back at the full rate, so that only the sound shows its band."""
    file = io.BytesIO()
    soundfile.write(file, soxr.resample(samples, RATE, 8000).clip(-1, 1), 8000, "ALAW", format="WAV")
    file.seek(0)
    return soxr.resample(soundfile.read(file, dtype="float32")[0], 8000, RATE)


def near_recordings(system, recordings, change):
    """Recall and precision with no location."""
    found = [system.hear(change(read_audio(one.path, RATE)), Scope())[0] for one in recordings]
    pairs = list(zip(found, recordings, strict=True))
    right = sum(len(names & {one.species, *one.background_species}) for names, one in pairs)
    return share(sum(one.species in names for names, one in pairs), len(pairs)), share(
        right, sum(map(len, found))
    )


def compare(plain, systems, args):
    """The rows of the table: for each, a cell for plain BirdNET and one for each of the systems."""
    rows, everyone = defaultdict(list), [plain, *systems]
    clips = passive_clips(args.corpus, args.limit)
    for system in everyone:
        for name, cell in passive(system, clips).items():
            rows[name].append(cell)
    rows["...recall, with all clips joined into one recording"] = [
        "",
        *(passive_joined(s, clips) for s in systems),
    ]

    forest = [read_audio(one.path, RATE) for one in corpus.read(args.corpus, "field")[: args.limit]]
    hits, *found = ([system.hear(clip, FOREST)[0] for clip in forest] for system in everyone)
    joined = [system.hear_joined(forest, FOREST) for system in systems]
    for name, part in (
        ("The forest day: plain BirdNET's hits that are kept", np.s_[:]),
        (
            "...in the clips that no setting was chosen on",
            np.s_[1::2],
        ),
    ):
        rows[name] = [kept(one[part], hits[part]) for one in (hits, *found)]
    rows["...with all clips joined into one recording"] = ["", *(kept(one, hits) for one in joined)]
    rows["...(clip, species) pairs found"] = [sum(map(len, one)) for one in (hits, *found)]
    rows["...pairs found with all clips joined"] = ["", *(sum(map(len, one)) for one in joined)]

    for manifest, how, change in (
        ("targets", "", np.asarray),
        ("other-birds", "", np.asarray),
        ("targets", " at 8 kHz", through_a_camera),
    ):
        recordings = corpus.read(args.corpus, manifest, args.folds, args.limit)
        recall, precision = zip(*(near_recordings(one, recordings, change) for one in everyone), strict=True)
        rows[f"`{manifest}.csv`{how}, no location: recall"] = recall
        rows[f"...and precision, in `{manifest}.csv`{how}"] = precision
    sounds = [
        one for one in corpus.read(args.corpus, "non-bird", args.folds, args.limit) if not one.birds_possible
    ]
    audio = [read_audio(one.path, RATE) for one in sounds]
    rows[f"False alarms in {sum(map(len, audio)) / RATE / 60:.0f} min of `non-bird.csv`"] = [
        sum(len(system.hear(samples, Scope())[0]) for samples in audio) for system in everyone
    ]

    low = [
        one for one in corpus.read(args.corpus, "other-birds", args.folds) if LOW_BIRD.search(one.common_name)
    ]
    audio = [(low_passed(read_audio(one.path, RATE)), {one.species}) for one in low[: args.limit]]
    hits, *found = (
        [system.hear(samples, Scope())[0] & label for samples, label in audio] for system in everyone
    )
    rows["Owls, doves and cuckoos under 1.2 kHz: plain BirdNET's finds that are kept"] = [
        kept(one, hits) for one in (hits, *found)
    ]
    return rows


def logit_errors(plain, model, clips):
    """For a window of each clip, the largest difference over the classes: ours from LiteRT's, and LiteRT's own.

    Its own is between the window and the same 3 dB louder, which it scales back, so that only rounding differs.
    """
    order = [plain.classes.tolist().index(name) for name in model.birdnet.classes]
    for window in (np.resize(samples, WINDOW_SAMPLES) for samples in clips):
        theirs = plain.logits(window)
        ours = model.birdnet.plain_logits(window)
        yield abs(ours - theirs[order]).max(), abs(plain.logits(window * np.float32(1.41)) - theirs).max()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fit", type=Path, required=True, metavar="MODEL")
    corpus.add_argument(parser)
    options = parser.parse_args()
    fitted = fit_weights(load_model(options.fit), passive_clips(options.corpus))
    print(*(f"{cue}: {weight:.2f}" for cue, weight in zip(recogniser.CUES, fitted, strict=True)), sep="\n")
