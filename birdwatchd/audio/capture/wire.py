"""How a source hands its audio to the daemon: one message a block, on a SOCK_SEQPACKET socket.

A microphone's process imports this, and has to stay small: no numpy, and little else.
"""

import select
import signal
import socket
import struct
import sys
import time
from collections import deque, namedtuple
from collections.abc import Callable

BLOCK_S = 0.1  # a shorter block alerts sooner, and wakes two processes more often
BACKLOG_S = 10  # how far the engine may fall behind before audio is dropped
MAX_AUDIO_BYTES = 1 << 17  # in one message; Linux allows 208 KB by default
SAMPLE_BYTES = 4  # float32, channels interleaved
ORPHAN_S = 60  # a hung source cannot notice that the daemon was killed, so an alarm ends it

AUDIO, AUDIO_AFTER_OVERRUN, ERROR, END = range(4)
# The kind, the channels, the rate, the index of the first frame, and the uptime of the last.
HEADER = struct.Struct("=HHIQd")


class SourceError(Exception):
    """Why a source gives no audio, in words for the user, and without its URL."""


class Request(namedtuple("Request", "address ca_file channel")):
    """What a source's process is to open. Without them, `ca_file` is empty and `channel` is 0."""

    def encode(self) -> bytes:
        return "\0".join(map(str, self)).encode(errors="surrogateescape")

    def check_channel(self, channels: int) -> None:
        if self.channel > channels:
            raise SourceError(f"`channel` is {self.channel}, but it has only {channels}")


def uptime() -> float:
    """Seconds since boot: the same in every process, and unmoved when the clock is set."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def pause_until(due: float) -> None:
    if (early := due - uptime()) > 0:
        # time.sleep fails under libfaketime, with which clock faults are tried.
        select.select((), (), (), early)


def block_frames(rate: int, channels: int, seconds: float = BLOCK_S) -> int:
    return max(1, min(round(seconds * rate), MAX_AUDIO_BYTES // SAMPLE_BYTES // channels))


class Sender:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._backlog: deque[bytes] = deque()
        self._frames = 0

    def queue(self, audio: bytes, rate: int, channels: int, heard: float, kind: int = AUDIO) -> None:
        """Adds a block to the ring. The daemon sees a drop as a jump in the frame index."""
        if len(self._backlog) * block_frames(rate, channels) >= BACKLOG_S * rate:
            # Dropping only the oldest block would keep alerts late, and cut every later song into pieces.
            self._backlog.clear()
        self._backlog.append(HEADER.pack(kind, channels, rate, self._frames, heard) + audio)
        self._frames += len(audio) // (SAMPLE_BYTES * channels)

    def send(self, *, wait: bool) -> None:
        """Sends what the daemon has room for or, with `wait`, everything."""
        while self._backlog:
            try:
                self._connection.send(self._backlog[0], 0 if wait else socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            self._backlog.popleft()

    def run(self, source: Callable[["Sender"], None]) -> None:
        """Runs a source to its end, and tells the daemon how it ended."""
        try:
            try:
                source(self)
                self._backlog.append(HEADER.pack(END, 0, 0, 0, 0))
            except SourceError as error:
                self._backlog.append(HEADER.pack(ERROR, 0, 0, 0, 0) + str(error).encode(errors="replace"))
            self.send(wait=True)
        except ConnectionError:
            pass  # the daemon wants no more
        finally:
            self._connection.close()


def still_alive() -> None:
    signal.alarm(ORPHAN_S)


def serve(source: Callable[[Request, Sender], None]) -> None:
    """The life of a source's process. Its address comes on the socket, since arguments are public."""
    still_alive()
    connection = socket.socket(fileno=sys.stdin.fileno())
    address, ca_file, channel = connection.recv(MAX_AUDIO_BYTES).decode(errors="surrogateescape").split("\0")
    Sender(connection).run(lambda sender: source(Request(address, ca_file, int(channel)), sender))
