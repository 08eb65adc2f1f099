"""A camera on loopback, which serves its sound over RTSP and HTTP."""

import base64
import socket
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np

LOGIN = "bird:s3cret"
PACKET_FRAMES = 600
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
ENDLESS_WAV = b"RIFF\xff\xff\xff\xffWAVEfmt " + struct.pack("<IHHIIHH", 16, 3, 1, 48000, 192000, 4, 32)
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

        if headers.get("Authorization") != "Basic " + base64.b64encode(self.server.login.encode()).decode():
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
            part = self.server.samples.take(np.arange(PACKET_FRAMES) + count * PACKET_FRAMES, mode="wrap")
            pcm = (part * 32767).astype(">i2")
            header = struct.pack(">cBHBBHII", b"$", 0, 12 + pcm.nbytes, 0x80, 96, count, count * len(pcm), 1)
            self.wfile.write(header + pcm.tobytes() if rtp else part.astype("<f4").tobytes())
            time.sleep(PACKET_FRAMES / 48000 / self.server.speed)
            if self.server.freeze.is_set():
                self.server.freeze.clear()
                self.rfile.read()  # holds the connection open until the other end gives up
                break
        self.connection.shutdown(socket.SHUT_WR)


@contextmanager
def serve_camera(samples, speed=4):
    """It plays the samples, which are at 48 kHz, over and over."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Camera) as server:
        server.daemon_threads = True
        server.samples, server.speed, server.packets = samples, speed, 10**6
        server.login, server.requests, server.freeze = LOGIN, [], threading.Event()
        server.address = f"127.0.0.1:{server.server_address[1]}"
        server.place = f"{server.address}/live"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()
