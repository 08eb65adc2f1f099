"""What verdicts and `train --extend` teach a model, and what that costs.

    python benchmarks/learning.py birdnet.model folds123.model

wrong     Each sound that raises a false detection recurs until three of them have been marked wrong.
reviewer  200 verdicts on one fold of the passive clips, and average precision on the other.
extend    Five of BirdNET's species are hidden, and added back from ten recordings each.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import csv
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from datetime import UTC, datetime
from itertools import islice, zip_longest
from pathlib import Path

import corpus
import msgspec
import nuisances
import numpy as np
import occurrences
from msgspec.structs import replace

from birdwatchd.audio.files import read_audio
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.scope import Scope
from birdwatchd.models.bundle import Attachment
from birdwatchd.models.learnt import LEARNT_NAME
from birdwatchd.models.model import load_model, with_learnt
from birdwatchd.place import Location
from birdwatchd.review.queue import Pool, offers
from birdwatchd.store.records import Entry
from birdwatchd.store.selection import EVERYTHING
from birdwatchd.store.writing import open_store
from birdwatchd.training import verdicts
from birdwatchd.training.trained import Trained

RATE = occurrences.RATE
PASSIVE = Scope(location=Location(43.6, 3.9))
MARKED, NEXT, MOST_TRIES, REAL_RECORDINGS = 3, 10, 40, 6
VERDICTS, REVIEWED_FROM = 200, 0.1
HIDDEN, TAUGHT_FROM = 5, 10


def command(*arguments):
    """Runs birdwatchd, and says what that took."""
    # A child's ru_maxrss starts from this process's own.
    code = "from birdwatchd.cli.main import main; main(); print(open('/proc/self/status').read())"
    before = sum(os.times()[2:4])
    output = subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)], text=True)
    print(output.partition("Name:")[0], file=sys.stderr)
    peak_kb = int(output.partition("VmHWM:")[2].split()[0])
    return f"{sum(os.times()[2:4]) - before:.1f} s of CPU, {peak_kb // 1024} MB"


def share(count, total):
    return f"{count / total:.0%} ({count} of {total})" if total else "-"


def heard(model, samples, scope=Scope()):  # noqa: B008
    """The surest bout of each species."""
    bouts = sorted(Engine(model, RATE, scope).run([samples]), key=lambda one: one.confidence)
    return {one.species.scientific_name: one for one in bouts}


def keep(store, bout):
    payload = bout.payload(station="s", source="mic", origin=datetime.now(UTC), clock_synced=True)
    store.put([Entry(msgspec.json.encode(payload), bout.embedding)])
    return payload["id"]


def false_sounds(model, args, real):
    """Sounds, each with the species that it is taken for: machines, other birds and its own species in turn."""
    made = ((nuisances.outdoors(kind, seed, 8), ()) for seed in range(5) for kind in nuisances.TONAL)
    recorded = [
        (
            (read_audio(one.path, RATE, [(0, 15)]), (one.species, *one.background_species))
            for one in corpus.read(args.corpus, name, {args.fold})
            if not one.birds_possible
        )
        for name in ("non-bird", "other-birds", "targets")
    ]
    for samples, present in (one for some in zip_longest(made, *recorded) for one in some if one):
        for name in heard(model, samples):
            if name not in present and name in real:
                yield samples, name


def wrong(path, args, work):
    model, real, rng = load_model(path), defaultdict(list), np.random.default_rng(0)
    for name in ("targets", "other-birds"):
        for one in corpus.read(args.corpus, name, {args.fold}):
            real[one.species].append(one.path)
    beds, quiet, kept = occurrences.nights(args.corpus), [], defaultdict(list)
    for number, (samples, name) in enumerate(false_sounds(model, args, real)):
        alarms = []
        for tries in range(MOST_TRIES):
            if len(alarms) == MARKED + NEXT or tries > 4 * (len(alarms) + 1):
                break
            if bout := heard(model, audio := occurrences.occurrence(samples, beds, rng)).get(name):
                alarms.append((audio, bout))
        if len(alarms) < MARKED + NEXT:
            continue
        (folder := work / f"wrong-{number}").mkdir()
        with open_store(folder) as store:
            for _, bout in alarms[:MARKED]:
                store.judge(keep(store, bout), "wrong")
        verdicts.learn(folder, path)
        taught = with_learnt(model, folder)
        shutil.rmtree(folder)
        quiet.append(sum(name not in heard(taught, audio) for audio, _ in alarms[MARKED:]))
        for file in real[name][:REAL_RECORDINGS]:
            song = read_audio(file, RATE, [(0, 15)])
            for where, audio in (
                ("as recorded", song),
                ("in the same forest", occurrences.occurrence(song, beds, rng)),
            ):
                if name in heard(model, audio):
                    kept[where].append(name in heard(taught, audio))
        if len(quiet) == args.limit:
            break
    yield (
        "False sounds that stay quiet in nine of their next ten",
        share(sum(one >= NEXT - 1 for one in quiet), len(quiet)),
    )
    yield "...their occurrences that do", share(sum(quiet), NEXT * len(quiet))
    for where, found in kept.items():
        yield f"...the real bird that is still found, {where}", share(sum(found), len(found))


def average_precision(model, clips):
    scores = [(Engine(model, RATE, PASSIVE, ranking=True).rank([samples]), birds) for samples, birds in clips]
    ranked = sorted((-score, name in birds) for own, birds in scores for name, score in own.items())
    right = np.array([held for _, held in ranked], bool)
    return 100 * (right.cumsum() / np.arange(1, len(right) + 1))[right].sum() / sum(len(b) for _, b in clips)


def reviewer(path, args, work):
    """It follows the page's queue, and says only right or wrong."""
    with (args.corpus / "passive.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    folds = [
        [
            (read_audio(args.corpus / r["path"], RATE), {*r["birds"].split(";")} - {""})
            for r in rows
            if r["fold"] == fold
        ]
        for fold in "01"
    ]
    model, scope = load_model(path), replace(PASSIVE, min_confidence=REVIEWED_FROM)
    for fold, (reviewed, tested) in enumerate((folds, folds[::-1])):
        (folder := work / f"fold-{fold}").mkdir()
        with open_store(folder, synced=False) as store:
            truth = {
                keep(store, bout): name in birds
                for samples, birds in reviewed
                for name, bout in heard(model, samples, scope).items()
            }
            for _ in range(count := min(VERDICTS, len(truth))):
                row = next(offers(Pool(store, EVERYTHING))).row
                store.judge(row.id, "right" if truth[row.id] else "wrong")
        cost = command("train", "--verdicts", folder, "--model", path, "-o", folder / LEARNT_NAME)
        before, after = (average_precision(one, tested) for one in (model, with_learnt(model, folder)))
        yield (
            f"Average precision on fold {1 - fold}, with {count} verdicts on fold {fold}",
            f"{before:.1f} to {after:.1f}; {cost}",
        )


def hide(path, names, output):
    """Neither the last layer nor the element HMMs know them any more."""
    trained = Trained.load(path)
    model, look = trained.model, trained.model.birdnet
    rows, bias = [model.index[name] for name in names], look.head_bias.copy()
    bias[rows] = -1000

    def hidden(lines):
        return [f"Hidden {row}" if row in rows else line for row, line in enumerate(lines)]

    words = {
        code: Attachment.of("\n".join(hidden(text.read().decode().split("\n"))))
        for code, text in look.names.items()
    }
    birds = [replace(one, scientific_name="") if one.scientific_name in names else one for one in model.birds]
    look = replace(look, classes=hidden(look.classes), names=words, head_bias=bias)
    trained.having(replace(model, look=look, birds=birds)).named().save(output)


def finds(model, names, args):
    """Among the fold's recordings of every bird, with no location."""
    tested = [
        one for name in ("targets", "other-birds") for one in corpus.read(args.corpus, name, {args.fold})
    ]
    claims = sorted(
        (-bout.confidence, name in (one.species, *one.background_species), name == one.species)
        for one in tested
        for name, bout in heard(model, read_audio(one.path, RATE)).items()
        if name in names
    )
    right, found = np.cumsum([claim[1:] for claim in claims], axis=0).T
    total, precise = sum(one.species in names for one in tested), right >= 0.9 * np.arange(1, len(claims) + 1)
    yield "...recall at the default limit", share(found[-1], total)
    yield "...and precision", share(right[-1], len(claims))
    yield "...recall at a limit that gives a precision of 90 %", share(found[precise].max(initial=0), total)


def extend(path, args, work):
    own = defaultdict(list)
    for one in corpus.read(args.corpus, "targets", {1, 2, 3} - {args.fold}):
        own[one.species].append(one)
    enough = [name for name in sorted(own) if len(own[name]) >= TAUGHT_FROM]
    five = enough[1 :: len(enough) // HIDDEN][:HIDDEN]
    with (work / "five.csv").open("w", encoding="utf-8") as file:
        chosen = (one for name in five for one in islice(own[name], TAUGHT_FROM))
        rows = [(one.path.resolve(), one.species, one.common_name, one.recordist) for one in chosen]
        csv.writer(file).writerows([("path", "species", "common_name", "recordist"), *rows])
    hide(path, five, work / "hidden.model")
    cost = command(
        "train", "--extend", work / "five.csv", "--model", work / "hidden.model", "-o", work / "five.model"
    )
    yield f"Adding {', '.join(five)}", cost
    yield from finds(load_model(work / "five.model"), five, args)


def main():
    parts = {part.__name__: part for part in (wrong, reviewer, extend)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "models", type=Path, nargs="+", metavar="MODEL", help="a light one must not know the fold"
    )
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--fold", type=int, default=0, help="to test on")
    parser.add_argument("--limit", type=int, default=12, help="false sounds (default: 12)")
    corpus.add_argument(parser)
    args = parser.parse_args()
    print("| Model | Measure | Result |\n|---|---|---|")
    for path in args.models:
        for name in args.parts:
            if name != "extend" or load_model(path).birdnet:
                with tempfile.TemporaryDirectory() as work:
                    for measure, result in parts[name](path, args, Path(work)):
                        print(f"| {path.name} | {measure} | {result} |", flush=True)


if __name__ == "__main__":
    main()
