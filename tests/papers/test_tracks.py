"""The papers' comparisons still fit the trainer."""

import numpy as np
import pytest
import soundfile

from benchmarks.papers import runs, tables, tracks
from birdwatchd.corpus.manifest import Recording
from birdwatchd.tracks import RATE
from birdwatchd.tracks.tracker import TrackerSettings
from birdwatchd.training.data.takes import load_takes
from tests.tracks.signals import add_note, noise


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    """Two species, each with 30 notes in fold 0 and 30 in fold 1."""
    folder, wanted = tmp_path_factory.mktemp("papers"), []
    for number in range(4):
        samples = noise(9000, number)
        for start in range(150, 9000, 300):
            add_note(samples, start, 110, 4000, (2500, 6000)[number % 2], 15)
        soundfile.write(folder / f"{number}.wav", samples, RATE)
        wanted.append((Recording(folder / f"{number}.wav", f"Avis {number % 2}", fold=number // 2), 1))
    return load_takes(wanted, TrackerSettings(), folder, 1)[0]


@pytest.mark.parametrize(
    ("protocol", "sizes"), [("paper", ([20] * 4, [10] * 4)), ("new", ([30] * 2, [30] * 2))]
)
def test_no_segment_both_trains_and_tests(takes, protocol, sizes):
    parts = tracks.split(takes, protocol)
    for part, expected in zip(parts, sizes, strict=True):
        assert [len(take.foreground) for take in part] == pytest.approx(expected, abs=2)
    training, testing = ({(t.file, index) for t in part for index in t.foreground} for part in parts)
    assert not training & testing


@pytest.mark.parametrize("system", ["gmm260", "hmm20", "elements60"])
def test_the_papers_baselines_tell_a_rising_note_from_a_falling_one(takes, system):
    settings = tracks.systems(runs.SIZES["small"])[system]
    arrays = tracks.experiment(system, settings, "new", takes, [])
    scored = tables.Scored(arrays, as_the_engine=False)
    assert len(scored.utterances(1)) == 6
    assert scored.accuracy(1) == 100
    assert all(
        np.isfinite(arrays[name]).all() for name in tracks.DURATIONS if system == tracks.DURATION_SYSTEM
    )
