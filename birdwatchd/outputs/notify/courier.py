"""Runs Apprise in a process of its own, which lives only while there is something to send.

Apprise takes 28 MB, its logs quote the URL, and some of its services can wait for ever.
"""

import logging
import os
import re
import socket
import subprocess
import sys
import time
from typing import Any

import msgspec

from birdwatchd.outputs.causes import cause_of, cause_of_status

IDLE_S = 120.0  # loading Apprise takes a Raspberry Pi some seconds, so it stays for the next bird
ANSWER_S = 120.0
NETWORK_S = 20.0  # Apprise's own 4 s are too few for a clip on a mobile network
MAX_MESSAGE_BYTES = 1 << 17
NICENESS = 10
UNKNOWN_URL = "Apprise cannot use this URL: compare it with its service's page in Apprise's manual"


class Message(msgspec.Struct, frozen=True):
    title: str
    body: str
    warning: bool = False
    clip: str | None = None  # a path
    clip_name: str = ""


class Courier:
    """For one thread. Its process ends when it is dropped."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._running: tuple[subprocess.Popen, socket.socket] | None = None
        self._used = 0.0

    def deliver(self, message: Message | None) -> str | None:
        """Returns why it failed, if it did. With no message, only the URL's form is tried."""
        try:
            if self._running is None:
                ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                ours.settimeout(ANSWER_S)
                with theirs:
                    command = [sys.executable, "-P", "-m", __name__]
                    quiet = subprocess.DEVNULL
                    process = subprocess.Popen(
                        command, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, start_new_session=True
                    )
                self._running = process, ours
            connection = self._running[1]
            connection.send(msgspec.msgpack.encode((self._url, message)))  # arguments would be public
            return msgspec.msgpack.decode(connection.recv(MAX_MESSAGE_BYTES))
        except (OSError, msgspec.DecodeError) as error:
            self.close()
            return cause_of(error) if isinstance(error, OSError) else "Apprise stopped unexpectedly"
        finally:
            self._used = time.monotonic()

    def close_if_idle(self) -> None:
        if time.monotonic() > self._used + IDLE_S:
            self.close()

    def close(self) -> None:
        if self._running:
            process, connection = self._running
            self._running = None
            connection.close()
            process.kill()
            process.wait()

    __del__ = close


class _CauseFinder(logging.Handler):
    """Apprise says only that it failed. It logs while it handles the exception, and urllib3 logs the status."""

    cause: str | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("urllib3"):
            if status := re.search(r'HTTP/[\d.]+" ([345]\d\d) ', record.getMessage()):
                self.cause = cause_of_status(int(status[1]))
        elif record.levelno >= logging.WARNING and (error := sys.exception()):
            self.cause = cause_of(error)


def _notify(url: str, message: Message | None) -> str | None:
    import apprise
    from apprise.attachment.file import AttachFile

    # Without these, a phone would fetch Apprise's logo from GitHub for each bird.
    looks: dict[str, Any] = {
        "app_id": "birdwatchd",
        "app_desc": "birdwatchd",
        "image_url_mask": "",
        "image_url_logo": "",
    }
    services = apprise.Apprise(asset=apprise.AppriseAsset(**looks))
    if not services.add([url]):
        return UNKNOWN_URL
    if message is None:
        return None
    for service in services:
        service.socket_connect_timeout = max(service.socket_connect_timeout, NETWORK_S)
        service.socket_read_timeout = max(service.socket_read_timeout, NETWORK_S)
    kind = apprise.NotifyType.WARNING if message.warning else apprise.NotifyType.INFO
    finder = _CauseFinder()
    logging.basicConfig(level=logging.DEBUG, handlers=[finder], force=True)
    clips = [AttachFile(message.clip, name=message.clip_name)] if message.clip else []
    for attach in (*clips, None):  # a server may take text, and no files
        if services.notify(message.body, message.title, kind, apprise.NotifyFormat.TEXT, attach=attach):
            return None
    return finder.cause or "the service did not take the message"


def _serve() -> None:
    os.nice(NICENESS)
    daemon = socket.socket(fileno=sys.stdin.fileno())
    while request := daemon.recv(MAX_MESSAGE_BYTES):
        url, message = msgspec.msgpack.decode(request, type=tuple[str, Message | None])
        daemon.send(msgspec.msgpack.encode(_notify(url, message)))


if __name__ == "__main__":
    _serve()
