"""Where the benchmarks find their recordings."""

import os
import random
from pathlib import Path

from birdwatchd.corpus.manifest import read_sources
from birdwatchd.evaluation.trials import cached_model, plan

DEFAULT = Path(__file__).resolve().parents[2] / "shared" / "corpus"


def add_argument(parser):
    parser.add_argument("--corpus", type=Path, default=DEFAULT, help="default: ../shared/corpus")


def add_fold_arguments(parser):
    def fold_and_model(text):
        fold, _, model = text.partition("=")
        return int(fold), Path(model) if model else None

    parser.add_argument("models", nargs="+", type=fold_and_model, metavar="FOLD=MODEL")
    parser.add_argument("--limit", type=int, help="recordings from each manifest and fold (default: all)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    add_argument(parser)


def cases(args, fold, model, name, condition):
    recordings = read(args.corpus, name, {fold}, args.limit)
    weather = read(args.corpus, "non-bird", {fold}) if condition == "distant" else []
    return plan(cached_model(model), [*recordings, *weather], condition)[: len(recordings)]


def read(corpus, name, folds=None, limit=None):
    """The rows of one manifest, or a seeded sample of `limit` of them."""
    rows = read_sources([corpus / f"{name}.csv"], folds=folds, labelled=False)
    return rows if limit is None or limit >= len(rows) else random.Random(0).sample(rows, limit)
