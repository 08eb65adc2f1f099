"""The engine with the BirdNET bundle. Labels are the recordists', and plain BirdNET's for the forest."""

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from birdwatchd.audio.files import read_audio
from birdwatchd.detection.birdnet.recogniser import ELEMENTS
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.scope import Scope
from birdwatchd.models.species import Target
from birdwatchd.place import Location

RATE = 48000
JURA, OHIO = Scope(location=Location(46.5, 6.0), week=20), Scope(location=Location(40, -83))
THRUSH, OWL = "Turdus_philomelos_XC146756", "Bubo_bubo_XC410857"


def detect(model, samples, scope=JURA, rate=RATE, cuts=()):
    return list(Engine(model, rate, scope).run(np.split(samples.astype(np.float32), cuts)))


def names(detections):
    return {one.species.common_name for one in detections}


def hiss(seconds, level=1e-3):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)


def after_quiet(samples, seconds=10):
    """So that only a trigger can bring a look, and not the one with which all audio begins."""
    return np.pad(samples, (seconds * RATE, 0)) + hiss(seconds + len(samples) / RATE, samples.std() / 30)


@pytest.fixture(scope="module")
def chorus(recording):
    clips = [recording(f"S4A03895_20190522_{time}") for time in ("041500", "063000")]
    return soxr.resample(np.concatenate(clips), RATE, 44100)


@settings(max_examples=6)
@given(st.lists(st.integers(0, 20 * 44100), max_size=300).map(sorted))
def test_detections_do_not_depend_on_how_the_audio_is_cut(birdnet, chorus, cuts):
    whole = detect(birdnet, chorus, rate=44100)
    assert {"Boreal Owl", "Crested Tit"} <= names(whole)
    assert detect(birdnet, chorus, rate=44100, cuts=cuts) == whole


def test_a_song_is_announced_within_two_seconds_with_its_notes(birdnet, recording):
    engine, samples = Engine(birdnet, RATE, JURA), after_quiet(recording(THRUSH))
    first = next(one for block in np.array_split(samples, 250) for one in engine.process(block))
    assert (first.species.common_name, first.start_s) == ("Song Thrush", pytest.approx(10.2, abs=0.2))
    assert engine.position_s - first.start_s < 2
    assert len(first.notes) > 3 and {note.element for note in first.notes} == {None}
    assert 0.5 < first.birdnet_confidence <= 1 and first.score > 3


def test_a_species_with_an_element_model_has_it_fused_in_and_its_notes_typed(birdnet, song):
    engine, cues = Engine(birdnet, RATE, JURA), []
    engine.on_candidate = lambda one: cues.append(
        (birdnet.species[one.species].common_name, one.cues[ELEMENTS])
    )
    samples = song("Certhia familiaris")
    found = list(engine.run([samples + hiss(len(samples) / RATE, 3 * samples.std())])) + detect(
        birdnet, samples
    )
    own = [one for one in found if one.species.common_name == "Eurasian Treecreeper"]
    assert own and all(isinstance(note.element, int) for one in own for note in one.notes)
    assert max(cue for name, cue in cues if name == "Eurasian Treecreeper") > 0


@pytest.mark.parametrize(
    ("name", "species"),
    [
        (OWL, "Eurasian Eagle-Owl"),
        ("Cuculus_canorus_XC37447", "Common Cuckoo"),
        ("Columba_palumbus_XC130993", "Common Wood-Pigeon"),
    ],
)
def test_a_bird_below_the_trackers_band_is_found_by_the_second_trigger(birdnet, recording, name, species):
    low = soxr.resample(soxr.resample(recording(name), RATE, 2400), 2400, RATE)
    found = [one for one in detect(birdnet, after_quiet(low)) if one.species.common_name == species]
    assert found and all(one.start_s > 9 and 100 < one.low_hz < one.high_hz < 1400 for one in found)
    assert not any(one.notes for one in found)


def test_an_owl_does_not_get_the_notes_of_a_bird_that_sings_over_it(birdnet, recording):
    owl, thrush = (samples[: 14 * RATE] / samples.std() for samples in map(recording, (OWL, THRUSH)))
    bands = {
        one.species.common_name: (one.low_hz, one.high_hz) for one in detect(birdnet, (owl + thrush / 3) / 30)
    }
    assert bands["Eurasian Eagle-Owl"][1] < 1400 < bands["Song Thrush"][0]


@pytest.mark.parametrize(
    "name", ["ambientsounds_heavy-rain", "ambientsounds_wind", "*summer-night", "*city", "*_waves"]
)
def test_weather_traffic_and_crickets_do_not_hold_the_triggers_open(birdnet, recording, name):
    engine = Engine(birdnet, RATE, JURA)
    assert list(engine.run([np.resize(recording(name), 300 * RATE)])) == []
    assert engine.budget.looks <= 25  # of the 100 that plain BirdNET takes


def test_a_bird_is_still_found_in_rain_that_the_triggers_have_got_used_to(birdnet, recording):
    rain, thrush = np.resize(recording("ambientsounds_heavy-rain"), 135 * RATE), recording(THRUSH)
    rain[-len(thrush) :] += 4 * thrush * rain.std() / thrush.std()
    assert names(detect(birdnet, rain)) == {"Song Thrush"}


def test_a_bird_that_is_not_listened_for_does_not_hide_the_next_one(birdnet, recording, shared):
    cardinal = read_audio(shared / "corpus/targets/Cardinalis_cardinalis/XC140466.opus", RATE)
    found = detect(birdnet, np.concatenate([np.resize(cardinal, 30 * RATE), np.tile(recording(THRUSH), 3)]))
    assert min(one.start_s for one in found if one.species.common_name == "Song Thrush") < 30 + 20


def test_a_loud_owl_is_found_just_after_a_song_that_has_used_the_looks_up(birdnet, recording):
    owl = recording("Strix_uralensis")
    samples = np.concatenate([np.tile(recording(THRUSH), 8), np.resize(owl[9 * RATE :], 3 * RATE), owl])
    assert "Ural Owl" in names(detect(birdnet, samples, Scope(location=Location(60, 25))))


def test_skipped_looks_leave_the_station_as_keen_as_it_was(birdnet, recording):
    engine, thrush = Engine(birdnet, RATE, JURA), recording(THRUSH)
    engine.budget.least_promise = 1
    assert engine.process(thrush) == []
    engine.budget.least_promise = 0
    assert names(engine.process(thrush[: 5 * RATE])) == {"Song Thrush"}


def test_the_looks_have_a_limit_whatever_is_heard(birdnet, recording):
    engine = Engine(birdnet, RATE, JURA)
    list(engine.run([np.resize(recording("S4A03895_20190522_063000"), 180 * RATE)]))
    assert 10 < engine.budget.looks <= 10 + 180 / 7.5


def test_a_bird_out_of_range_or_season_is_reported_only_as_a_target(birdnet, recording):
    cuckoo, winter = recording("Cuculus_canorus_XC37447"), Scope(location=JURA.location, week=2)
    assert "Common Cuckoo" in names(detect(birdnet, cuckoo))
    for scope in (OHIO, winter):
        assert "Common Cuckoo" not in names(detect(birdnet, cuckoo, scope))
        wanted = Scope((Target("Kuckuck"),), scope.location, scope.week, language="fr")
        assert names(detect(birdnet, cuckoo, wanted)) == {"Coucou gris"}


def test_dogs_and_people_are_never_detections_and_other_animals_only_as_targets(birdnet, recording):
    sounds = np.concatenate([recording(name) for name in ("*pibble", "ljspeech_LJ001-0004")])
    engine = Engine(birdnet, RATE, Scope(min_confidence=0), ranking=True)
    heard = names(engine.run([sounds]))
    assert heard and not heard & {"Dog", "Human vocal", "Gray Wolf", "Coyote"}
    assert len(engine.scores()) == 6421
    assert names(detect(birdnet, sounds, Scope((Target("Gray Wolf", 0.02),)))) == {"Gray Wolf"}


def test_after_a_gap_a_song_is_judged_as_if_nothing_had_come_before(birdnet, recording):
    engine, thrush = Engine(birdnet, RATE, JURA), recording(THRUSH)
    list(engine.run([recording("Turdus_philomelos_XC964826")[: 5 * RATE]]))
    after, alone = list(engine.run([thrush])), detect(birdnet, thrush)
    assert (
        [(one.confidence, one.notes) for one in after] == [(one.confidence, one.notes) for one in alone] != []
    )


def test_a_station_that_is_behind_skips_the_least_promising_looks_first(birdnet, recording):
    def run(least_promise):
        engine = Engine(birdnet, RATE, JURA)
        engine.budget.least_promise = least_promise
        found = engine.run([recording("S4A03895_20190522_020000"), after_quiet(recording(THRUSH)) / 10])
        return names(found), engine.budget.skipped > 0

    assert run(0) == ({"Tawny Owl", "Song Thrush"}, False)
    assert run(0.5) == ({"Song Thrush"}, True)
    assert run(1) == (set(), True)


@pytest.mark.parametrize("seconds", [0, 0.01, 0.4, 12])
@pytest.mark.parametrize("value", [0, 0.3, np.nan, np.inf, None])
def test_silence_and_broken_samples_are_no_bird(birdnet, seconds, value):
    samples = hiss(seconds) if value is None else np.full(round(seconds * RATE), value, np.float32)
    assert detect(birdnet, samples, Scope()) == []


def test_a_cuckoo_is_not_made_of_a_thrushs_notes_and_a_faint_dove_under_them_is_found(birdnet, recording):
    dawn = recording("S4A03895_20190522_053000")
    assert "Common Cuckoo" not in names(detect(birdnet, dawn))
    dove = np.resize(recording("Streptopelia_decaocto"), len(dawn))
    assert "Eurasian Collared-Dove" in names(detect(birdnet, dawn + dove * dawn.std() / dove.std() / 4))
