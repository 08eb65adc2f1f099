"""One source and its engine: opens the source again whenever it fails, and keeps time across the gaps."""

import logging
import math
import selectors
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np

from birdwatchd.audio.capture.feed import Block, Feed, timeouts_for
from birdwatchd.audio.capture.level import ADVICE, WINDOW_S, Level, LevelMeter
from birdwatchd.audio.capture.timeline import Timeline
from birdwatchd.audio.capture.wire import SourceError, uptime
from birdwatchd.detection.bandwidth import FULL_HZ, WIDE_HZ
from birdwatchd.detection.birdnet.schedule import LookBudget
from birdwatchd.detection.channels import ChannelEngine
from birdwatchd.detection.records import Bout, Detection, Event
from birdwatchd.detection.scope import Scope
from birdwatchd.models.model import Model
from birdwatchd.station.alerts import AlertGate
from birdwatchd.station.config.schema import Source
from birdwatchd.store import clips

log = logging.getLogger(__name__)

FIRST_RETRY_S = 1.0
STEADY_S = 30.0  # a source that lasts this long has recovered, and its back-off starts afresh
LOG_REPEAT_S = 600.0  # a source that flaps tells each of its states only this often
# The later a block is taken up, the more a look must promise. The second is far short of a source's backlog.
ECONOMY_FROM_S, NO_LOOKS_S = 1.5, 5.0

State = Literal["starting", "ok", "silent", "clipping", "missing", "resting", "ended", "failed"]
TakeClip = Callable[[float, np.ndarray], None]  # its start in the engine's audio, and its samples


class Monitor:
    def __init__(
        self,
        source: Source,
        model: Model,
        scope: Scope,
        selector: selectors.BaseSelector,
        on_event: Callable[["Monitor", Event], None],
        on_minute: Callable[["Monitor", float, float, int], None],
        on_change: Callable[[], None],
    ) -> None:
        """`on_minute` gets its start in the engine's audio, its length and its notes."""
        self.source = source
        self.gate = AlertGate()
        self.state: State = "starting"
        self.detail = ""
        self.due = 0.0  # the uptime at which `open_or_time_out` has something to do
        self.skipped_s = 0.0  # the source's time that its engine has not heard
        self.keeps_audio = False  # for clips
        self._model, self._scope, self._budget = model, scope, LookBudget()
        self._selector = selector
        self._on_event, self._on_minute, self._on_change = on_event, on_minute, on_change
        self._timeouts = timeouts_for(source.device, source.url)
        self._timeline = Timeline(self._timeouts.jitter)
        self._feed: Feed | None = None
        self._engine: ChannelEngine | None = None
        self._rate: int | None = None
        self._meter = LevelMeter(source.channel)
        self._level: Level | None = None
        self._unheard: dict[int, list[str]] = {}  # by the top of the band
        self._resting = False
        self._after_gap = True
        self._next_frame = 0
        self._opened_at = self._last_heard = 0.0
        self._retry_s = FIRST_RETRY_S
        self._clips: list[tuple[float, float, TakeClip]] = []
        self._logged_at: dict[State, float] = {}
        self._attempts = self._drops = self._overruns = 0
        self._audio_s = self._dropped_s = 0.0
        self._flat_s = 0.0  # of this minute
        self._run_start_s = self._counted_s = 0.0  # in the engine's audio: the last gap, and minute
        self._down_s, self._down_since = 0.0, math.inf

    @property
    def finished(self) -> bool:
        return self.state in ("ended", "failed")

    @property
    def origin(self) -> float:
        """The uptime of the engine's second 0, for the detections that it is giving now."""
        return self._timeline.origin

    def health(self) -> dict[str, Any]:
        return {
            "state": self.state,
            "detail": self.detail,
            "down_s": round(self._down_for(uptime())),
            "level_dbfs": self._level and self._level.rms_dbfs,
            "peak_dbfs": self._level and self._level.peak_dbfs,
            "rate_hz": self._rate,
            **self._band(),
            "audio_s": round(self._audio_s, 3),
            "drops": self._drops,
            "dropped_s": round(self._dropped_s, 3),
            "overruns": self._overruns,
            "looks": self._budget.looks,
            "skipped_looks": self._budget.skipped,
            "restarts": max(0, self._attempts - 1),
        }

    def _band(self) -> dict[str, Any]:
        top_hz = round(self._engine.mix.top_hz) if self._engine else FULL_HZ
        if top_hz >= WIDE_HZ:
            return {"top_hz": None, "cannot_hear": []}
        if top_hz not in self._unheard:
            self._unheard[top_hz] = self._scope.unheard(self._model, top_hz)
        return {"top_hz": top_hz, "cannot_hear": self._unheard[top_hz]}

    def _down_for(self, now: float) -> float:
        """Missing or silent, since a signal was last measured. Resting does not count."""
        return self._down_s + max(0, now - self._down_since)

    def open_bouts(self) -> list[Bout]:
        return self._engine.open_bouts() if self._engine and not self._after_gap else []

    def open_or_time_out(self, now: float) -> None:
        """Opens the source, or gives up on it. Call it when it is due and has nothing to read."""
        if self._feed:
            self._fail(f"no audio for {now - max(self._opened_at, self._last_heard):.0f} s")
            return
        source = self.source
        self._attempts += 1
        self._opened_at, self._next_frame = now, 0
        try:
            self._feed = Feed(
                source.device,
                source.url,
                source.file,
                source.speed,
                ca_file=source.ca_file,
                channel=source.channel,
            )
        except OSError as error:
            self._fail(f"cannot start its reader: {error.strerror}")
            return
        self._selector.register(self._feed, selectors.EVENT_READ, self)
        self.due = now + self._timeouts.first_audio

    def read(self) -> None:
        """Takes one block. Call it when the source is readable."""
        assert self._feed
        try:
            block = self._feed.receive()
        except SourceError as error:
            self._fail(str(error))
            return
        if block is None:
            self.close()
            self._enter("ended")
            return
        self.due = uptime() + self._timeouts.next_audio
        lost = block.first - self._next_frame
        self._next_frame = block.first + len(block.frames)
        if lost or block.overran:
            self._drops += 1
            self._overruns += block.overran
            self._dropped_s += lost / block.rate
            self._gap()
            self._on_change()
        if not self._resting:
            self._hear(block)

    def _hear(self, block: Block) -> None:
        if self._engine is None or block.rate != self._rate:
            self.skipped_s += self._engine.position_s if self._engine else 0
            self._engine = ChannelEngine(self._model, block.rate, self._scope, channel=self.source.channel)
            self._rate = block.rate
            self._engine.budget, self._counted_s = self._budget, 0.0
        engine, seconds = self._engine, block.seconds
        if self._after_gap:
            self._after_gap, self._run_start_s = False, engine.position_s
            self._timeline.restart()
            if self.source.file:
                self.skipped_s = block.first / block.rate - engine.position_s
            elif self._last_heard:
                self.skipped_s += max(0, block.heard - seconds - self._last_heard)
            if self.state not in ADVICE:
                self._enter("ok")
        self._last_heard = block.heard
        self._audio_s += seconds
        self._flat_s += seconds * (self.state == "silent")
        self._timeline.mark(engine.position_s + seconds, block.heard)
        engine.keeps_audio = self.keeps_audio
        if not self.source.file:  # a file waits for the engine
            self._budget.least_promise = (uptime() - block.heard - ECONOMY_FROM_S) / (
                NO_LOOKS_S - ECONOMY_FROM_S
            )
        self._report(engine.process(block.frames))
        if self._clips:
            self._cut_clips(engine.position_s)
        if level := self._meter.add(block.frames, seconds):
            if self._level is None:
                self._on_change()
            self._level = level
            if level.state != "silent":
                self._down_s, self._down_since = 0.0, math.inf
            self._enter(level.state, ADVICE.get(level.state, ""))

    def _report(self, events: Iterable[Event]) -> None:
        assert self._engine
        for event in events:
            self._on_event(self, event)
        for minute, notes in self._engine.take_note_counts():
            start_s, self._counted_s = self._counted_s, min(60.0 * (minute + 1), self._engine.position_s)
            seconds, flat_s, self._flat_s = self._counted_s - start_s, self._flat_s, 0.0
            # A survey must not read a dead microphone as a silent wood. The meter is up to two windows late.
            was_dead = flat_s > max(0, seconds - 2 * WINDOW_S) and not notes
            if seconds > 0 and not was_dead:
                self._on_minute(self, start_s, seconds, notes)

    def _gap(self) -> None:
        """Closes open tracks and bouts, while the timeline still holds for them."""
        if self._engine and not self._after_gap:
            self._report(self._engine.flush())
            self._cut_clips(math.inf)
        self._after_gap = True

    def want_clip(self, detection: Detection, deliver: TakeClip) -> None:
        end_s = detection.end_s + clips.TAIL_S
        start_s = max(self._run_start_s, detection.start_s - clips.LEAD_S, end_s - clips.MAX_CLIP_S)
        self._clips.append((start_s, end_s, deliver))

    def _cut_clips(self, until_s: float) -> None:
        assert self._engine
        for start_s, end_s, deliver in self._clips:
            if end_s <= until_s:
                deliver(start_s, self._engine.audio(start_s, min(end_s, self._engine.position_s)))
        self._clips = [clip for clip in self._clips if clip[1] > until_s]

    def reconfigure(self, model: Model, scope: Scope) -> None:
        if self._engine and (model is not self._model or scope != self._scope):
            self._report(self._engine.reconfigure(model, scope))
            if model is not self._model:
                self._cut_clips(math.inf)
                self._run_start_s = self._engine.position_s
        self._model, self._scope, self._unheard = model, scope, {}

    def rest(self, resting: bool) -> None:
        """Outside the listening windows a microphone or stream is closed, and a file plays on unheard."""
        if resting == self._resting or self.finished:
            return
        self._resting = resting
        if self.source.file:
            self._gap()
        elif resting:
            self.close()
        else:
            self.due, self._attempts = 0, max(0, self._attempts - 1)
        self._enter("resting" if resting else "starting")

    def close(self) -> None:
        if self._feed:
            self._selector.unregister(self._feed)
            self._feed.close()
        self._gap()
        self._feed, self._level, self._meter, self.due = None, None, LevelMeter(self.source.channel), math.inf

    def _fail(self, cause: str) -> None:
        self.close()
        if self.source.file:
            self._enter("failed", cause)
            return
        if self._last_heard - self._opened_at > STEADY_S:
            self._retry_s = FIRST_RETRY_S
        self.due = self._opened_at + self._retry_s
        self._retry_s = min(2 * self._retry_s, self._timeouts.longest_retry)
        self._enter("missing", cause)

    def _enter(self, state: State, detail: str = "") -> None:
        if (state, detail) == (self.state, self.detail):
            return
        self.state, self.detail = state, detail
        if state in ("missing", "silent", "failed"):
            self._down_since = min(self._down_since, uptime())
        elif state == "resting":
            self._down_s, self._down_since = self._down_for(uptime()), math.inf
        if uptime() >= self._logged_at.get(state, -math.inf) + LOG_REPEAT_S:
            self._logged_at[state] = uptime()
            if detail:
                self._logged_at.pop("ok", None)  # a fault that is told has its end told too
            level = logging.WARNING if detail else logging.INFO
            log.log(level, "source %s: %s%s", self.source.name, state, detail and f": {detail}")
        self._on_change()
