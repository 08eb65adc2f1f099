"""From the channels of a file or a live source to what an engine hears. native/mixer.c has the method."""

from typing import NamedTuple

import numpy as np

from birdwatchd.errors import InputError
from birdwatchd.tracks.binding import Floats, ffi, floats, lib


def check_channel(channel: int, channels: int, what: str = "the source") -> None:
    if not 1 <= channel <= channels:
        raise InputError(f"{what} has no channel {channel}, but only {channels}")


class Solo(NamedTuple):
    """Unbroken audio of a channel that was left out of the mix, as it has birds of its own."""

    channel: int  # from 1
    first: int  # its place in the block of the mix that it came with
    samples: Floats


class Mixer:
    """Gives the same samples however its audio is cut into blocks. For one thread at a time.

    `channel` counts from 1, and takes that one alone. Raises InputError if the audio has no such channel.
    If it `separates`, the caller must hear the `solos` too.
    """

    def __init__(self, rate: int, channels: int, channel: int | None = None, separates: bool = False) -> None:
        if channel is not None:
            check_channel(channel, channels)
        self.rate, self.channels = rate, channels
        self.solos: list[Solo] = []  # beside the last block of the mix
        self._index, self._held = (channel or 1) - 1, 0
        self._state = None
        if channels > 1 and channel is None:
            state = lib.bw_mixer_create(rate, channels, separates)
            if state == ffi.NULL:
                raise MemoryError
            self._state, self._step = ffi.gc(state, lib.bw_mixer_destroy), lib.bw_mixer_step(state)

    @property
    def held_s(self) -> float:
        """Audio that was taken and not yet given back: none of one channel, and about 0.06 s of several."""
        return self._held / self.rate

    def process(self, frames: Floats) -> Floats:
        """(frames, channels) -> mono, which may be a view of them."""
        if self._state is None:
            return frames[:, self._index]
        return self._mix(frames.reshape(len(frames), self.channels))

    def flush(self) -> Floats:
        """What is held, at the end of the audio or at a gap. What it has learnt of the channels stays."""
        return np.empty(0, np.float32) if self._state is None else self._mix(None)

    def _mix(self, frames: Floats | None) -> Floats:
        room = self._held + (0 if frames is None else len(frames))
        mono, apart = np.empty(room, np.float32), np.empty((self.channels, room), np.float32)
        is_apart = np.zeros((room // self._step + 1, self.channels), np.uint8)
        buffers = floats(mono), floats(apart), ffi.from_buffer("uint8_t[]", is_apart)
        out = ffi.new("bw_mix *", [*buffers, room])
        if frames is None:
            lib.bw_mixer_flush(self._state, out)
        else:
            lib.bw_mixer_process(self._state, floats(frames), len(frames), out)
        self._held, self.solos = room - out.count, []
        if np.count_nonzero(is_apart):
            indices, steps = np.diff(is_apart.T, prepend=0, append=0).nonzero()
            edges = np.minimum(steps * self._step, out.count).reshape(-1, 2).tolist()
            for index, (first, end) in zip(indices[::2].tolist(), edges, strict=True):
                self.solos.append(Solo(index + 1, first, apart[index, first:end]))
        return mono[: out.count]
