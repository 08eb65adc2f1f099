import csv
from pathlib import Path

import numpy as np
import pytest
import soundfile

from birdwatchd.cli.main import main

RATE = 24_000
# The start and end of each note, in kHz. The last two songs differ only in the direction of their notes.
PHRASES = {"A": [(4, 4), (6, 6)], "B": [(3, 5)], "C": [(5, 3)]}


def song(phrase, rng):
    parts, pitch = [], rng.uniform(0.99, 1.01)
    for start, end in phrase * rng.integers(5, 9):
        hz = 1000 * pitch * np.linspace(start, end, round(rng.uniform(0.078, 0.082) * RATE))
        parts += [np.sin(2 * np.pi * hz.cumsum() / RATE) * np.hanning(len(hz)) ** 0.3, np.zeros(RATE // 15)]
    return rng.uniform(0.1, 0.2) * np.concatenate(parts)


def write(path, order):
    rng, pause = np.random.default_rng(len(order)), np.zeros(2 * RATE)
    samples = np.concatenate([part for name in order for part in (pause, song(PHRASES[name], rng))] + [pause])
    soundfile.write(path, samples + rng.normal(0, 1e-3, len(samples)), RATE)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_songs_are_grouped_by_their_notes_across_recordings(capsys):
    write("a.wav", "AABAC")
    write("b.wav", "CBBA")
    assert main(["repertoire", "a.wav", "b.wav", "--format", "csv"]) == 0
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert "".join(row["Type"] for row in rows) == "AABACCBBA"
    assert (rows[5]["File"], float(rows[5]["Start (s)"])) == ("b.wav", pytest.approx(2, abs=0.05))
    assert Path("a.repertoire.png").read_bytes()[1:4] == b"PNG"


def test_a_chaffinch_switches_to_its_second_song(shared, capsys):
    """Its spectrogram shows two songs that begin with a quick trill, and eight that do not."""
    chaffinch = shared / "corpus/targets/Fringilla_coelebs/XC113679.opus"
    assert main(["repertoire", str(chaffinch), "--species", "Chaffinch"]) == 0
    assert capsys.readouterr().out.splitlines()[-1] == "order: A A" + " B" * 8


def test_silence_has_no_songs_and_a_missing_file_is_no_species(capsys):
    write("quiet.wav", "")
    assert main(["repertoire", "quiet.wav", "absent.wav"]) == 1
    err = capsys.readouterr().err
    assert ("absent.wav: No such file" in err, "found no songs" in err, list(Path().glob("*.png"))) == (
        True,
        True,
        [],
    )
