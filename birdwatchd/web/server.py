"""HTTP for the page: three kinds of GET, and nothing that changes the station."""

import ipaddress
import os
import re
import socket
import socketserver
import threading
import urllib.parse
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

import msgspec

from birdwatchd.store.files import clip_path
from birdwatchd.web.page import View, render

MAX_CONNECTIONS = 32
_POLICY = "default-src 'none'; style-src 'self'; media-src 'self'; img-src data:; frame-ancestors 'none'"
_LOCAL_DOMAINS = (".local", ".localhost", ".lan", ".home", ".home.arpa", ".internal")


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, host: str, port: int, state_dir: Path, health: Callable[[], dict[str, Any]]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.names = {host.lower(), os.uname().nodename.lower()}
        self.state_dir, self.health = state_dir, health
        self.rendering = threading.Lock()  # one page at a time bounds the memory
        self._slots = threading.BoundedSemaphore(MAX_CONNECTIONS)
        super().__init__((host, port), _Handler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(timeout=_Handler.timeout)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        except ConnectionError:
            pass  # browsers drop a clip once they have enough of it
        finally:
            self._slots.release()

    def answers_to(self, host_header: str) -> bool:
        """A public site can point its own name at this address (DNS rebinding), and must get nothing."""
        name = re.sub(r":\d*$", "", host_header.lower()).strip("[]").removesuffix(".")
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name in self.names or "." not in name or name.endswith(_LOCAL_DOMAINS)
        return True


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if not self.server.answers_to(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN, explain="Use the station's IP address or its .local name")
        elif path == "/":
            self._page(query)
        elif path == "/style.css":
            self._send(Path(__file__).with_name("style.css").read_bytes(), "text/css")
        elif clip := re.fullmatch(r"/clips/([0-9a-f-]{36})\.wav", path):
            self._clip(clip[1])
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    do_HEAD = do_GET

    def _page(self, query: str) -> None:
        try:
            view = msgspec.convert(dict(urllib.parse.parse_qsl(query)), View, strict=False)
        except msgspec.ValidationError as error:
            self.send_error(HTTPStatus.BAD_REQUEST, explain=str(error))
            return
        with self.server.rendering:
            page = render(view, self.server.state_dir, self.server.health())
        self._send(page.encode(errors="replace"), "text/html; charset=utf-8")

    def _clip(self, detection_id: str) -> None:
        try:
            audio = clip_path(self.server.state_dir, detection_id).read_bytes()
        except (OSError, ValueError):
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        # Safari plays nothing from a server that ignores ranges.
        wanted = re.fullmatch(r"bytes=(\d{1,12})-(\d{0,12})", self.headers.get("Range", ""))
        if wanted and (part := audio[int(wanted[1]) : int(wanted[2] or len(audio)) + 1]):
            first = int(wanted[1])
            self._send(part, "audio/wav", f"bytes {first}-{first + len(part) - 1}/{len(audio)}")
        else:
            self._send(audio, "audio/wav")

    def _send(self, body: bytes, content_type: str, content_range: str | None = None) -> None:
        self.send_response(HTTPStatus.PARTIAL_CONTENT if content_range else HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        if content_type == "audio/wav":
            self.send_header("Accept-Ranges", "bytes")
        if content_range:
            self.send_header("Content-Range", content_range)
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-cache")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Visits are not logged: the journal is on an SD card."""


def serve(host: str, port: int, state_dir: Path, health: Callable[[], dict[str, Any]]) -> None:
    """Serves for ever, without waking while nobody asks. Raises OSError if the port cannot be had."""
    with Server(host, port, state_dir, health) as server:
        while True:
            server.handle_request()
