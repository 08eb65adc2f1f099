import msgspec
import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from birdwatchd.audio.ring import Ring
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.light.evidence import judge, phrases_of
from birdwatchd.detection.scope import Scope
from birdwatchd.errors import UsageError
from birdwatchd.models.species import Target
from birdwatchd.place import Location

TIT, TREECREEPER = "Parus major", "Certhia familiaris"


def detect(model, samples, targets=None, rate=48000, cuts=()):
    return list(Engine(model, rate, Scope(targets)).run(np.split(samples, cuts)))


def identify(model, rate, blocks):
    return Engine(model, rate, ranking=True).rank(blocks)


def names(detections):
    return {d.species.scientific_name for d in detections}


@pytest.fixture(scope="module")
def tit(song):
    return song(TIT)


@settings(max_examples=12)
@given(st.lists(st.integers(0, 30 * 48000), max_size=200).map(sorted))
def test_detections_do_not_depend_on_how_the_audio_is_cut(model, tit, cuts):
    whole = detect(model, tit)
    assert names(whole) == {TIT}
    assert detect(model, tit, cuts=cuts) == whole


def test_kept_phrases_give_what_the_engine_gives(model, tit):
    judged = judge(model, phrases_of(model, 48000, tit))
    assert judged.detections == detect(model, tit)
    assert judged.scores == identify(model, 48000, [tit])
    assert max(judged.scores, key=judged.scores.get) == TIT


@pytest.mark.parametrize("species", [TIT, TREECREEPER, "Cisticola juncidis"])
def test_the_shortcuts_name_what_the_exact_computation_names(model, song, species):
    for exact in (False, True):
        engine = Engine(model, 48000, ranking=True, exact=exact)
        assert species in names(engine.run([song(species)]))
        assert max(engine.scores(), key=engine.scores().get) == species


@pytest.mark.parametrize(("rate", "gain"), [(48000, 0.003), (22050, 1), (24000, 1), (96000, 1)])
def test_level_and_sample_rate_change_nothing_that_matters(model, tit, rate, gain):
    found = detect(model, soxr.resample(tit * np.float32(gain), 48000, rate), rate=rate)
    assert names(found) == {TIT}
    assert found[0].start_s == pytest.approx(detect(model, tit)[0].start_s, abs=0.5)


def test_a_detection_comes_while_the_bird_still_sings(model, tit):
    engine = Engine(model, 48000)
    first = next(d for block in np.array_split(tit, len(tit) // 4800) for d in engine.process(block))
    assert 0 < engine.position_s - first.end_s < 1.3
    last = max(note.offset_s + note.duration_s for note in first.notes)
    assert first.start_s + last == pytest.approx(first.end_s)


def test_two_birds_at_once_are_both_reported_with_notes_of_their_own(model, song):
    songs = [song("Turdus merula", 4), song(TREECREEPER)]
    length = min(map(len, songs))
    found = detect(model, sum(one[:length] / np.diff(one).std() for one in songs) / 100)
    pitch = {
        name: np.median([n.high_hz for d in found if d.species.scientific_name == name for n in d.notes])
        for name in names(found)
    }
    assert pitch["Turdus merula"] < 5000 < pitch[TREECREEPER]


def test_targets_narrow_the_species_and_set_their_limits(model, tit):
    best = max(d.score for d in detect(model, tit, [Target(TIT, threshold=0)]))
    assert detect(model, tit, [Target(TREECREEPER)]) == []
    assert detect(model, tit, [Target(TIT, min_confidence=1)]) == []
    assert detect(model, tit, [Target(TIT, threshold=best)])
    assert detect(model, tit, [Target(TIT, threshold=1e6)]) == []
    with pytest.raises(UsageError, match="Did you mean 'Parus major'"):
        Engine(model, 48000, Scope([Target("Parus mayor")]))


@pytest.mark.parametrize("model_id", [None, "another"])
def test_time_runs_on_through_a_reload(model, tit, model_id):
    engine = Engine(model, 48000, Scope([Target(TREECREEPER)]))
    engine.process(np.random.default_rng(0).normal(0, 1e-3, 5 * 48000).astype(np.float32))
    engine.reconfigure(msgspec.structs.replace(model, id=model_id) if model_id else model, Scope())
    first = (engine.process(tit) + engine.flush())[0]
    assert first.model == (model_id or model.id)
    assert 5 <= first.start_s < 5 + detect(model, tit)[0].end_s


def test_after_a_gap_a_song_is_judged_as_if_nothing_had_come_before(model, tit, song):
    cisticola, engine = song("Cisticola juncidis"), Engine(model, 48000)
    list(engine.run([tit[: 7 * 48000]]))
    after, alone = list(engine.run([cisticola])), detect(model, cisticola)
    assert names(alone) == {"Cisticola juncidis"}
    assert [(d.confidence, d.score, d.notes) for d in after] == [
        (d.confidence, d.score, d.notes) for d in alone
    ]
    assert [d.start_s for d in after] == pytest.approx([d.start_s + 7 for d in alone])


def test_the_bundled_model_follows_the_location(model, song):
    vireo, jura, ohio = song("Vireo griseus"), Location(46.5, 6.0), Location(40, -83)
    assert "Vireo griseus" in names(Engine(model, 48000, Scope(location=ohio)).run([vireo]))
    assert "Vireo griseus" not in names(Engine(model, 48000, Scope(location=jura)).run([vireo]))
    assert names(Engine(model, 48000, Scope([Target("Vireo griseus")], jura)).run([vireo])) == {
        "Vireo griseus"
    }


SECONDS = np.arange(12 * 48000) / 48000
HISS = np.random.default_rng(1).normal(0, 0.01, len(SECONDS))


@pytest.mark.parametrize(
    "samples",
    [
        SECONDS[:0],
        SECONDS * 0,
        SECONDS * np.nan,
        HISS,
        HISS + np.sign(np.sin(2 * np.pi * 50 * SECONDS)) / 4,
        HISS + np.sin(2 * np.pi * 4000 * SECONDS) / 4 * (SECONDS > 2),
    ],
    ids=["nothing", "silence", "nan", "hiss", "hum", "tone"],
)
def test_sounds_that_are_no_bird_raise_no_alert(model, samples):
    assert detect(model, samples.astype(np.float32)) == []


def test_silence_has_no_scores(model):
    assert identify(model, 48000, [np.zeros(48000, np.float32)]) == {}


def test_the_engine_returns_the_audio_that_it_was_given_since_the_last_gap(model):
    engine, samples = Engine(model, 48000), HISS.astype(np.float32)
    engine.keeps_audio = True
    list(engine.run([samples]))
    np.testing.assert_array_equal(engine.audio(10, 23), samples[10 * 48000 :])
    engine.process(samples[:48000])
    np.testing.assert_array_equal(engine.audio(10, 23), samples[:48000])


@pytest.mark.parametrize("rate", [22050, 44100, 96000])
def test_the_audio_comes_back_at_48_khz_with_all_of_its_band(model, rate):
    engine, hz = Engine(model, rate), min(0.4 * rate, 20000)
    engine.keeps_audio = True
    engine.process(np.sin(2 * np.pi * hz * np.arange(3 * rate) / rate).astype(np.float32))
    spectrum = abs(np.fft.rfft(engine.audio(1, 2))) / 24000
    assert (spectrum.argmax(), spectrum.max()) == (hz, pytest.approx(1, abs=0.1))


@given(st.lists(st.integers(0, 40), max_size=8), st.integers(-5, 200), st.integers(-5, 200))
def test_the_ring_holds_the_last_samples(sizes, start, end):
    ring, written = Ring(16), np.arange(sum(sizes), dtype=np.float32)
    for block in np.split(written, np.cumsum(sizes, dtype=int)):
        ring.write(block)
    assert ring.read(start, end).tolist() == [n for n in written[-16:].tolist() if start <= n < end]
