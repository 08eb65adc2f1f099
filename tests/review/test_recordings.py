"""Sound and pictures from a results folder's recordings, and the command that serves them."""

import io
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import requests
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from birdwatchd.audio.files import read_audio
from birdwatchd.cli.main import main
from birdwatchd.detection.records import Bout, Note, Song
from birdwatchd.playback import sonogram
from birdwatchd.playback.sounds import LONGEST_S, NoSoundError, Sound, Sounds, parts_of
from birdwatchd.store.queries import open_history
from birdwatchd.web.server import create_app
from birdwatchd.web.settings import PageSettings
from tests.store.stored import ROBIN

RATE = 48_000


def analyse(samples, folder):
    soundfile.write(folder / "wood.wav", samples, RATE)
    assert main(["analyze", str(folder / "wood.wav"), "-o", str(folder / "results"), "--format", "csv"]) == 0
    return folder / "results"


def sound_of(folder, model=None):
    with open_history(folder) as history:
        row = max(history.detections(), key=lambda one: one.duration_s)
        details = history.details(row)
        return Sounds(folder, model).of(history, row, details), details.bout


@pytest.fixture(scope="module")
def chaffinch(recording):
    return recording("Fringilla_coelebs/XC113679")[: 20 * RATE]


def test_only_the_bouts_own_note_is_traced_and_the_trace_lies_on_the_picture():
    hz = np.zeros(3 * RATE)
    hz[RATE : RATE + 14_400], hz[2 * RATE : 2 * RATE + 14_400] = np.linspace(3000, 6000, 14_400), 5000
    samples = 9000 * (hz > 0) * np.sin(2 * np.pi * hz.cumsum() / RATE)
    sound = Sound((samples + np.random.default_rng(0).normal(0, 50, len(hz))).astype(np.int16), RATE, -1.0)
    bout = Bout(ROBIN, "m", 0, 0.3, 0.9, 3, 3000, 6000, (Note(0, 0.3, 3000, 6000, 1),))
    ((start_ms, pitch),) = sonogram.contours(sound, bout)
    assert (
        len(pitch) > 280 and abs(pitch - (3000 + 10 * (start_ms - 1000 + np.arange(len(pitch))))).max() < 100
    )
    picture = sonogram.draw(sound, bout)
    greys = np.array(Image.open(io.BytesIO(picture.image)))
    column = greys[:, round(1.15 / 3 * greys.shape[1])]
    darkest = np.flatnonzero(column < 40).mean() / len(column)
    assert (1 - darkest) * picture.top_hz == pytest.approx(4500, abs=100)


@given(st.lists(st.tuples(st.floats(0.7, 8), st.floats(0.02, 40)), min_size=1, max_size=20))
def test_every_moment_of_song_is_in_a_part_and_no_part_is_long(pauses_and_lengths):
    edges = np.cumsum(pauses_and_lengths).reshape(-1, 2) - pauses_and_lengths[0][0]
    songs = tuple(Song(start, end - start, 2000, 4000, 1) for start, end in edges.tolist())
    parts = np.array(parts_of(Bout(ROBIN, "m", 0, edges.max(), 0.9, 3, 2000, 4000, (), songs=songs)))
    moments = np.linspace(*edges.T, 50).reshape(-1, 1)
    assert np.diff(parts).max() <= LONGEST_S + 1e-9
    assert ((parts[:, 0] < moments) & (moments < parts[:, 1])).any(1).all()


def test_sound_is_cut_from_its_own_recording_and_from_no_other(chaffinch, tmp_path):
    folder = analyse(chaffinch, tmp_path)
    sound, bout = sound_of(folder)
    original = chaffinch[round((bout.start_s + sound.offset_s) * RATE) :][: len(sound.pcm)]
    assert np.corrcoef(np.diff(original), np.diff(sound.pcm.astype(float)))[0, 1] > 0.95
    with pytest.raises(NoSoundError, match="searched for voices, which needs --model"):
        sound_of(folder, tmp_path / "gone.model")
    soundfile.write(tmp_path / "wood.wav", chaffinch[::-1], RATE)  # the next card, with the same names
    with pytest.raises(NoSoundError, match=r"no longer at .*wood\.wav"):
        sound_of(folder)


def test_a_voice_in_a_recording_is_neither_shown_nor_played_nor_offered(chaffinch, tmp_path):
    subprocess.run(["espeak-ng", "-w", tmp_path / "words.wav", "is that the one over here"], check=True)
    words = np.resize(read_audio(tmp_path / "words.wav", RATE), len(chaffinch))
    folder = analyse(chaffinch / 2 + words * chaffinch.std() / words.std() / 6, tmp_path)
    client = create_app(PageSettings(str(folder), "wood")).test_client()
    with open_history(folder) as history:
        row = next(history.detections())
    for path in (f"/figure?id={row.id}", f"/detection?id={row.id}&part=0", "/review", f"/clips/{row.id}.wav"):
        text = client.get(path).text
        assert "human voice" in text and "image/jpeg" not in text and "data-sound" not in text


def test_the_learn_button_learns_from_a_verdict_and_is_undone(chaffinch, tmp_path):
    folder = analyse(chaffinch, tmp_path)
    client = create_app(PageSettings(str(folder), "wood")).test_client()
    with open_history(folder) as history:
        client.post("/verdict", data={"id": next(history.detections()).id, "verdict": "right"})

    def press(task):
        client.post("/learning", data={"task": task})
        while "<progress" in (text := client.get("/learning").text):
            time.sleep(0.1)
        return text

    assert "it learnt from 1 verdict" in press("learn") and (folder / "learnt.model").exists()
    assert "Nothing has been learnt" in press("undo")


def test_review_serves_a_folder_and_its_table_follows_the_verdicts(chaffinch, tmp_path):
    folder = shutil.move(analyse(chaffinch, tmp_path), tmp_path / "moved")
    command = [sys.executable, "-m", "birdwatchd", "review", folder, "--port", "0"]
    with open_history(folder) as history:
        rows = list(history.detections())
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, requests.Session() as web:
        try:
            url, web.trust_env = server.stdout.readline().strip(), False
            assert "Common Chaffinch" in web.get(url).text  # though the recording has no date
            assert "wood.wav at 0:0" in web.post(f"{url}verdict", {"id": rows[0].id, "verdict": "wrong"}).text
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0 and (folder / "detections.csv").read_text().count("\n") == len(rows)
