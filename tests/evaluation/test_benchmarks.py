"""The benchmarks still fit the engine, and count what the engine finds. At these sizes that is no measurement."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from birdwatchd.audio.files import read_audio
from birdwatchd.corpus.manifest import read_sources
from birdwatchd.detection.engine import Engine

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"
LIMIT = 5


def counts(script, shared, *arguments):
    """Each "3 of 5" of the table's rows."""
    command = [sys.executable, BENCHMARKS / script, "1", "--corpus", shared / "corpus", "--jobs", "1"]
    lines = subprocess.check_output([*command, f"--limit={LIMIT}", *arguments], text=True).splitlines()
    rows = (line.split("|")[1:] for line in lines if line.startswith("| "))
    return {name.strip(): re.findall(r"\d+ of \d+", " ".join(cells)) for name, *cells in rows}


@pytest.fixture(scope="module")
def expected(shared, model):
    """Top-1 and recall on the recordings that the benchmarks draw, straight from the engine."""
    recordings = random.Random(0).sample(read_sources([shared / "corpus/targets.csv"], folds={1}), LIMIT)
    first = found = 0
    for one in recordings:
        engine = Engine(model, 48000, ranking=True)
        found += one.species in {bout.scientific_name for bout in engine.run([read_audio(one.path, 48000)])}
        first += one.species == max(engine.scores(), key=engine.scores().get)
    assert first >= found > 0
    return f"{first} of {LIMIT}", f"{found} of {LIMIT}"


def test_the_accuracy_benchmark_counts_what_the_engine_finds(shared, expected):
    rows = counts(
        "accuracy.py", shared, "--rows=clean,species,22050,pairs,synthetic", "--pairs=1", "--hours=0.01"
    )
    assert (*rows["Top-1"], *rows["Recall"]) == expected
    assert rows["Top-1, 22050"] == rows["Top-1"]
    assert {"Both of a mixed pair named", "Sirens, beeps, squeaks, crickets"} <= rows.keys()


def test_the_shortcuts_benchmark_counts_what_the_engine_finds(shared, expected):
    rows = counts("shortcuts.py", shared)
    assert (rows["Top-1, clean"][1], rows["Recall, clean"][1]) == expected


def test_the_birdnet_benchmark_fills_each_cell(shared, birdnet_files):
    options = "--parts", "accuracy", "speed", "--limit=4", "--scenes=night", "--seconds=6", "--runs=1"
    command = [
        sys.executable,
        BENCHMARKS / "birdnet.py",
        birdnet_files,
        "--corpus",
        shared / "corpus",
        *options,
    ]
    rows = [line.split("|")[1:-1] for line in subprocess.check_output(command, text=True).splitlines()]
    cells = {row[0].strip(): row[1:] for row in rows if row}
    assert float(cells["The converted network"][0]) < 0.01
    assert len(cells["...average precision"]) == 3
    assert float(cells["night"][2].split()[0]) > 0
