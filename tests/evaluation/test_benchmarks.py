"""The benchmarks still fit the engine and the trainer. Their figures at these sizes mean nothing."""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"


def run(script, shared, *arguments):
    command = [sys.executable, BENCHMARKS / script, "1", "--corpus", shared / "corpus", "--jobs", "1"]
    return subprocess.check_output([*command, *arguments], text=True)


def test_the_accuracy_benchmark_judges_each_row(shared):
    rows = "--rows", "clean,species,distant,pairs,synthetic"
    output = run("accuracy.py", shared, *rows, "--limit", "3", "--pairs", "1", "--hours", "0.01")
    assert output.count("| met |") + output.count("| MISSED |") == 13


def test_the_shortcuts_benchmark_compares_both_conditions_and_the_field_clips(shared):
    output = run("shortcuts.py", shared, "--limit", "1")
    assert output.count(" points |") == 4
    assert "Field clips" in output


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
