"""Finished bouts and their songs, with both models. Scenes are built from real songs at known times."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from birdwatchd.audio.files import read_audio
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.records import Alert, Bout, Encore
from birdwatchd.detection.scope import Scope
from birdwatchd.models.species import Target
from birdwatchd.place import Location

RATE = 48000
CHAFFINCH = "Fringilla coelebs"
JURA = Scope(location=Location(46.5, 6.0), week=20)
ONLY_CHAFFINCH = Scope((Target(CHAFFINCH),))


@pytest.fixture(scope="module", params=["model", "birdnet"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def ten_songs(shared):
    return read_audio(shared / "corpus/targets/Fringilla_coelebs/XC113679.opus", RATE)


@pytest.fixture(scope="module")
def one_song(ten_songs):
    return ten_songs[round(7.45 * RATE) : round(9.65 * RATE)]


def scene(seconds, *placed):
    samples = np.random.default_rng(0).normal(0, 3e-4, round(seconds * RATE)).astype(np.float32)
    for at_s, sound in placed:
        samples[round(at_s * RATE) :][: len(sound)] += sound
    return samples


def spans(bouts):
    songs = [(bout.start_s + song.offset_s, song.duration_s) for bout in bouts for song in bout.songs]
    return np.array([(start, start + duration) for start, duration in songs])


def events(model, samples, scope):
    engine = Engine(model, RATE, scope)
    return engine.process(samples) + engine.flush()


def of_kind(found, kind):
    return [one for one in found if isinstance(one, kind)]


def test_ten_songs_are_one_bout_with_ten_songs(either, ten_songs):
    (bout,) = Engine(either, RATE, ONLY_CHAFFINCH).run([ten_songs])
    ends_in_the_spectrogram = [3.2, 9.6, 16.7, 25.8, 31.0, 37.1, 42.7, 49.5, 54.7, 60.0]
    assert spans([bout])[:, 1] == pytest.approx(ends_in_the_spectrogram, abs=0.35)
    assert (bout.start_s, bout.end_s) == pytest.approx((1.3, 60), abs=0.2)
    assert sum(song.notes for song in bout.songs) == len(bout.notes) > 150
    assert all(bout.low_hz <= song.low_hz < song.high_hz <= bout.high_hz for song in bout.songs)


def test_another_species_between_the_songs_is_left_out(either, one_song, song):
    other = song("Certhia familiaris")
    loudest = np.convolve(np.diff(other)[::16] ** 2, np.ones(2 * RATE // 16), "valid").argmax() * 16
    other = other[loudest : loudest + 2 * RATE]
    other = other * (one_song.std() / other.std())
    starts = np.arange(4, 40, 6)
    samples = scene(44, *((at, one_song) for at in starts), *((at + 3.1, other) for at in starts))
    found = spans(Engine(either, RATE, ONLY_CHAFFINCH).run([samples]))
    assert found == pytest.approx(np.column_stack([starts + 0.05, starts + 2.1]), abs=0.3)


def test_silence_ends_a_bout_and_each_alert_has_its_own(either, one_song):
    engine = Engine(either, RATE, ONLY_CHAFFINCH)
    found = engine.process(scene(50, (4, one_song), (9, one_song), (30, one_song)))
    assert [(type(one), one.number) for one in found] == [(Alert, 1), (Bout, 1), (Alert, 2), (Bout, 2)]
    assert [len(bout.songs) for bout in of_kind(found, Bout)] == [2, 1]
    assert found[1].confidence >= found[0].confidence
    assert engine.flush() == []


def test_a_gap_ends_a_bout_which_until_then_can_be_read_as_it_stands(either, one_song):
    engine, samples = Engine(either, RATE, ONLY_CHAFFINCH), scene(13, (4, one_song), (9, one_song))
    assert not of_kind(engine.process(samples), Bout)
    (standing,) = engine.open_bouts()
    (ended,) = engine.flush()
    assert standing.songs == ended.songs and len(ended.songs) == 2
    assert engine.open_bouts() == []
    assert [bout.start_s for bout in engine.run([samples])] == pytest.approx([17.05], abs=0.2)


def test_only_a_pause_makes_an_encore(either, one_song):
    scope = msgspec.structs.replace(ONLY_CHAFFINCH, min_confidence=0.75, encores=True)
    unbroken = events(either, scene(36, (4, np.tile(one_song, 13))), scope)
    assert [type(one) for one in unbroken] == [Alert, Bout]
    paused = events(either, scene(18, (4, one_song), (12, one_song)), scope)
    assert [one.start_s for one in of_kind(paused, Encore)] == pytest.approx([12.05], abs=0.3)


@pytest.fixture(scope="module")
def medley(recording, song):
    forest = [recording(f"S4A03895_20190522_{time}") for time in ("041500", "050000", "063000")]
    return np.concatenate([*forest, song("Turdus merula", 4)[: 15 * RATE], song("Parus major")[: 10 * RATE]])


@pytest.fixture(scope="module")
def bouts_at(either, medley):
    def run(limit):
        bouts = Engine(either, RATE, msgspec.structs.replace(JURA, min_confidence=limit)).run([medley])
        return [msgspec.structs.replace(bout, number=0) for bout in bouts]

    return run, run(0.2)


@settings(max_examples=5)
@given(st.integers(50, 95))
def test_a_higher_limit_only_leaves_rows_out(bouts_at, percent):
    run, lenient = bouts_at
    kept = [bout for bout in lenient if bout.confidence >= percent / 100]
    assert 0 < len(kept) < len(lenient)
    assert run(percent / 100) == kept


def test_other_birds_are_reported_beside_the_targets_only_if_asked_for(either, medley):
    scope = msgspec.structs.replace(JURA, targets=(Target("Parus major"),))
    names = [
        {bout.species.scientific_name for bout in Engine(either, RATE, one).run([medley[-25 * RATE :]])}
        for one in (scope, msgspec.structs.replace(scope, others=True))
    ]
    assert names[0] == {"Parus major"}
    assert names[1] >= {"Parus major", "Turdus merula"}


def test_notes_are_counted_by_the_minute_whoever_sings_them(model):
    whistle = np.sin(2 * np.pi * np.cumsum(np.linspace(3000, 4000, RATE // 10)) / RATE).astype(np.float32)
    whistle *= np.hanning(len(whistle)) / 10
    engine = Engine(model, RATE)
    engine.process(scene(130, *((at, whistle) for at in (5, 20, 50, 125))))
    assert engine.take_note_counts() == [(0, 3), (1, 0)]
    engine.flush()
    assert engine.take_note_counts() == [(2, 1)]
