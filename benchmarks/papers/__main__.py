"""Rebuilds both papers' comparisons on the corpus, and prints the tables of README.md in this folder.

    python -m benchmarks.papers --size small
    python -m benchmarks.papers --only 'tracks-default-*' 'cepstra-25ms-*'

Each finished run is kept, so the command goes on where it was stopped. Delete a run's file to repeat it.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
from fnmatch import fnmatch
from pathlib import Path

from benchmarks import corpus
from benchmarks.papers import causes, cepstra, tables, tracks
from benchmarks.papers.runs import SIZES, Runs
from birdwatchd.training.data.takes import default_cache


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", choices=SIZES, default="full", help="default: full, which takes hours")
    parser.add_argument("--only", nargs="*", default=["*"], metavar="RUN", help="patterns; none just prints")
    parser.add_argument("--work", type=Path, default=default_cache() / "papers", help="keeps the runs")
    parser.add_argument(
        "--cache", type=Path, default=default_cache(), help="keeps the features, as for train"
    )
    corpus.add_argument(parser)
    args = parser.parse_args()
    runs, size = Runs(args.work / args.size), SIZES[args.size]

    def wanted(name):
        return name not in runs and any(fnmatch(name, pattern) for pattern in args.only)

    tracks.run(runs, args.corpus, size, wanted, args.cache)
    causes.run(runs, args.corpus, wanted, args.cache)
    cepstra.run(runs, args.corpus, size, wanted)
    tables.report(runs)
    causes.report(runs)
    cepstra.report(runs)


if __name__ == "__main__":
    main()
