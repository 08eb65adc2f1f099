"""Leaves five species out of a model, adds them back with `train --extend`, and compares with a full training.

    python benchmarks/extend.py WORK_FOLDER [--effort 0.3]

Once the five are simply absent, and once they are first trained into the background. Models that are already
in the folder are kept, so a stopped run resumes.
"""

import argparse
import csv
import subprocess
import sys
import time
from pathlib import Path

import corpus

from birdwatchd.evaluation import metrics
from birdwatchd.evaluation.trials import run_cases

# Every sixth of the 30 species in alphabetical order, from the fifth.
LEFT_OUT = slice(4, None, 6)


def write_manifests(args):
    with (args.corpus / "targets.csv").open(encoding="utf-8") as file:
        rows = [{**row, "path": args.corpus.resolve() / row["path"]} for row in csv.DictReader(file)]
    five = sorted({row["species"] for row in rows})[LEFT_OUT]
    for name, wanted in (("five", True), ("rest", False)):
        with (args.work / f"{name}.csv").open("w", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(row for row in rows if (row["species"] in five) == wanted)
    return five


def train(args, name, *arguments):
    model = args.work / f"{name}.model"
    if not model.exists():
        folds = ",".join(str(fold) for fold in (1, 2, 3) if fold != args.fold)
        options = ["-o", model, "--folds", folds, "--effort", args.effort, "--jobs", args.jobs]
        started = time.monotonic()
        command = [sys.executable, "-m", "birdwatchd", "train", *arguments, *options]
        subprocess.run(list(map(str, command)), check=False, stdout=sys.stderr)
        if not model.exists():  # a species that fails its check is left out, and counts as not found
            raise SystemExit(f"{model} was not written")
        print(f"{name}: {time.monotonic() - started:.0f} s", file=sys.stderr)
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--effort", type=float, default=1)
    parser.add_argument("--fold", type=int, default=0, help="to test on")
    parser.add_argument("--jobs", type=int, default=2)
    corpus.add_argument(parser)
    parser.set_defaults(limit=None)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    five, added, rest = write_manifests(args), args.work / "five.csv", args.work / "rest.csv"
    background = [f"--background={args.corpus / name}.csv" for name in ("other-birds", "non-bird")]

    def report(title, model):
        trials, _ = run_cases(model, corpus.cases(args, args.fold, model, "targets", "clean"), args.jobs)
        parts = ([t for t in trials if (t.species in five) == wanted] for wanted in (True, False))
        print(f"| {title} |", *(f"{metrics.recall(part) or '-'} |" for part in parts), flush=True)

    print(
        f"The five: {', '.join(five)}\n\n| Model | Recall of the five | Recall of the others |\n|---|---|---|"
    )
    report("Full training", train(args, "full", args.corpus / "targets.csv", *background))
    for name, extra in (("absent", []), ("background", ["--background", added])):
        base = train(args, name, rest, *background, *extra)
        report(f"The five {name}", base)
        report(
            f"The five {name}, then added", train(args, f"{name}-added", added, "--extend", "--model", base)
        )


if __name__ == "__main__":
    main()
