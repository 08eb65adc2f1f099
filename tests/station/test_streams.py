"""HTTP and RTSP sources, served on loopback."""

import base64
import socket
import socketserver
import ssl
import struct
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from birdwatchd.detection.engine import Engine
from tests.station.rig import wait_for

LOGIN = "bird:s3cret"
PACKET_FRAMES = 600
SPEED = 4
SESSION = """v=0
o=- 0 0 IN IP4 127.0.0.1
s=camera
t=0 0
m=video 0 RTP/AVP 97
a=rtpmap:97 H264/90000
a=control:video
m=audio 0 RTP/AVP 96
a=rtpmap:96 L16/48000/1
a=control:audio
"""
ENDLESS_WAV = b"RIFF\xff\xff\xff\xffWAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 1, 48000, 96000, 2, 16)
ENDLESS_WAV += b"data\xff\xff\xff\xff"


class Camera(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            while request := self.rfile.readline().decode():
                self.server.requests.append(request)
                lines = iter(lambda: self.rfile.readline().decode().strip(), "")
                self.answer(request.split()[0], dict(line.split(": ", 1) for line in lines))

    def answer(self, method, headers):
        protocol = "HTTP/1.0" if method == "GET" else "RTSP/1.0"

        def reply(status, *lines, body=""):
            head = [f"{protocol} {status}", f"CSeq: {headers.get('CSeq')}", *lines, "", body]
            self.wfile.write("\r\n".join(head).encode())

        if headers.get("Authorization") != "Basic " + base64.b64encode(LOGIN.encode()).decode():
            reply("401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"', "Content-Length: 0")
        elif method == "DESCRIBE":
            reply("200 OK", "Content-Type: application/sdp", f"Content-Length: {len(SESSION)}", body=SESSION)
        else:
            reply("200 OK", "Session: 1", "Transport: RTP/AVP/TCP;unicast;interleaved=0-1")
            if method in ("GET", "PLAY"):
                self.stream(rtp=method == "PLAY")

    def stream(self, rtp):
        self.wfile.write(b"" if rtp else ENDLESS_WAV)
        for count in range(self.server.packets):
            pcm = self.server.pcm.take(range(count * PACKET_FRAMES, (count + 1) * PACKET_FRAMES), mode="wrap")
            header = struct.pack(">cBHBBHII", b"$", 0, 12 + pcm.nbytes, 0x80, 96, count, count * len(pcm), 1)
            self.wfile.write(header + pcm.byteswap().tobytes() if rtp else pcm.tobytes())
            time.sleep(PACKET_FRAMES / 48000 / SPEED)
            if self.server.freeze.is_set():
                self.server.freeze.clear()
                self.rfile.read()  # holds the connection open until the other end gives up
                break
        self.connection.shutdown(socket.SHUT_WR)


@pytest.fixture
def camera(song):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Camera) as server:
        server.daemon_threads = True
        server.pcm, server.requests, server.freeze = (
            (song.samples * 32767).astype(np.int16),
            [],
            threading.Event(),
        )
        server.packets = 10**6
        server.place = f"127.0.0.1:{server.server_address[1]}/live"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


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
    assert station.log.index(f"heard {song.name}") < station.log.index("missing")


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
