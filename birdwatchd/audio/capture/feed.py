"""The daemon's end of a source: a microphone, a stream or a replayed file, all read in one way."""

import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdwatchd.audio.capture import wire
from birdwatchd.errors import InputError

REAP_S = 0.5  # a process stuck in a USB driver outlives SIGKILL, and must not take the daemon with it


class Timeouts(NamedTuple):
    """In seconds."""

    first_audio: float
    next_audio: float
    longest_retry: float  # from one start to the next
    jitter: float  # how long blocks may keep coming late, with none of them lost


MICROPHONE = Timeouts(first_audio=7, next_audio=3, longest_retry=5, jitter=2)
STREAM = Timeouts(first_audio=20, next_audio=10, longest_retry=30, jitter=30)
FILE = Timeouts(first_audio=float("inf"), next_audio=float("inf"), longest_retry=0, jitter=0)


class Block(NamedTuple):
    frames: np.ndarray  # (frames, channels), float32
    rate: int
    first: int  # the index of the first frame, counting those that were dropped
    heard: float  # the uptime of the last frame
    overran: bool  # the card lost an unknown span just before

    @property
    def seconds(self) -> float:
        return len(self.frames) / self.rate


def _replay(path: Path, speed: float, channel: int | None, sender: wire.Sender) -> None:
    """Plays at the pace of a microphone, but waits for a slow engine, since a file need lose nothing."""
    from birdwatchd.audio.channels import check_channel
    from birdwatchd.audio.files import open_audio

    try:
        with open_audio(path) as audio:
            due = wire.uptime()
            for frames in audio.frames(wire.BLOCK_S * max(1, min(speed, 100))):
                channels = frames.shape[1]
                check_channel(channel or 1, channels, str(path))
                size = wire.block_frames(audio.rate, channels, len(frames) / audio.rate)
                for first in range(0, len(frames), size):
                    block = frames[first : first + size]
                    due += len(block) / audio.rate / speed
                    wire.pause_until(due)
                    sender.queue(block.tobytes(), audio.rate, channels, wire.uptime())
                    sender.send(wait=True)
    except InputError as error:
        raise wire.SourceError(str(error)) from None


def timeouts_for(device: str | None, url: str | None) -> Timeouts:
    return MICROPHONE if device else STREAM if url else FILE


class Feed:
    """One attempt to hear a source, which is one of `device`, `url` and `file`."""

    def __init__(
        self,
        device: str | None,
        url: str | None,
        file: Path | None,
        speed: float = 1,
        *,
        ca_file: Path | None = None,
        channel: int | None = None,
    ) -> None:
        self._process = None
        self._message = bytearray(wire.HEADER.size + wire.MAX_AUDIO_BYTES)
        self._samples = np.frombuffer(self._message, np.float32, offset=wire.HEADER.size)
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if file:
            play = (lambda sender: _replay(file, speed, channel, sender),)
            threading.Thread(target=wire.Sender(theirs).run, args=play, daemon=True).start()
            return
        with theirs:
            self._socket.send(wire.Request(device or url, ca_file or "", channel or 0).encode())
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    f"birdwatchd.audio.capture.{'microphone' if device else 'stream'}",
                ],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # ALSA floods it, and FFmpeg would write the URL's password there
                start_new_session=True,  # Ctrl-C is for the daemon
            )

    def fileno(self) -> int:
        return self._socket.fileno()

    def receive(self) -> Block | None:
        """The next block, which the one after it overwrites, or None at a file's end. Raises SourceError."""
        try:
            size = self._socket.recv_into(self._message)
        except ConnectionError:
            size = 0
        if not size:
            raise wire.SourceError("its reader stopped unexpectedly")
        kind, channels, rate, index, heard = wire.HEADER.unpack_from(self._message)
        if kind == wire.END:
            return None
        if kind == wire.ERROR:
            raise wire.SourceError(self._message[wire.HEADER.size : size].decode())
        frames = self._samples[: (size - wire.HEADER.size) // wire.SAMPLE_BYTES].reshape(-1, channels)
        return Block(frames, rate, index, heard, kind == wire.AUDIO_AFTER_OVERRUN)

    def close(self) -> None:
        self._socket.close()
        if self._process:
            self._process.kill()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(REAP_S)
