"""An engine for audio of any number of channels.

One engine hears the mix. While a channel has birds of its own, another hears that channel.
"""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from birdwatchd.audio.channels import Mixer
from birdwatchd.detection.birdnet.schedule import LookBudget
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.records import Alert, Bout, Event, Note, Song
from birdwatchd.detection.scope import EVERYWHERE, Scope
from birdwatchd.models.birdnet.look import RATE as FULL_RATE
from birdwatchd.models.model import Model
from birdwatchd.tracks.binding import Floats

Record = TypeVar("Record", Alert, Bout)
LEAD_IN_S = 2  # of a channel, before it is set apart: its engine must learn the noise
_MIX = 0  # in place of a channel's number


class _Listener(msgspec.Struct):
    engine: Engine
    shift_s: float = 0  # from its seconds to those of the mix
    since_s: float = 0  # in the mix: where its last run began...
    end: int = 0  # ...and the sample that it has reached
    is_running: bool = False


class _SharedBout(msgspec.Struct):
    """A bird that several listeners hear at once has one bout."""

    number: int
    listeners: set[int]  # in which it is still open
    parts: list[Bout] = []


class ChannelEngine:
    """As `Engine`, for blocks of (frames, channels). `channel` counts from 1, and takes that one alone."""

    def __init__(
        self,
        model: Model,
        rate: int,
        scope: Scope = EVERYWHERE,
        *,
        channel: int | None = None,
        ranking: bool = False,
    ) -> None:
        self._model, self._rate, self._scope = model, rate, scope
        self._channel, self._ranking = channel, ranking
        self.mix = Engine(model, rate, scope, ranking=ranking)
        self._mixer = Mixer(rate, 1)
        self._listeners = {_MIX: _Listener(self.mix)}
        self._open: dict[str, _SharedBout] = {}
        self._mixed = self._count = 0
        self._has_begun = False
        self._recent: deque[tuple[int, Floats]] = (
            deque()
        )  # blocks of several channels, with their first samples
        self.budget = LookBudget()
        self.keeps_audio = False

    @property
    def position_s(self) -> float:
        return self.mix.position_s + self._mixer.held_s

    def process(self, frames: Floats) -> list[Event]:
        """Raises InputError if they lack the channel that was asked for."""
        events = []
        if not self._has_begun or frames.shape[1] != self._mixer.channels:
            events = self._hear(self._mixer.flush())
            self._mixer = Mixer(self._rate, frames.shape[1], self._channel, separates=True)
            self._has_begun = True
            self._recent.clear()
        if frames.shape[1] > 1 and self._channel is None:
            self._remember(frames)
        return events + self._hear(self._mixer.process(frames))

    def flush(self) -> list[Event]:
        events = self._hear(self._mixer.flush())
        self._recent.clear()
        return events + [one for channel in self._listeners for one in self._end_run(channel)]

    def run(self, blocks: Iterable[Floats]) -> Iterator[Bout]:
        for block in blocks:
            yield from (one for one in self.process(block) if isinstance(one, Bout))
        yield from (one for one in self.flush() if isinstance(one, Bout))

    def rank(self, blocks: Iterable[Floats]) -> dict[str, float]:
        """Each species' score on the channel where it is highest."""
        for _ in self.run(blocks):
            pass
        best: dict[str, float] = {}
        for listener in self._listeners.values():
            best |= {name: max(one, best.get(name, one)) for name, one in listener.engine.scores().items()}
        return best

    def open_bouts(self) -> list[Bout]:
        parts = {name: list(shared.parts) for name, shared in self._open.items()}
        for listener in self._listeners.values():
            for bout in listener.engine.open_bouts():
                parts[bout.species.scientific_name].append(_shifted(bout, listener.shift_s))
        return [_joined(parts[name], shared.number) for name, shared in self._open.items()]

    def take_note_counts(self) -> list[tuple[int, int]]:
        """Those of the mix."""
        return self.mix.take_note_counts()

    def reconfigure(self, model: Model, scope: Scope) -> list[Event]:
        self._model, self._scope = model, scope
        listeners = self._listeners.items()
        return [e for key, one in listeners for e in self._share(key, one.engine.reconfigure(model, scope))]

    def audio(self, start_s: float, end_s: float) -> Floats:
        """The mix, with any channel that was apart from it added again."""
        samples, end_s = self.mix.audio(start_s, end_s), min(end_s, self.mix.position_s)
        start_s = end_s - len(samples) / FULL_RATE
        for one in itertools.islice(self._listeners.values(), 1, None):
            until_s = min(end_s, one.engine.position_s + one.shift_s)
            if until_s > (from_s := max(start_s, one.since_s)):
                heard = samples[: round((until_s - start_s) * FULL_RATE)]
                own = one.engine.audio(from_s - one.shift_s, until_s - one.shift_s)[: len(heard)]
                heard[len(heard) - len(own) :] += own
        return samples

    def _remember(self, frames: Floats) -> None:
        recent = self._recent
        recent.append((recent[-1][0] + len(recent[-1][1]) if recent else self._mixed, frames.copy()))
        while len(recent) > 1 and recent[1][0] <= self._mixed - LEAD_IN_S * self._rate:
            recent.popleft()

    def _lead_in(self, channel: int, start: int, end: int) -> Floats:
        """As much of it as has come since the last gap."""
        parts = (block[max(0, start - at) : max(0, end - at), channel - 1] for at, block in self._recent)
        return np.concatenate([np.empty(0, np.float32), *parts])

    def _hear(self, mono: Floats) -> list[Event]:
        """Listeners take turns each second, so that their events come in the order of time."""
        solos, first, events = self._mixer.solos, self._mixed, []
        self._mixed += len(mono)
        seconds = range(-first % self._rate, len(mono), self._rate) if solos else ()
        for start, end in itertools.pairwise(sorted({0, *seconds, len(mono)})):
            events += self._feed(_MIX, mono[start:end])
            for channel, at, samples in solos:
                if len(part := samples[max(0, start - at) : max(0, end - at)]):
                    events += self._feed_apart(channel, first + max(start, at), part)
            for channel, listener in self._listeners.items():
                if listener.is_running and listener.end < first + end:
                    events += self._end_run(channel)
        return events

    def _feed_apart(self, channel: int, first: int, samples: Floats) -> list[Event]:
        if channel not in self._listeners:
            engine = Engine(self._model, self._rate, self._scope, ranking=self._ranking)
            self._listeners[channel] = _Listener(engine)
        listener, events = self._listeners[channel], []
        if not listener.is_running or listener.end != first:
            events = self._end_run(channel)
            lead_in = self._lead_in(channel, max(listener.end, first - LEAD_IN_S * self._rate), first)
            first, samples = first - len(lead_in), np.concatenate([lead_in, samples])
            listener.since_s = first / self._rate
            listener.shift_s = listener.since_s - listener.engine.position_s
        listener.end, listener.is_running = first + len(samples), True
        return events + self._feed(channel, samples)

    def _feed(self, channel: int, samples: Floats) -> list[Event]:
        engine = self._listeners[channel].engine
        engine.budget, engine.keeps_audio = self.budget, self.keeps_audio
        return self._share(channel, engine.process(np.ascontiguousarray(samples)))

    def _end_run(self, channel: int) -> list[Event]:
        self._listeners[channel].is_running = False
        return self._share(channel, self._listeners[channel].engine.flush())

    def _share(self, channel: int, events: list[Event]) -> list[Event]:
        """A listener's events as those of the whole."""
        told: list[Event] = []
        shift_s = self._listeners[channel].shift_s
        for event in events:
            name = event.species.scientific_name
            shared = self._open.get(name)
            if shared is None:
                assert isinstance(event, Alert)
                self._count += 1
                self._open[name] = _SharedBout(self._count, {channel})
                told.append(replace(_shifted(event, shift_s), number=self._count))
            elif isinstance(event, Alert):
                shared.listeners.add(channel)
            elif isinstance(event, Bout):
                shared.parts.append(_shifted(event, shift_s))
                shared.listeners.remove(channel)
                if not shared.listeners:
                    told.append(_joined(self._open.pop(name).parts, shared.number))
            elif channel == min(shared.listeners):
                told.append(replace(event, number=shared.number, start_s=round(event.start_s + shift_s, 3)))
        return told


def _shifted(one: Record, by_s: float) -> Record:
    return replace(one, start_s=round(one.start_s + by_s, 3), end_s=round(one.end_s + by_s, 3))


def _joined(parts: list[Bout], number: int) -> Bout:
    """The surest part, with those songs of the others that it lacks."""
    if len(parts) == 1:
        return replace(parts[0], number=number)
    parts = sorted(parts, key=lambda one: -one.confidence)
    start_s = min(one.start_s for one in parts)
    songs: list[Song] = []
    notes: list[Note] = []
    for part in parts:
        later_s, taken = part.start_s - start_s, list(songs)
        moved = [replace(one, offset_s=round(one.offset_s + later_s, 3)) for one in part.songs]
        new = [one for one in moved if not any(_overlap(one, other) for other in taken)]
        own = (replace(one, offset_s=round(one.offset_s + later_s, 3)) for one in part.notes)
        songs += new
        notes += (one for one in own if not taken or any(_overlap(one, song) for song in new))
    return replace(
        parts[0],
        number=number,
        start_s=start_s,
        end_s=max(one.end_s for one in parts),
        low_hz=min(one.low_hz for one in parts),
        high_hz=max(one.high_hz for one in parts),
        songs=tuple(sorted(songs, key=lambda one: one.offset_s)),
        notes=tuple(sorted(notes, key=lambda one: one.offset_s)),
    )


def _overlap(one: Song | Note, other: Song) -> bool:
    return one.offset_s < other.offset_s + other.duration_s and other.offset_s < one.offset_s + one.duration_s
