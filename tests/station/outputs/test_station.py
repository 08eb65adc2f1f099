"""A running station with every output on."""

import io
import re
from pathlib import Path

import requests
import soundfile
from prometheus_client.parser import text_string_to_metric_families

from birdwatchd.station.demo import free_port
from tests.station.camera import PACKET_FRAMES, serve_camera
from tests.station.rig import accepts, wait_for


def test_outputs_that_are_down_hold_up_no_other_and_catch_up_after_a_kill(
    station, subscriber, ntfy, receiver, birdnet_path, recording
):
    ntfy.stop()
    receiver.interfere = lambda request: "hook" in request.path and (401, request.path)
    with serve_camera(recording("Bubo_bubo_XC410857")[: 7 * 48_000], speed=8) as camera:
        camera.packets = len(camera.samples) // PACKET_FRAMES  # each connection is one bout
        station.start(
            model=str(birdnet_path),
            location="46.5,6.0",
            sources=[{"url": f"http://{camera.login}@{camera.place}"}],
            clips=True,
            web={"port": (port := free_port())},
            notify={"url": ntfy.url, "events": ["target", "new_species"]},
            webhook=receiver.webhook,
            birdweather=receiver.birdweather,
        )
        wait_for(lambda: len(receiver.objects("detections")) >= 2)
        camera.packets = 0
        report = subscriber.health(
            lambda one: (
                "refused" in one["outputs"]["notify-ntfy"]["state"]
                and one["sources"]["mic"]["state"] == "missing"
            )
        )
        wait_for(lambda: accepts(port))
        scraped = requests.get(f"http://127.0.0.1:{port}/metrics", timeout=60).text
        arguments = [Path(f"/proc/{pid}/cmdline").read_text() for pid in station.pids()]
        station.kill()
        heard = [row["id"] for row in station.rows()]
        ntfy.start()
        receiver.interfere = lambda _: None
        station.start()
        subscriber.health(
            lambda one: (
                one["time"] > report["time"] and not any(part["waiting"] for part in one["outputs"].values())
            )
        )
    assert [one["id"] for one in receiver.objects("hook")] == heard
    (digest,) = ntfy.messages()
    assert digest["message"].startswith(f"Eurasian Eagle-Owl (new here): {len(heard)}, ")
    owl = receiver.objects("detections")[0]
    sound = soundfile.info(io.BytesIO(receiver.taken[owl["soundscapeId"]].body))
    assert owl["scientificName"] == "Bubo bubo"
    assert 0 <= owl["soundscapeStartTime"] < owl["soundscapeEndTime"] <= sound.duration
    assert "401 Unauthorized" in station.log
    assert "s3cret" not in station.log + str(subscriber.received) + str(arguments) + scraped

    families = text_string_to_metric_families(scraped)
    metrics = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert [metrics["birdwatchd_output_up", name] for name in ("mqtt", "birdweather", "webhook")] == [1, 1, 0]
    assert metrics["birdwatchd_bouts_total", "Bubo bubo"] >= 1
    assert metrics["birdwatchd_source_audio_seconds_total", "mic"] > 6


def test_the_daemon_loads_no_library_for_outputs_that_are_off(station, song):
    station.env["PYTHONPROFILEIMPORTTIME"] = "1"
    station.start(sources=[{"file": str(song.once), "speed": 100}]).wait()
    loaded = set(re.findall(r"\| +(\w+)\n", station.log))
    assert loaded & {"numpy", "apprise", "requests", "prometheus_client"} == {"numpy"}
