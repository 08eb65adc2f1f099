"""`analyze` and `identify` with the bundled model, on one clear recording."""

import json
import shutil
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import soundfile

from birdwatchd.audio.files import read_audio
from birdwatchd.cli.main import main

RECORDING = "corpus/targets/Cisticola_juncidis/XC146954.opus"
SPECIES, COMMON_NAME = "Cisticola juncidis", "Zitting Cisticola"
RATE = 32_000
NAME = "20270412_053000.WAV"

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture(scope="module")
def song(shared):
    return read_audio(shared / RECORDING, RATE)[: 15 * RATE]


@pytest.fixture
def card(tmp_path, song, monkeypatch):
    """An SD card with song, and with silence in a folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "card/night").mkdir(parents=True)
    soundfile.write(f"card/{NAME}", song, RATE)
    soundfile.write("card/night/quiet.flac", np.zeros(RATE), RATE)
    return tmp_path / "card"


@pytest.fixture
def run(capsys):
    def run(*call, status=0):
        assert main(list(map(str, call))) == status
        run.out, run.err = capsys.readouterr()
        return [json.loads(line) for line in run.out.splitlines() if line.startswith("{")]

    return run


def test_a_folder_gives_the_singer_with_its_place_and_time(card, run):
    found = run("analyze", "card", "--format", "jsonl", "--timezone", "UTC+2")
    first = next(one for one in found if one["scientific_name"] == SPECIES)
    assert {one["file"] for one in found} == {f"card/{NAME}"}
    assert 0 <= first["start_s"] < first["end_s"] <= 15
    began = datetime(2027, 4, 12, 3, 30, tzinfo=UTC)
    assert (
        abs(datetime.fromisoformat(first["start"]) - began - timedelta(seconds=first["start_s"])).seconds == 0
    )


def test_times_are_null_without_a_zone_and_the_user_is_told(card, run):
    assert {(one["start"], one["end"]) for one in run("analyze", "card", "--format", "jsonl")} == {
        (None, None)
    }
    assert "--timezone" in run.err


def test_bad_files_are_reported_and_jobs_do_not_change_the_results(card, run):
    (card / "1.wav").write_text("not audio")
    call = "analyze", "card", "absent.wav", "--format", "jsonl", "--jobs"
    assert run(*call, 1, status=1) == run(*call, 2, status=1) != []
    assert "1.wav: cannot be read as audio" in run.err
    assert "absent.wav: No such file" in run.err


def test_a_bird_on_one_channel_of_a_phones_recording_is_found(card, song, run):
    hiss = np.random.default_rng(0).normal(0, 0.02 * song.std(), len(song))
    soundfile.write("stereo.wav", np.column_stack([hiss, song]), RATE)
    subprocess.run(["ffmpeg", "-v", "error", "-i", "stereo.wav", "memo.m4a"], check=True)
    run("analyze", "memo.m4a")
    assert COMMON_NAME in run.out


def test_a_configuration_or_an_option_narrows_the_species(card, run, tmp_path):
    (tmp_path / "c.yaml").write_text(f"station: wood\ntargets: [{COMMON_NAME.lower()}]\n")
    found = run("analyze", "card", "--config", "c.yaml", "--format", "jsonl")
    assert {(one["station"], one["scientific_name"]) for one in found} == {("wood", SPECIES)}
    assert run("analyze", "card", "--species", "Turdus merula", "--format", "jsonl") == []
    run("analyze", "card", "--species", "Emberiza cirlus", status=2)
    assert "Cirl Bunting" in run.err


def test_identify_scores_every_species_and_nothing_in_silence(card, run):
    singing, quiet = run("identify", "card", "--format", "jsonl")
    assert (max(singing["scores"], key=singing["scores"].get), len(singing["scores"])) == (SPECIES, 30)
    assert quiet == {"file": "card/night/quiet.flac", "scores": {}}
    run("identify", f"card/{NAME}")
    assert COMMON_NAME in run.out.splitlines()[1]


def test_a_killed_run_resumes_and_ends_as_an_unbroken_one(card, run, tmp_path):
    for index in range(12):
        shutil.copy(card / NAME, card / f"copy{index}.wav")
    call = [
        sys.executable,
        "-m",
        "birdwatchd",
        "analyze",
        "card",
        "-o",
        "resumed",
        "--format",
        "raven",
        "-j2",
    ]
    with subprocess.Popen(call, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not any(tmp_path.glob("resumed/card/*.txt")):
            time.sleep(0.002)
        process.send_signal(signal.SIGKILL)
        process.communicate(timeout=60)  # ends only when the workers have left too
    run("analyze", "card", "-o", "resumed", "--format", "csv")
    assert "of 14 files already done" in run.err
    run("analyze", "card", "-o", "unbroken", "--format", "csv")
    resumed, unbroken = ((tmp_path / name / "detections.csv").read_text() for name in ("resumed", "unbroken"))
    assert resumed == unbroken
    assert "copy11.wav" in resumed


def test_analysing_a_wav_loads_no_library_that_it_does_not_need(card):
    script = f"import sys, birdwatchd.cli.main as m; m.main(['analyze', 'card/{NAME}']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    heavy = {
        "av",
        "scipy",
        "matplotlib",
        "tqdm",
        "distributed",
        "sqlite3",
        "hashlib",
        "yaml",
        "birdwatchd.training",
    }
    assert not heavy & set(loaded.split())
