import numpy as np
import pytest
import soundfile
from matplotlib.figure import Figure

from birdwatchd.audio.files import read_audio
from birdwatchd.cli.main import main
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.scope import Scope
from birdwatchd.models.elements.scoring import Element
from birdwatchd.models.model import load_model
from birdwatchd.plots.excerpt import read_excerpt
from birdwatchd.plots.recording import draw_recording
from birdwatchd.plots.repertoire import draw_repertoire
from tests.cli.test_analyze import COMMON_NAME, RECORDING

RATE = 48_000


def test_an_excerpt_has_the_detections_of_analyze_and_their_notes_in_colour(model, shared, tmp_path):
    path = tmp_path / "late.wav"
    soundfile.write(path, np.concatenate([np.zeros(70 * RATE), read_audio(shared / RECORDING, RATE)]), RATE)
    excerpt = read_excerpt(path, model, Scope(), 68, 88)
    assert excerpt.detections == [
        d for d in Engine(model, RATE).run([read_audio(path, RATE)]) if d.start_s < 88
    ]
    first = excerpt.detections[0]
    coloured = {round(track.start_s, 3) for track in excerpt.tracks if track.species == first.species}
    assert {round(first.start_s + note.offset_s, 3) for note in first.notes if note.offset_s < 17} <= coloured
    draw_recording(figure := Figure(), excerpt, "title")
    assert [axes.get_xlim() for axes in figure.axes] == [(68, 78), (78, 88)]
    assert COMMON_NAME in figure.legends[0].texts[0].get_text()


def test_a_whistle_is_drawn_at_its_time_and_pitch(tmp_path):
    seconds = np.arange(3 * RATE) / RATE
    whistle = 0.3 * np.sin(2 * np.pi * 5000 * seconds) * (abs(seconds - 2.05) < 0.05)
    soundfile.write(tmp_path / "a.wav", whistle + np.random.default_rng(0).normal(0, 1e-3, 3 * RATE), RATE)
    excerpt = read_excerpt(tmp_path / "a.wav", load_model(), Scope(), 1, 60)
    track = max(excerpt.tracks, key=lambda one: len(one.khz))
    assert (track.start_s, np.median(track.khz)) == pytest.approx((2, 5), abs=0.05)
    draw_recording(figure := Figure(), excerpt, "title")
    image = figure.axes[0].images[0].get_array()
    row, column = np.unravel_index(image.argmax(), image.shape)
    assert (1 + 2 * column / image.shape[1], 12 * row / image.shape[0]) == pytest.approx((2.05, 5), abs=0.1)


def test_elements_are_ranked_by_use_and_keep_their_numbers():
    elements = [Element([3000, 4000], [10, 30], share) for share in (0.5, 0.1, 0.4)]
    draw_repertoire(figure := Figure(), elements, "title")
    *panels, bars = figure.axes
    assert [axes.get_title() for axes in panels] == ["2: 40%", "1: 10%", "0, any other note: 50%"]
    assert panels[0].lines[0].get_xydata().tolist() == [[5, 3], [25, 4]]
    assert [bar.get_height() for bar in bars.patches] == [40, 10, 50]


def test_the_commands_write_pictures_and_name_what_is_wrong(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    soundfile.write("$a_$.wav", np.zeros(RATE), RATE)
    assert main(["plot", "$a_$.wav"]) == main(["repertoire", "european", "robin"]) == 0
    assert capsys.readouterr().out.split() == ["$a_$.birdwatchd.png", "erithacus_rubecula.repertoire.png"]
    assert [path.read_bytes()[1:4] for path in tmp_path.glob("*.png")] == [b"PNG"] * 2
    assert main(["plot", "$a_$.wav", "--start", "1:00"]) == 1
    assert "ends at 1.0 s" in capsys.readouterr().err
    assert main(["plot", "$a_$.wav", "-o", "$a_$.wav"]) == 2
