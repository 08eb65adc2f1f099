"""What the outputs send to, on loopback: ntfy's own server, and one that plays a webhook and BirdWeather."""

import io
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import requests
import soundfile

from birdwatchd.station.demo import LOOPBACK, free_port
from tests.station.rig import Part, accepts, wait_for

TOKEN = "tk_s3cret" + "0" * 23
DETECTION_KEYS = {"timestamp", "lat", "lon", "commonName", "scientificName", "algorithm", "confidence"}


class Ntfy(Part):
    """It takes messages only with TOKEN, and keeps them across a restart."""

    def __init__(self, program, folder):
        self.program, self.folder, self.port = program, folder, free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self.url = f"ntfy://{self.address}/birds?mode=private&token={TOKEN}"

    def start(self, attachments=True):
        settings = {
            "listen-http": self.address,
            "base-url": f"http://{self.address}",
            "cache-file": f"{self.folder}/ntfy-messages.db",
            "auth-file": f"{self.folder}/ntfy-users.db",
            "auth-default-access": "deny-all",
            "auth-users": [f"owner:$2a$10${'a' * 53}:admin"],
            "auth-tokens": [f"owner:{TOKEN}"],
            "attachment-cache-dir": f"{self.folder}/ntfy-files" * attachments,
            "visitor-request-limit-exempt-hosts": LOOPBACK,
            "log-level": "error",
        }
        (self.folder / "ntfy.yml").write_text(json.dumps(settings))
        self.process = subprocess.Popen([self.program, "serve", "--config", self.folder / "ntfy.yml"])
        wait_for(lambda: accepts(self.port))
        return self

    def fetch(self, url):
        answer = requests.get(url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)
        answer.raise_for_status()
        return answer.content

    def messages(self):
        return list(map(json.loads, self.fetch(f"http://{self.address}/birds/json?poll=1").splitlines()))

    def titles(self):
        return [one["title"] for one in self.messages()]


class Request(NamedTuple):
    path: str
    query: dict
    headers: dict
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(url.path, parse_qs(url.query), dict(self.headers), body)
        status, answer = self.server.interfere(request) or self.answer(request)
        if status < 300:
            self.server.taken.append(request)
        self.send_response(status)
        self.end_headers()
        self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

    do_GET = do_POST

    def answer(self, request):
        if request.path == f"/hook/{TOKEN}":
            return 200, ""
        # BirdWeather, as the source of BirdNET-Pi and BirdNET-Go expects it to answer.
        if request.path == f"/stations/{TOKEN}/stats":
            return 200, {"success": True, "detections": 0, "species": 0}
        if request.path == f"/stations/{TOKEN}/soundscapes" and "timestamp" in request.query:
            assert soundfile.info(io.BytesIO(request.body)).format == "FLAC"
            return 201, {"success": True, "soundscape": {"id": len(self.server.taken)}}
        if (
            request.path == f"/stations/{TOKEN}/detections"
            and set(json.loads(request.body)) >= DETECTION_KEYS
        ):
            return 201, {"success": True}
        return 404, {"success": False, "message": f"nothing at {request.path}"}

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """`interfere(request)` may give a status and an answer in place of the right ones."""

    def __init__(self):
        super().__init__((LOOPBACK, 0), _Handler)
        self.taken, self.interfere = [], lambda _: None
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.webhook = {"url": f"{self.url}/hook/{TOKEN}"}
        self.birdweather = {"url": self.url, "token": TOKEN}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def requests(self, part):
        return [one for one in self.taken if part in one.path]

    def objects(self, part):
        return [json.loads(one.body) for one in self.requests(part)]
