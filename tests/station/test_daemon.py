"""The daemon on replayed files: the main path, stopping, reloading and the watchdog."""

import json
import os
import signal
import sys
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from birdwatchd.station.demo import free_port
from birdwatchd.store.files import clip_path
from tests.station.rig import Station, accepts, command, copy_bundled_model, seconds, wait_for

STAMPS = {"id", "station", "source", "start", "end", "clock_synced", "site"}


def without_stamps(payload):
    return {key: value for key, value in payload.items() if key not in STAMPS}


def analyzed(path):
    result = command("analyze", "--format", "jsonl", path)
    return [without_stamps(json.loads(line)) for line in result.stdout.splitlines()]


def test_a_real_recording_gives_the_subscriber_what_analyze_gives(station, subscriber, clear_recording):
    path, species = clear_recording
    assert station.start(sources=[{"file": str(path), "speed": 20}]).wait() == 0
    wait_for(lambda: subscriber.texts("/status") == ["online", "offline"])
    assert [without_stamps(one) for one in subscriber.bouts()] == analyzed(path)
    assert [one["id"] for one in subscriber.bouts()] == subscriber.ids()
    topic = f"birdwatchd/garden/detection/{species.lower().replace(' ', '_')}"
    assert topic in {one.topic for one in subscriber.received}
    assert {one.qos for one in subscriber.received} == {1}
    assert [row["delivery"] for row in station.rows()] == ["sent"] * len(subscriber.ids())


def test_check_health_and_analyze_tell_of_a_narrow_band(station, subscriber, tmp_path):
    path = tmp_path / "camera.wav"
    hiss = soxr.resample(np.random.default_rng(0).normal(0, 0.01, 60 * 8000), 8000, 48000)
    soundfile.write(path, hiss, 48000, "PCM_16")
    station.start(sources=[{"file": str(path), "speed": 4}], targets=["Eurasian Wren", "Great Reed Warbler"])
    source = subscriber.health(lambda one: one["sources"]["mic"]["top_hz"])["sources"]["mic"]
    assert (source["top_hz"], source["cannot_hear"]) == (pytest.approx(3900, abs=150), ["Eurasian Wren"])
    assert "kHz, so it cannot hear Eurasian Wren\n" in command("check", "-c", station.config_path).stdout
    assert "higher birds are missed" in command("analyze", path).stderr


def test_a_file_plays_at_the_pace_of_a_microphone_and_is_stamped_like_one(station, subscriber, song):
    began = time.time()
    station.start(sources=[{"file": str(song.once)}], targets=[song.name])
    heard = wait_for(subscriber.detections)[0]
    arrived = next(one.time for one in subscriber.received if "/detection/" in one.topic)
    assert began + heard["end_s"] < seconds(heard["end"]) <= arrived


def test_a_cooldown_holds_repeats_back_while_the_store_keeps_them(station, subscriber, song):
    sources = [{"file": song.write(station.folder / "song.wav", 12), "speed": 1000}]
    station.start(sources=sources, targets=[song.name], cooldown_s=60).wait()
    wait_for(lambda: "offline" in subscriber.texts("/status"))
    starts = [one["start_s"] for one in subscriber.detections()]
    assert len(starts) >= 3
    assert all(60 <= gap < 80 for gap in np.diff(starts))
    assert sum(row["delivery"] == "held" for row in station.rows()) >= 6


def test_without_a_broker_detections_are_stored_and_nothing_else_is_kept_or_opened(tmp_path, song):
    with Station(tmp_path) as station:
        station.start(sources=[{"file": str(song.often), "speed": 8}])
        wait_for(station.logged_ids)
        pid = station.process.pid
        tables = "".join(Path(f"/proc/{pid}/net/{kind}").read_text() for kind in ("tcp", "udp"))
        links = [str(path.readlink()) for path in Path(f"/proc/{pid}/fd").iterdir()]
        assert not [link for link in links if link.startswith("socket:") and link[8:-1] in tables.split()]
        assert station.stop() == 0
        assert [path.name for path in station.state_dir.iterdir()] == ["detections.db"]
        assert [(row["id"], row["delivery"]) for row in station.rows()] == [
            (one, "local") for one in station.logged_ids()
        ]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_status_is_offline_however_the_daemon_ends(singing, subscriber, broker, number):
    singing.start()
    wait_for(subscriber.detections)
    assert broker.retained("birdwatchd/garden/status") == "online"
    singing.signal(number)
    assert singing.wait() == (0 if number == signal.SIGTERM else -number)
    wait_for(lambda: subscriber.texts("/status")[-1] == "offline")
    assert broker.retained("birdwatchd/garden/status") == "offline"
    assert json.loads(broker.retained("birdwatchd/garden/health"))["outbox_dropped"] == 0


def test_a_second_daemon_on_the_same_state_is_refused_and_the_first_goes_on(singing, subscriber):
    second = command("run", "--config", singing.start().config_path)
    assert second.returncode == 2
    assert f"another birdwatchd is already running on {singing.state_dir}" in second.stderr
    count = len(subscriber.ids())
    wait_for(lambda: len(subscriber.ids()) > count)
    assert subscriber.texts("/status") == ["online"]


def test_a_source_that_fails_leaves_the_others_alone(station, subscriber, song, tmp_path):
    (tmp_path / "bad.wav").write_text("not audio")
    sources = [{"name": "bad", "file": "bad.wav"}, {"name": "good", "file": str(song.once), "speed": 10}]
    assert station.start(sources=sources).wait() == 1
    assert "bad.wav" in subscriber.source("failed", "bad")["detail"]
    subscriber.source("ended", "good")
    assert {one["source"] for one in subscriber.detections()} == {"good"}


def test_new_targets_apply_at_a_reload_with_no_audio_lost(station, subscriber, songs, tmp_path):
    both = np.tile(np.concatenate([one.samples for one in songs]), 20)
    soundfile.write(tmp_path / "both.wav", both, 48000)
    station.start(sources=[{"file": "both.wav", "speed": 60}], targets=[songs[0].name])
    wait_for(subscriber.detections)
    station.reload(targets=[songs[1].name])
    station.wait()
    source = subscriber.source("ended")
    names = [one["common_name"] for one in subscriber.detections()]
    first = names.count(songs[0].name)
    assert names[first:] == [songs[1].name] * (len(names) - first) != []
    assert source["audio_s"] == pytest.approx(len(both) / 48000, abs=0.001)
    assert (source["restarts"], source["drops"]) == (0, 0)
    assert "RELOADING=1" in station.notices()


def test_a_new_model_applies_at_a_reload(singing, subscriber, tmp_path):
    model_id = copy_bundled_model(tmp_path / "other.model")
    singing.start()
    assert wait_for(subscriber.detections)[0]["model"] != model_id
    singing.reload(model="other.model")
    wait_for(lambda: subscriber.detections()[-1]["model"] == model_id)
    assert subscriber.health(lambda one: one["model"] == model_id)["sources"]["mic"]["restarts"] == 0


def test_a_bad_file_at_a_reload_leaves_the_old_settings_and_says_why(singing, subscriber, tmp_path):
    (tmp_path / "bad.model").write_bytes(b"rubbish")
    good = singing.start().config_path.read_text()
    for text, why in [
        (good + "colldown_s: 3\n", "Did you mean `cooldown_s`?"),
        (good + "targets: [European Robbin]\n", "Did you mean 'European Robin'?"),
        (good + "model: bad.model\n", "bad.model"),
        (good.replace("state_dir: state", "state_dir: other"), "needs a restart"),
        ("", "empty"),
    ]:
        singing.config_path.write_text(text)
        singing.reload()
        assert why in singing.log
        subscriber.health(lambda one, why=why: why in (one["config_error"] or ""))
    count = len(subscriber.ids())
    wait_for(lambda: len(subscriber.ids()) > count)
    singing.reload(station="orchard")
    subscriber.health(lambda one: one["station"] == "orchard" and one["config_error"] is None)
    wait_for(lambda: subscriber.texts("garden/status")[-1] == "offline")


HANGS_ON_A_FIFO = """
import sys, os
from birdwatchd.cli.main import main
from birdwatchd.detection.engine import Engine
process = Engine.process
def hanging(self, samples):
    if os.path.exists(os.environ["FIFO"]):
        os.close(os.open(os.environ["FIFO"] + ".reached", os.O_CREAT))
        open(os.environ["FIFO"])
    return process(self, samples)
Engine.process = hanging
sys.exit(main())
"""


def test_a_hung_engine_starves_the_watchdog_and_the_log_shows_where(singing, tmp_path):
    singing.env |= {"WATCHDOG_USEC": "300000", "FIFO": str(tmp_path / "fifo")}
    singing.start(program=(sys.executable, "-c", HANGS_ON_A_FIFO))
    wait_for(lambda: singing.notices().count("WATCHDOG=1") > 3)
    os.mkfifo(tmp_path / "fifo")
    wait_for((tmp_path / "fifo.reached").exists)
    pings = singing.notices().count("WATCHDOG=1")
    time.sleep(1)
    assert singing.notices().count("WATCHDOG=1") == pings
    singing.signal(signal.SIGABRT)  # as systemd does
    singing.wait()
    assert "in hanging" in singing.log


def test_a_missing_broker_and_microphone_do_not_starve_the_watchdog(miked, broker):
    broker.stop()
    miked.env["WATCHDOG_USEC"] = "300000"
    miked.start()
    wait_for(lambda: "source mic: missing" in miked.log and "Connection refused" in miked.log)
    pings = miked.notices().count("WATCHDOG=1")
    wait_for(lambda: miked.notices().count("WATCHDOG=1") > pings + 10)
    assert miked.stop() == 0


def test_clips_hold_the_song_but_not_the_band_of_speech(station, song, model, tmp_path):
    voice = 0.2 * np.sin(2 * np.pi * 300 * np.arange(len(song.samples)) / 48000)
    soundfile.write(tmp_path / "talk.wav", song.samples + voice, 48000)
    station.start(sources=[{"file": "talk.wav", "speed": 10}], clips=True).wait()
    row = station.rows()[0]
    samples, rate = soundfile.read(clip_path(station.state_dir, row["id"]))
    payload = row["payload"]
    assert -1.1 < row["clip_offset_s"] <= 0 and len(samples) / rate > 3
    power, hz = np.abs(np.fft.rfft(samples)) ** 2, np.fft.rfftfreq(len(samples), 1 / rate)
    assert power[hz < 0.85 * model.tracker.low_hz].sum() < 1e-6 * power.sum()
    assert payload["low_hz"] - 200 < hz[power.argmax()] < payload["high_hz"] + 200


def test_the_web_page_runs_only_when_asked_and_a_stuck_one_stalls_nothing(singing, subscriber, song):
    port = free_port()
    assert len(singing.start().pids()) == 1
    wait_for(subscriber.detections)
    singing.reload(web={"port": port})
    wait_for(lambda: accepts(port))
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}"
    ) as page:
        assert song.name in page.read().decode()
    _, page_pid = singing.pids()
    os.kill(page_pid, signal.SIGSTOP)
    count = len(subscriber.ids())
    wait_for(lambda: len(subscriber.ids()) > count + 1)
    os.kill(page_pid, signal.SIGCONT)
    singing.kill()
    wait_for(lambda: not accepts(port))
