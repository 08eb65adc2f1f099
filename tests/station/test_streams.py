"""HTTP and RTSP sources, served on loopback."""

import ssl
from pathlib import Path

import pytest

from birdwatchd.detection.engine import Engine
from tests.station.camera import LOGIN, PACKET_FRAMES, serve_camera
from tests.station.rig import wait_for


@pytest.fixture
def camera(song):
    with serve_camera(song.samples) as camera:
        yield camera


def test_http_and_rtsp_are_heard_together_and_a_frozen_one_is_reopened(station, subscriber, camera, song):
    def heard_from():
        return {one["source"] for one in subscriber.detections() if one["common_name"] == song.name}

    def restarts(report):
        return sorted(source["restarts"] for source in report["sources"].values())

    station.start(
        sources=[{"name": kind, "url": f"{kind}://{LOGIN}@{camera.place}"} for kind in ("http", "rtsp")]
    )
    wait_for(lambda: heard_from() == {"http", "rtsp"})
    assert not [request for request in camera.requests if "video" in request]
    arguments = [Path(f"/proc/{pid}/cmdline").read_text() for pid in station.pids()]
    camera.freeze.set()
    report = subscriber.health(lambda one: restarts(one) == [0, 1])
    assert "no audio for" in station.log
    (frozen,) = [name for name, source in report["sources"].items() if source["restarts"]]
    count = len(subscriber.detections())
    wait_for(lambda: frozen in {one["source"] for one in subscriber.detections()[count:]})
    assert "s3cret" not in station.log + str(subscriber.received) + str(arguments)


def test_a_bout_that_a_gap_cuts_short_is_closed_and_reported(station, subscriber, camera, song, model):
    def needs_the_gap(frames):
        engine = Engine(model, 48000)
        return not engine.process(song.samples[:frames]) and engine.flush()

    camera.packets = max(filter(needs_the_gap, range(4800, 4 * 48000, 4800))) // PACKET_FRAMES
    station.start(sources=[{"url": f"http://{LOGIN}@{camera.place}"}])
    wait_for(lambda: "missing" in station.log)
    assert wait_for(subscriber.bouts)[0]["common_name"] == song.name


def test_a_stream_that_refuses_is_retried_ever_more_slowly_and_logged_once(station, subscriber, camera):
    station.start(sources=[{"url": f"http://bird:wrong-s3cret@{camera.place}?token=s3cret"}])
    assert "401" in subscriber.source("missing")["detail"]
    report = subscriber.health(lambda one: one["sources"]["mic"]["restarts"] >= 2)
    assert report["uptime_s"] >= 3
    assert station.log.count("missing") == 1
    assert "s3cret" not in station.log + str(subscriber.received)


@pytest.mark.parametrize(("authority", "state"), [("ca", "ok"), ("stranger", "missing")])
def test_an_encrypted_stream_is_heard_only_if_its_certificate_is_trusted(
    station, subscriber, camera, keys, authority, state
):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys / "server.crt", keys / "server.key")
    camera.get_request = lambda: (context.wrap_socket(camera.socket.accept()[0], server_side=True), None)
    station.env["SSL_CERT_FILE"] = str(keys / f"{authority}.crt")
    station.start(
        sources=[{"name": kind, "url": f"{kind}://{LOGIN}@{camera.place}"} for kind in ("https", "rtsps")]
    )
    for kind in ("https", "rtsps"):
        subscriber.source(state, kind)
    assert bool(camera.requests) == (state == "ok")
