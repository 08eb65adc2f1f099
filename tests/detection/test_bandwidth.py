"""Audio that carries less than the birds' band, as a camera's G.711 does."""

import io

import numpy as np
import pytest
import soundfile
import soxr

from birdwatchd.audio.files import read_audio
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.scope import Scope
from birdwatchd.models.species import Target

RATE = 48000


def g711(samples):
    file = io.BytesIO()
    soundfile.write(file, soxr.resample(samples, RATE, 8000).clip(-1, 1), 8000, "ALAW", format="WAV")
    file.seek(0)
    return soundfile.read(file, dtype="float32")[0]


def in_16_bits(samples):
    return np.round(samples * 32768) / 32768


def names(model, samples, rate):
    return {one.species.scientific_name for one in Engine(model, rate).run([samples])}


@pytest.fixture(scope="module")
def high_songs(shared):
    species = ("Erithacus_rubecula", "Sylvia_atricapilla", "Prunella_modularis")
    files = [file for name in species for file in sorted((shared / "corpus/targets" / name).iterdir())[:4]]
    return [(file.parent.name.replace("_", " "), g711(read_audio(file, RATE)[: 20 * RATE])) for file in files]


@pytest.mark.parametrize("rate", [8000, RATE])
def test_the_lower_edge_of_a_song_is_not_taken_for_another_bird(model, high_songs, rate):
    for species, samples in high_songs:
        assert names(model, in_16_bits(soxr.resample(samples, 8000, rate)), rate) <= {species}


def test_a_bird_within_the_band_is_still_found(model, birdnet, song, recording):
    assert "Acrocephalus arundinaceus" in names(model, g711(song("Acrocephalus arundinaceus")), 8000)
    assert "Bubo bubo" in names(birdnet, g711(recording("Bubo_bubo_XC410857")), 8000)


@pytest.mark.parametrize(("rate", "top_hz"), [(8000, 3900), (11025, 5300), (16000, 7700), (RATE, 10000)])
def test_the_band_is_found_after_resampling(model, recording, rate, top_hz):
    forest, engine = recording("S4A03895_20190522_063000"), Engine(model, RATE)
    engine.process(in_16_bits(soxr.resample(soxr.resample(forest, RATE, rate), rate, RATE)))
    assert engine.top_hz == pytest.approx(top_hz, abs=250)


@pytest.fixture(scope="module")
def narrowing(song):
    samples = song("Acrocephalus arundinaceus")
    narrow = soxr.resample(g711(samples), 8000, RATE)
    return np.concatenate([samples[: 9 * RATE], narrow[9 * RATE : 25 * RATE]])


@pytest.mark.parametrize("pieces", [3, 40, 700])
def test_the_doubt_does_not_depend_on_how_the_audio_is_cut(model, narrowing, pieces):
    heard, cuts = [], np.sort(np.random.default_rng(0).integers(0, len(narrowing), pieces))
    for blocks in ([narrowing], np.split(narrowing, cuts)):
        engine, candidates = Engine(model, RATE), []
        engine.on_candidate = candidates.append
        list(engine.run(blocks))
        heard.append([(one.species, one.at_ms, one.confidence) for one in candidates])
    assert heard[0] == heard[1] and heard[0][-1][1] > 16_000


def test_targets_that_sing_above_the_band_are_named(model, birdnet):
    light = Scope(tuple(map(Target, ["Eurasian Treecreeper", "Great Reed Warbler", "Eurasian Wren"])))
    assert light.unheard(model, 3900) == ["Eurasian Treecreeper", "Eurasian Wren"]
    assert light.unheard(model, 7700) == []
    large = Scope(tuple(map(Target, ["Goldcrest", "Tawny Owl", "Common Cuckoo"])), language="de")
    assert large.unheard(birdnet, 3900) == ["Wintergoldhähnchen"]
    assert "Eurasian Blue Tit" in Scope().unheard(model, 3900)
