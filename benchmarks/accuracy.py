"""Prints each accuracy target beside what a model reaches on a fold that it did not train on.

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


def verdict(name, target, measured, met):
    print(
        f"| {name} | {target} | {measured or 'nothing to measure'} | {'met' if met else 'MISSED'} |",
        flush=True,
    )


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
        verdict("Top-1", "88 % or more", m.top1, m.top1.value >= 0.88)
        verdict("EER", "4 % or less", m.eer.percent(), m.eer.value <= 0.04)
        verdict("Precision", "92 % or more", m.precision, m.precision and m.precision.value >= 0.92)
        verdict("Recall", "65 % or more", m.recall, m.recall.value >= 0.65)
        averaged = m.species_averaged_recall
        verdict("Species-averaged recall", "65 % or more", averaged.percent(), averaged.value >= 0.65)
        verdict("Stranger alerts", "5 % at most", m.stranger_alerts, m.stranger_alerts.value <= 0.05)
        verdict("False alarms", "1 an hour at most", m.false_alarms, m.false_alarms.value <= 1)
        near = next((one.right for one in m.reliability if one.low < 0.9 < one.high), None)
        verdict("Right at confidence 0.85 to 0.95", "85 to 95 %", near, near and 0.85 <= near.value <= 0.95)

    def species(self):
        recalls = {self.names[name]: one.recall for name, one in self.measure().species.items() if one.recall}
        lowest = min(recalls, key=lambda name: recalls[name].value)
        low = [f"{name} {one.count} of {one.total}" for name, one in recalls.items() if one.value < 0.4]
        measured = "; ".join(low) or f"lowest: {lowest}, {recalls[lowest]}"
        verdict("Recall of each species", "40 % or more", measured, not low)

    def condition(self, condition):
        before, after = (self.measure(["targets"], one) for one in ("clean", condition))
        fall, limit = 100 * (before.top1.value - after.top1.value), 12 if condition == "distant" else 3
        measured = f"{after.top1}: a fall of {fall:.1f}"
        verdict(f"Top-1, {condition}", f"falls by {limit} points at most", measured, fall <= limit)
        if condition == "distant":
            measured = f"{after.recall}, from {before.recall.count}"
            met = 3 * after.recall.count >= 2 * before.recall.count
            verdict("Recall, distant", "two thirds remain", measured, met)

    def pairs(self):
        jobs = []
        for fold, model in self.models:
            found = [trial for trial in self.trials(fold, model, "targets", "clean") if trial.found]
            jobs += [(model, (a, b)) for a, b in combinations(found, 2) if a.species != b.species]
        jobs = random.Random(0).sample(jobs, min(len(jobs), self.args.pairs))
        both = share(one for one in spread(hear_pair, jobs, self.args.jobs) if one is not None)
        verdict("Both of a mixed pair named", "70 % or more", both, both and both.value >= 0.7)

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
        return rate, "; ".join([str(rate), *(f"{cause} {count}" for cause, count in causes.most_common(8))])

    def plain(self):
        makers = {name: partial(nuisances.plain, name) for name in nuisances.PLAIN}
        rate, measured = self._alarms(makers, PLAIN_CLIPS * len(makers))
        verdict("Silence, hum, white noise, steady tone", "no alarm", measured, not rate.count)

    def synthetic(self):
        makers = {kind.__name__: partial(nuisances.outdoors, kind) for kind in nuisances.TONAL}
        rate, measured = self._alarms(makers, round(self.args.hours * 3600 / CLIP_S))
        verdict("Sirens, beeps, squeaks, crickets", "1 in 10 hours at most", measured, rate.value <= 0.1)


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
    print("| | Target | Measured (95 % bounds) | |\n|---|---|---|---|")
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
