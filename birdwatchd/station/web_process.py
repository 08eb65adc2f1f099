"""Runs the web page in a process of its own, so that no visitor can stall detection.

The first message to that process is its settings, and each later one is a health report.
"""

import math
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from birdwatchd.audio.capture.wire import uptime
from birdwatchd.errors import BirdwatchError
from birdwatchd.web.settings import PageSettings

if TYPE_CHECKING:
    from birdwatchd.station.config.schema import Config

NICENESS = 10
RESTART_S = 30.0
MAX_MESSAGE_BYTES = 1 << 18


def page_settings(config: "Config") -> PageSettings | None:
    """None if the page is off. Raises UsageError if its password cannot be read."""
    if not (web := config.web):
        return None
    from birdwatchd.outputs.settings import read_secret

    return PageSettings(
        *(str(config.state_dir), config.station, web.host, web.port),
        read_secret("web: password", web.password, web.password_file),
        *(str(config.model) if config.model else None, config.language, config.location, config.timezone),
    )


class Page:
    def __init__(self, settings: PageSettings) -> None:
        self._settings = settings
        self._running: tuple[subprocess.Popen, socket.socket] | None = None
        self._started = -math.inf

    def set_health(self, report: dict[str, Any]) -> None:
        """Never blocks. Starts the process if it is not running."""
        if self._running and self._running[0].poll() is not None:
            self.close()
        with suppress(OSError):
            if self._running is None and uptime() > self._started + RESTART_S:
                self._start()
            if self._running:
                self._running[1].send(msgspec.json.encode([uptime(), report]), socket.MSG_DONTWAIT)

    def _start(self) -> None:
        self._started = uptime()
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        ours.send(msgspec.json.encode(self._settings))
        with theirs:
            command = [sys.executable, "-P", "-m", __name__]
            self._running = subprocess.Popen(command, stdin=theirs.fileno(), start_new_session=True), ours

    def close(self) -> None:
        if self._running:
            process, connection = self._running
            connection.close()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with any learning that it has begun
            process.wait()
        self._running = None


def _serve() -> None:
    os.nice(NICENESS)
    from birdwatchd.web.health import Report
    from birdwatchd.web.server import create_app, create_server, listen

    daemon = socket.socket(fileno=sys.stdin.fileno())
    settings = msgspec.json.decode(daemon.recv(MAX_MESSAGE_BYTES), type=PageSettings)
    newest = [daemon.recv(MAX_MESSAGE_BYTES)]

    def follow() -> None:
        with suppress(ConnectionError):
            while message := daemon.recv(MAX_MESSAGE_BYTES):
                newest[0] = message
        os._exit(0)  # the daemon is gone

    def report() -> Report:
        sent, health = msgspec.json.decode(newest[0])
        return Report(health, uptime() - sent)

    threading.Thread(target=follow, daemon=True).start()
    try:
        create_server(create_app(settings, report), listen(settings.host, settings.port)).run()
    except BirdwatchError as error:
        sys.exit(f"web: {error}")


if __name__ == "__main__":
    _serve()
