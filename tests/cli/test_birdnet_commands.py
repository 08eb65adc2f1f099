"""Each command with the BirdNET bundle, a location and a language."""

import json
import struct

import pytest
import soundfile

from birdwatchd.cli.main import main

THRUSH, CUCKOO = "Turdus_philomelos_XC146756", "Cuculus_canorus_XC37447"


@pytest.fixture
def run(birdnet_path, capsys):
    def run(*arguments, status=0):
        assert main([*map(str, arguments), "--model", str(birdnet_path)]) == status
        return capsys.readouterr()

    return run


@pytest.fixture
def wav(recording, tmp_path):
    def write(source, name="a.wav", guano=None):
        soundfile.write(path := tmp_path / name, recording(source), 48000)
        if guano:
            text = f"GUANO|Version: 1.0\n{guano}\n".encode().ljust(100)
            data = path.read_bytes() + b"guan" + struct.pack("<I", len(text)) + text
            path.write_bytes(data[:4] + struct.pack("<I", len(data) - 8) + data[8:])
        return path

    return write


def names(printed):
    return {json.loads(line)["common_name"] for line in printed.out.splitlines()}


def test_analyze_says_once_that_it_considers_the_whole_world(run, wav):
    files = wav(THRUSH), wav(CUCKOO, "b.wav")
    printed = run("analyze", *files, "--format", "jsonl", "--jobs", "1")
    assert (names(printed), printed.err.count("whole world")) == ({"Song Thrush", "Common Cuckoo"}, 1)
    printed = run(
        "analyze", *files, "--format", "jsonl", "--jobs", "1", "--location", "46.5,6", "--language", "de"
    )
    assert (names(printed), "whole world" in printed.err) == ({"Singdrossel", "Kuckuck"}, False)


@pytest.mark.parametrize(
    ("guano", "options", "found"),
    [
        ("Loc Position: 46.5 6.0\nTimestamp: 2026-05-20T06:00:00", [], True),
        ("Loc Position: 46.5 6.0\nTimestamp: 2026-01-10T06:00:00", [], False),
        ("Loc Position: 46.5 6.0\nTimestamp: 2026-01-10T06:00:00", ["--species", "Kuckuck"], True),
        ("Loc Position: 40.0 -83.0", [], False),
        ("Loc Position: 40.0 -83.0", ["--min-confidence", "0.1"], False),
        ("Loc Position: 40.0 -83.0", ["--location", "46.5,6"], True),
        ("Loc Position: 0.000 0.000", [], True),
        ("", ["--location", "-41.3,174.8"], False),
    ],
)
def test_a_recordings_position_and_week_limit_its_birds(run, wav, guano, options, found):
    printed = run("analyze", wav(CUCKOO, guano=guano), "--format", "jsonl", *options)
    assert ("Common Cuckoo" in names(printed)) == found


def test_identify_and_species_list_the_same_local_birds(run, wav):
    scores = json.loads(run("identify", wav(THRUSH), "--format", "jsonl", "--location", "46.5,6").out)[
        "scores"
    ]
    listed = run("species", "--location", "46.5,6", "--language", "fr").out.splitlines()[1:]
    assert (next(iter(scores)), len(scores)) == ("Turdus philomelos", len(listed))
    assert any(line.startswith("Grive musicienne") for line in listed) and "Icterus galbula" not in scores


def test_a_results_folder_resumes_and_refuses_another_location(run, wav, tmp_path):
    call = "analyze", wav(THRUSH), "-o", tmp_path / "results", "--format", "raven", "--location"
    run(*call, "46.5,6")
    assert "1 of 1 file already done" in run(*call, "46.5,6", "--language", "en").err
    assert "location" in run(*call, "40,-83", status=2).err
    assert "Song Thrush" in next((tmp_path / "results").glob("*.txt")).read_text()


def test_evaluate_measures_the_species_that_it_meets(run, wav, tmp_path):
    wav(THRUSH), wav(CUCKOO, "b.wav")
    (tmp_path / "list.csv").write_text("path,species\na.wav,Turdus philomelos\nb.wav,Cuculus canorus\n")
    result = json.loads(run("evaluate", tmp_path / "list.csv", "--format", "json", "--jobs", "1").out)
    assert (result["recall"]["count"], result["top1"]["count"], len(result["species"])) == (2, 2, 2)


def test_the_other_commands_take_the_bundle(run, wav, tmp_path):
    run("plot", wav(CUCKOO), "-o", tmp_path / "a.png")
    run("repertoire", "European Robin", "-o", tmp_path / "b.png")
    assert len(list(tmp_path.glob("*.png"))) == 2
    assert "no elements of Tawny Owl" in run("repertoire", "Tawny Owl", status=2).err
    assert "a.wav" in run("benchmark", tmp_path / "a.wav", "--seconds", "5").out
    assert "Common Cuckoo (Cuculus canorus)" in run("demo", tmp_path / "a.wav", "--speed", "20").out


def test_the_bundled_model_does_not_take_a_song_thrush_in_the_jura_for_an_oriole(wav, capsys):
    assert main(["identify", str(wav(THRUSH)), "--format", "jsonl", "--location", "46.5,6"]) == 0
    scores = json.loads(capsys.readouterr().out)["scores"]
    assert (len(scores), "Icterus galbula" in scores) == (25, False)
    assert main(["species", "--language", "de"]) == 2
    assert "model birdnet" in capsys.readouterr().err
