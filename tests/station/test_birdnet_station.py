"""The daemon with the BirdNET bundle."""

import json
import signal
import time

import numpy as np
import pytest
import soundfile

from birdwatchd.store.files import clip_path
from tests.station.rig import command, wait_for

JURA = {"latitude": 46.5, "longitude": 6.0}
OWL, THRUSH = "Bubo_bubo_XC410857", "Turdus_philomelos_XC146756"
DISCOVERY = "homeassistant/device/birdwatchd_garden/config"


@pytest.fixture
def placed(station, birdnet_path):
    return station.configure(model=str(birdnet_path), location=JURA)


@pytest.fixture
def wav(tmp_path):
    def write(*parts, name="scene.wav"):
        soundfile.write(tmp_path / name, np.concatenate(parts), 48000)
        return tmp_path / name

    return write


def test_an_owl_and_a_song_thrush_played_to_the_microphone_reach_mosquitto_sub(
    placed, miked, pulse, subscriber, recording, wav
):
    pulse.start()
    miked.start()
    subscriber.source("ok")
    pulse.play(wav(recording(OWL)[: 7 * 48000], recording(THRUSH)))
    wait_for(lambda: subscriber.texts("/detection/turdus_philomelos"))
    owl, thrush = (subscriber.objects(f"/detection/{name}")[0] for name in ("bubo_bubo", "turdus_philomelos"))
    assert (owl["common_name"], owl["elements"], thrush["common_name"]) == (
        "Eurasian Eagle-Owl",
        [],
        "Song Thrush",
    )
    assert owl["high_hz"] < 1400 and owl["birdnet_confidence"] > 0.5
    assert {note["element"] for note in thrush["elements"]} == {None}
    assert miked.stop() == 0


def test_a_station_that_falls_behind_skips_looks_counts_them_and_drops_no_audio(
    placed, miked, pulse, subscriber, recording, wav
):
    pulse.start()
    miked.start()
    subscriber.source("ok")
    pulse.play(wav(recording(THRUSH)))
    miked.signal(signal.SIGSTOP)
    time.sleep(8)
    miked.signal(signal.SIGCONT)
    health = subscriber.health(lambda one: one["skipped_looks"])
    assert (health["drops"], health["sources"]["mic"]["skipped_looks"]) == (0, health["skipped_looks"])
    assert wait_for(subscriber.detections)[0]["common_name"] == "Song Thrush"


def test_a_station_with_neither_location_nor_targets_is_refused(station, birdnet_path):
    station.configure(model=str(birdnet_path))
    for name in ("run", "check"):
        refused = command(name, "--config", station.config_path)
        assert (refused.returncode, "whole world" in refused.stderr, "`location`" in refused.stderr) == (
            2,
            True,
            True,
        )


def test_home_assistant_gets_entities_for_the_birds_that_have_been_heard(
    placed, subscriber, broker, recording, wav
):
    def birds():
        components = json.loads(broker.retained(DISCOVERY))["components"]
        names = [one["name"] for key, one in components.items() if key.startswith("last_heard")]
        return names, components["detection"]["event_types"]

    source = {"file": str(wav(recording(OWL))), "speed": 20}
    placed.start(sources=[source], mqtt={"home_assistant": True}, language="de").wait()
    wait_for(lambda: "offline" in subscriber.texts("/status"))
    assert birds() == (["Uhu last heard"], ["bubo_bubo"])
    topics = [one.topic for one in subscriber.received if "bubo_bubo" in one.text + one.topic]
    assert topics.index(DISCOVERY) < topics.index("birdwatchd/garden/event")

    wav(recording(THRUSH))
    placed.start().wait()
    wait_for(lambda: subscriber.texts("/status").count("offline") == 2)
    assert birds() == (["Uhu last heard", "Singdrossel last heard"], ["bubo_bubo", "turdus_philomelos"])


def test_a_running_station_outlives_its_models_file_and_reloads_to_another_model(
    station, subscriber, birdnet_path, recording, wav, song
):
    (path := station.folder / "birdnet.model").write_bytes(birdnet_path.read_bytes())
    scene = wav(np.zeros(48000 * 8), recording(OWL), np.tile(song.samples, 40))
    station.start(model=str(path), location=JURA, clips=True, sources=[{"file": str(scene), "speed": 10}])
    path.unlink()
    owl = wait_for(subscriber.detections)[0]
    wait_for(clip_path(station.state_dir, owl["id"]).exists)
    station.reload(model=None)
    wait_for(lambda: [one for one in subscriber.detections() if "birdnet_confidence" not in one])


def test_a_clip_keeps_the_band_of_an_owl(placed, recording, wav):
    placed.start(sources=[{"file": str(wav(recording(OWL))), "speed": 20}], clips=True).wait()
    samples, rate = soundfile.read(clip_path(placed.state_dir, placed.rows()[0]["id"]))
    assert rate == 48000
    assert 250 < np.fft.rfftfreq(len(samples), 1 / rate)[abs(np.fft.rfft(samples)).argmax()] < 500


@pytest.mark.parametrize("with_birdnet", [True, False])
def test_no_clip_is_kept_in_which_somebody_speaks(station, birdnet_path, recording, song, wav, with_birdnet):
    bird = recording(THRUSH) if with_birdnet else song.samples
    speech = np.resize(recording("librosa_3436"), len(bird))
    scene = wav(bird + speech * 0.3 * bird.std() / speech.std())
    station.configure(model=str(birdnet_path) if with_birdnet else None, location=JURA)
    station.start(sources=[{"file": str(scene), "speed": 10}], clips=True).wait()
    assert station.rows() and "a human voice is heard" in station.log
    assert not list(station.state_dir.rglob("*.wav"))
