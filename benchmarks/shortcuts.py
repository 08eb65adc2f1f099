"""What the engine's shortcuts cost against its exact computation, recording by recording.

    python benchmarks/shortcuts.py 1=folds23.model 2=folds13.model 3=folds12.model

Each model hears the fold that it is paired with, and the first one hears the field clips too.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse

import corpus

from birdwatchd.evaluation.bounds import share
from birdwatchd.evaluation.trials import cached_model, in_blocks, read_case, run_trial, spread


def both_ways(job):
    model, case = job
    samples, rate = read_case(case)
    return [
        run_trial(cached_model(model), case.truth, rate, in_blocks(samples, rate), exact=e)
        for e in (True, False)
    ]


def compare(name, pairs, right):
    exact, quick = ([right(pair[side]) for pair in pairs] for side in (0, 1))
    lost = sum(e and not q for e, q in zip(exact, quick, strict=True))
    gained = sum(quick) - sum(exact) + lost
    points = 100 * (lost - gained) / len(pairs)
    print(f"| {name} | {share(exact)} | {share(quick)} | {lost} | {gained} | {points:.1f} points |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    corpus.add_fold_arguments(parser)
    args = parser.parse_args()

    def run_manifest(models, manifest, condition="clean"):
        jobs = [
            (model, case)
            for fold, model in models
            for case in corpus.cases(args, fold, model, manifest, condition)
        ]
        return list(spread(both_ways, jobs, args.jobs))

    print("| | Exact | With shortcuts | Recordings lost | Gained | Cost |\n" + "|---" * 6 + "|")
    for condition in ("clean", "distant"):
        pairs = run_manifest(args.models, "targets", condition)
        compare(f"Top-1, {condition}", pairs, lambda trial: trial.best == trial.species)
        compare(f"Recall, {condition}", pairs, lambda trial: trial.found)
    pairs = run_manifest(args.models[:1], "field")
    kept = share(name in quick.detected for exact, quick in pairs for name in exact.detected)
    added = sum(len(quick.detected - exact.detected) for exact, quick in pairs)
    print(f"\nField clips, distinct (clip, species) detections kept: {kept}; {added} added")


if __name__ == "__main__":
    main()
