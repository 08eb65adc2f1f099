import itertools

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from birdwatchd.audio.channels import Mixer
from birdwatchd.cli.main import main
from birdwatchd.detection.channels import ChannelEngine
from birdwatchd.detection.records import Alert, Bout

RATE, COUNT = 48_000, 10 * 48_000
CISTICOLA, CHIFFCHAFF = "Cisticola juncidis", "Phylloscopus collybita"


@pytest.fixture(scope="module")
def birds(recording):
    return recording("Cisticola_juncidis/XC146954")[:COUNT], recording("Phylloscopus_collybita/XC324506")[
        :COUNT
    ]


def hiss(level, seed=0):
    return level * np.random.default_rng(seed).standard_normal(COUNT, np.float32)


def bouts(model, *channels, blocks=1):
    return list(ChannelEngine(model, RATE).run(np.array_split(np.column_stack(channels), blocks)))


def test_the_best_channel_is_kept_beside_an_inverted_twin_or_failed_microphones(model, birds):
    bird = birds[1]
    (alone,) = bouts(model, bird)
    for channels in [(bird, -bird), (hiss(0.3), bird), (0 * bird, hiss(0.1), bird, hiss(0.01, 1))]:
        (found,) = bouts(model, *channels)
        assert (found.species, found.end_s) == (alone.species, pytest.approx(alone.end_s, abs=0.3))


def test_two_birds_at_once_are_found_on_their_channels_however_the_audio_is_cut(model, birds):
    found = bouts(model, *birds)
    assert sorted(one.scientific_name for one in found) == [CISTICOLA, CHIFFCHAFF]
    assert sorted(one.number for one in found) == [1, 2]
    ends = [
        {one.scientific_name: one.end_s for one in these}
        for these in (found, bouts(model, *birds, blocks=97))
    ]
    assert (
        ends[0]
        == ends[1]
        == {
            one.scientific_name: pytest.approx(one.end_s, abs=0.3)
            for bird in birds
            for one in bouts(model, bird)
        }
    )


def test_a_species_on_two_channels_at_once_has_one_alert_and_one_bout(model, birds):
    engine, events, apart = (
        ChannelEngine(model, RATE),
        [],
        np.column_stack([birds[0], np.roll(birds[0], RATE // 3)]),
    )
    engine.keeps_audio = True
    for block in np.array_split(apart, 20):
        events += engine.process(block)
    assert len(engine.open_bouts()) == 1
    clip = engine.audio(5, 9)
    assert all(abs(np.corrcoef(clip, channel[5 * RATE : 9 * RATE])[0, 1]) > 0.5 for channel in apart.T)
    events += engine.flush()
    assert [(type(one), one.number) for one in events] == [(Alert, 1), (Bout, 1)]
    assert all(a.offset_s + a.duration_s <= b.offset_s for a, b in itertools.pairwise(events[1].songs))


@given(st.sampled_from([8000, 22_050, 48_000, 192_000]), st.integers(2, 5), st.lists(st.integers(0, 30_000)))
def test_the_mix_keeps_its_length_and_does_not_depend_on_the_blocks(rate, channels, cuts):
    frames = np.random.default_rng(0).standard_normal((30_000, channels), np.float32) / 100
    frames[20_000:24_000, -1] += np.sin(np.arange(4000) / 2)

    def mixed(blocks):
        mixer = Mixer(rate, channels)
        return np.concatenate([*map(mixer.process, blocks), mixer.flush()])

    assert len(whole := mixed([frames])) == len(frames)
    assert np.array_equal(mixed(np.split(frames, sorted(cuts))), whole)


def test_a_channel_can_be_pinned(birds, tmp_path, capsys):
    soundfile.write(path := str(tmp_path / "a.wav"), np.column_stack(birds), RATE)
    assert main(["analyze", path, "--channel", "2", "--format", "raven"]) == 0
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()[1:]]
    assert {(row[2], row[8]) for row in rows} == {("2", CHIFFCHAFF)}
    assert main(["analyze", path, "--channel", "3"]) == 1
    assert "has no channel 3, but only 2" in capsys.readouterr().err
