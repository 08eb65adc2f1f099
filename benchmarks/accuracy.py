"""Prints what a model reaches on a fold that it did not train on.

    python benchmarks/accuracy.py 0=folds123.model
    python benchmarks/accuracy.py 0=a.model 1=b.model 2=c.model 3=d.model --rows clean,species

Several FOLD=MODEL pairs are pooled, which cross-validates. FOLD alone takes the bundled model.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import random
from collections import Counter
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import corpus
import msgspec
import nuisances

from birdwatchd.audio.files import read_audio
from birdwatchd.evaluation import metrics, report
from birdwatchd.evaluation.bounds import hourly_rate, share
from birdwatchd.evaluation.conditions import ready_to_mix
from birdwatchd.evaluation.trials import cached_model, in_blocks, run_cases, run_trial, spread

ROWS = ("clean", "species", "quiet", "22050", "distant", "pairs", "plain", "synthetic")
RATE = nuisances.RATE
CLIP_S = 20
PLAIN_CLIPS = 5  # of each kind
NO_BIRD = metrics.Trial(kind="non-bird")


def show(name, measured):
    print(f"| {name} | {measured or 'nothing to measure'} |", flush=True)


def hear_samples(model, samples, truth=NO_BIRD):
    return run_trial(cached_model(model), truth, RATE, in_blocks(samples, RATE))


def hear_pair(job):
    """Whether both species are named in the mix. None unless each is named alone, cut to the same length."""
    model, pair = job
    songs = ready_to_mix(read_audio(trial.file, RATE) for trial in pair)
    if not all(hear_samples(model, song, trial).found for song, trial in zip(songs, pair, strict=True)):
        return None
    return {trial.species for trial in pair} <= hear_samples(model, sum(songs)).detected


def hear_synthetic(job):
    model, make, seed = job
    return hear_samples(model, make(seed, CLIP_S))


class Benchmark:
    def __init__(self, args):
        self.args = args
        self.models = args.models
        self.names = {one.scientific_name: one.common_name for one in cached_model(self.models[0][1]).species}
        self.trials = cache(self._trials)

    def _trials(self, fold, model, manifest, condition):
        cases = corpus.cases(self.args, fold, model, manifest, condition)
        trials, errors = run_cases(model, cases, self.args.jobs)
        if errors:
            raise errors[0]
        if self.args.save:
            self.args.save.mkdir(parents=True, exist_ok=True)
            (self.args.save / f"{manifest}-{condition}-{fold}.json").write_bytes(msgspec.json.encode(trials))
        return trials

    def measure(self, manifests=("targets", "other-birds", "non-bird"), condition="clean"):
        pooled = [
            t for pair in self.models for name in manifests for t in self.trials(*pair, name, condition)
        ]
        return metrics.measure(pooled, list(self.names))

    def clean(self):
        m = self.measure()
        show("Top-1", m.top1)
        show("EER", m.eer.percent())
        show("Precision", m.precision)
        show("Recall", m.recall)
        show("Species-averaged recall", m.species_averaged_recall.percent())
        show("Stranger alerts", m.stranger_alerts)
        show("False alarms", m.false_alarms)
        near = next((one.right for one in m.reliability if one.low < 0.9 < one.high), None)
        show("Right at confidence 0.85 to 0.95", near)

    def species(self):
        recalls = {self.names[name]: one.recall for name, one in self.measure().species.items() if one.recall}
        low = [f"{name} {one.count} of {one.total}" for name, one in recalls.items() if one.value < 0.4]
        show("Species with a recall under 40 %", "; ".join(low) or "none")

    def condition(self, condition):
        before, after = (self.measure(["targets"], one) for one in ("clean", condition))
        show(f"Top-1, {condition}", f"{after.top1}, from {before.top1.count}")
        show(f"Recall, {condition}", f"{after.recall}, from {before.recall.count}")

    def pairs(self):
        jobs = []
        for fold, model in self.models:
            found = [trial for trial in self.trials(fold, model, "targets", "clean") if trial.found]
            jobs += [(model, (a, b)) for a, b in combinations(found, 2) if a.species != b.species]
        jobs = random.Random(0).sample(jobs, min(len(jobs), self.args.pairs))
        both = share(one for one in spread(hear_pair, jobs, self.args.jobs) if one is not None)
        show("Both of a mixed pair named", both)

    def _alarms(self, makers, clips):
        """The false alarms in so many clips, which go round the kinds and the models, and their kinds."""
        kinds = [list(makers)[clip % len(makers)] for clip in range(clips)]
        jobs = [
            (self.models[clip // len(makers) % len(self.models)][1], makers[kind], self.args.seed + clip)
            for clip, kind in enumerate(kinds)
        ]
        heard = zip(kinds, spread(hear_synthetic, jobs, self.args.jobs), strict=True)
        causes = Counter(f"{kind} as {self.names[name]}" for kind, trial in heard for name in trial.detected)
        rate = hourly_rate(causes.total(), clips * CLIP_S)
        return "; ".join([str(rate), *(f"{cause} {count}" for cause, count in causes.most_common(8))])

    def plain(self):
        makers = {name: partial(nuisances.plain, name) for name in nuisances.PLAIN}
        show("Silence, hum, white noise, steady tone", self._alarms(makers, PLAIN_CLIPS * len(makers)))

    def synthetic(self):
        makers = {kind.__name__: partial(nuisances.outdoors, kind) for kind in nuisances.TONAL}
        show("Sirens, beeps, squeaks, crickets", self._alarms(makers, round(self.args.hours * 3600 / CLIP_S)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=lambda text: text.split(","), default=ROWS, help=",".join(ROWS))
    parser.add_argument("--pairs", type=int, default=150, help="pairs to mix (default: 150)")
    parser.add_argument("--hours", type=float, default=10, help="of synthetic sounds (default: 10)")
    parser.add_argument("--seed", type=int, default=0, help="of the first synthetic clip")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep each recording's result as JSON")
    corpus.add_fold_arguments(parser)
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"no such rows: {', '.join(unknown)}")
    benchmark = Benchmark(args)
    print("| | Measured (95 % bounds) |\n|---|---|")
    for row in args.rows:
        if row in ("quiet", "22050", "distant"):
            benchmark.condition(row)
        else:
            getattr(benchmark, row)()
    if "species" in args.rows:
        whole = benchmark.measure()
        print("", report.by_species(whole, benchmark.names), "", report.reliability(whole), sep="\n")


if __name__ == "__main__":
    main()
