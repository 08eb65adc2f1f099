"""Runs the web page in a process of its own, so that no visitor can stall detection."""

import json
import math
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from birdwatchd.audio.capture.wire import uptime

NICENESS = 10
RESTART_S = 30.0
MAX_HEALTH_BYTES = 1 << 17


class Page:
    def __init__(self, host: str, port: int, state_dir: Path) -> None:
        self._command = [sys.executable, "-P", "-m", __name__, host, str(port), str(state_dir)]
        self._running: tuple[subprocess.Popen, socket.socket] | None = None
        self._started = -math.inf

    def set_health(self, report: dict[str, Any]) -> None:
        """Never blocks. Starts the process if it is not running."""
        if self._running and self._running[0].poll() is not None:
            self.close()
        with suppress(OSError):
            if self._running is None and uptime() > self._started + RESTART_S:
                self._started = uptime()
                ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                with theirs:
                    process = subprocess.Popen(self._command, stdin=theirs.fileno(), start_new_session=True)
                self._running = process, ours
            if self._running:
                self._running[1].send(json.dumps(report).encode(), socket.MSG_DONTWAIT)

    def close(self) -> None:
        if self._running:
            process, connection = self._running
            connection.close()
            process.kill()
            process.wait()
        self._running = None


def _serve(host: str, port: str, state_dir: str) -> None:
    os.nice(NICENESS)
    from birdwatchd.web import serve

    daemon = socket.socket(fileno=sys.stdin.fileno())
    newest = [daemon.recv(MAX_HEALTH_BYTES)]

    def follow() -> None:
        with suppress(ConnectionError):
            while report := daemon.recv(MAX_HEALTH_BYTES):
                newest[0] = report
        os._exit(0)  # the daemon is gone

    threading.Thread(target=follow, daemon=True).start()
    try:
        serve(host, int(port), Path(state_dir), lambda: json.loads(newest[0]))
    except OSError as error:
        sys.exit(f"web: cannot serve on {host}:{port}: {error.strerror}")


if __name__ == "__main__":
    _serve(*sys.argv[1:])
