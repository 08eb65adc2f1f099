import json
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import soundfile

import birdwatchd
from birdwatchd.cli.main import main

RATE = 48_000
SINGER = "Phylloscopus collybita"


@pytest.fixture(scope="module")
def samples(recording):
    return recording("Phylloscopus_collybita/XC324506")[: 10 * RATE]


def test_the_examples_in_the_docs_run_and_agree_with_the_command(samples, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "docs/library.md").read_text()
    monkeypatch.chdir(tmp_path)
    soundfile.write("dawn.wav", samples, RATE)
    dated = shutil.copy("dawn.wav", "S4A03895_20270412_053000.wav")
    main(["analyze", dated, "-o", "results", "--format", "jsonl", "--timezone", "UTC+2"])
    (told,) = map(json.loads, Path("results/detections.jsonl").read_text().splitlines())
    got = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, got)
    out = capsys.readouterr().out
    assert f"{SINGER} {told['start_s']} {told['confidence']} {len(told['songs'])}\n" in out
    assert "singing now: Common Chiffchaff" in out
    assert [(one.start_s, one.end_s) for one in got["bouts"] + got["last"]] == [
        (told["start_s"], told["end_s"])
    ] * 2
    assert got["began"] == datetime(2027, 4, 12, 3, 30, tzinfo=UTC)
    assert sum(one.scientific_name == SINGER for one in got["contours"]) == len(told["elements"])
    assert Path("dawn.png").read_bytes()[1:4] == b"PNG"
    assert got["songs_by_hour"].to_dict() == {("S4A03895", "Common Chiffchaff", 3): len(told["songs"])}
    assert list(got["songs"]["duration_s"]) == [song["duration_s"] for song in told["songs"]]
    assert got["effort"]["seconds"].sum() == 10
    assert all(
        f"`{name}" in page or f".{name}" in page for name in set(birdwatchd.__all__) - {"Model", "Options"}
    )


def test_the_import_loads_nothing_large():
    script = "import sys, birdwatchd; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "msgspec", "onnxruntime"} & set(loaded.split())
    assert all(getattr(birdwatchd, name) for name in birdwatchd.__all__)


def test_an_array_gives_the_same_bird_in_any_usual_layout(samples):
    stereo = np.column_stack([0 * samples, samples])
    for array in (samples.astype(float), (samples * 32767).astype(np.int16), stereo, stereo.T):
        assert [one.scientific_name for one in birdwatchd.analyze(array, rate=RATE)] == [SINGER]
    assert birdwatchd.analyze(stereo, rate=RATE, channel=1) == birdwatchd.analyze([], rate=RATE) == []


def test_a_contour_follows_a_sweep():
    seconds = np.arange(2 * RATE) / RATE
    sweep = np.sin(2 * np.pi * (3000 * seconds + 2500 * (seconds - 1) ** 2)) * (abs(seconds - 1.1) < 0.1)
    noise = np.random.default_rng(0).normal(0, 1e-3, len(sweep))
    note = max(birdwatchd.notes(0.3 * sweep + noise, rate=RATE), key=lambda one: len(one.hz))
    assert (note.start_s, note.end_s) == pytest.approx((1, 1.2), abs=0.02)
    assert np.median(abs(note.hz - 3000 - 5000 * (note.times_s - 1))) < 40


@pytest.mark.parametrize(
    ("audio", "options", "error", "cause"),
    [
        (np.zeros(9), {}, birdwatchd.UsageError, "their rate"),
        (np.zeros((99, 99)), {"rate": RATE}, birdwatchd.InputError, "shape"),
        (np.arange(9), {"rate": RATE}, birdwatchd.InputError, "int64"),
        (np.zeros(9), {"rate": RATE, "channel": 2}, birdwatchd.InputError, "no channel 2"),
        ("absent.wav", {}, birdwatchd.InputError, "No such file"),
        ("a.wav", {"location": (120, 6)}, birdwatchd.UsageError, "latitude comes first"),
        ("a.wav", {"min_confidence": 80}, birdwatchd.UsageError, "between 0 and 1"),
        ("a.wav", {"locaton": (46, 6)}, TypeError, "locaton"),
    ],
)
def test_a_wrong_call_names_its_cause(audio, options, error, cause):
    with pytest.raises(error, match=cause):
        birdwatchd.analyze(audio, **options)
