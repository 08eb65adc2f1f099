"""The daemon's loop. One thread reads every source, runs the engines and feeds the watchdog, so a hung
engine starves the watchdog and nothing else can.
"""

import gc
import logging
import os
import selectors
import signal
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from birdwatchd import __version__
from birdwatchd.audio.capture.clock import Clock
from birdwatchd.audio.capture.wire import uptime
from birdwatchd.detection.intake import FULL_RATE
from birdwatchd.detection.records import Detection, format_time
from birdwatchd.detection.scope import Scope
from birdwatchd.detection.voice import holds_voice
from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.heap import trim_heap
from birdwatchd.models.model import Model
from birdwatchd.models.species import Species
from birdwatchd.place import week_of
from birdwatchd.station.config.schema import TargetRule
from birdwatchd.station.config.settings import Settings, load_settings
from birdwatchd.station.memory import enforce_limit
from birdwatchd.station.monitor import Monitor
from birdwatchd.station.systemd import Notifier
from birdwatchd.station.web_process import Page
from birdwatchd.store.clips import Clip, ClipWriter
from birdwatchd.store.database import Delivery, Record
from birdwatchd.store.outbox import Outbox
from birdwatchd.store.queries import open_history

if TYPE_CHECKING:
    from birdwatchd.outputs.mqtt.publisher import Publisher

log = logging.getLogger(__name__)

CHORES_S = 5.0
DRAIN_S = 5.0
MIN_LOAD_SPAN_S = 1.0
LOWEST_BIRD_HZ = 60  # a clip keeps a bittern, and loses the rumble of wind
SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Daemon:
    def __init__(self, config_path: Path, settings: Settings) -> None:
        self._config_path, self._settings = config_path, settings
        self._clock = Clock()
        self._notifier = Notifier()
        self._outbox = Outbox(settings.config.state_dir, self._clock)
        self._selector = selectors.DefaultSelector()
        self._monitors: dict[str, Monitor] = {}
        self._publisher: Publisher | None = None
        self._clips: ClipWriter | None = None
        self._page: Page | None = None
        self._config_error: str | None = None
        self._stopping = False
        self._started = uptime()
        self._chores_due = self._health_due = 0.0
        self._faults: object = None
        self._load, self._load_mark = 0.0, (uptime(), time.thread_time())

    def run(self) -> int:
        """Returns the exit status. SIGNALS may be blocked on entry, so that none is lost during start-up."""
        signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup)
        for number in SIGNALS:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        self._selector.register(signals, selectors.EVENT_READ)
        try:
            self._apply(self._settings, previous=None)
            self._notifier.ready("listening")
            while not (self._stopping or all(one.finished for one in self._monitors.values())):
                self._turn()
        finally:
            self._shut_down()
        return int(any(monitor.state == "failed" for monitor in self._monitors.values()))

    def _turn(self) -> None:
        now = uptime()
        if now >= self._chores_due:
            self._do_chores(now)
        if now >= self._health_due:
            self._tell_health()
        monitors = self._monitors.values()
        due = min(self._chores_due, self._health_due, *[monitor.due for monitor in monitors])
        ready = [key for key, _ in self._selector.select(due - now)]
        if due <= now:
            # Only a source with nothing waiting is overdue: it is not to blame for a slow engine.
            for monitor in monitors:
                if monitor.due <= now and all(key.data is not monitor for key in ready):
                    monitor.open_or_time_out(now)
        for key in ready:
            if key.data:
                key.data.read()
        for key in ready:
            if not key.data:
                self._obey(set(os.read(key.fd, 1024)))

    def _obey(self, signals: set[int]) -> None:
        if signals & {signal.SIGTERM, signal.SIGINT}:
            self._stopping = True
        elif signal.SIGHUP in signals:
            self._reload()

    def _do_chores(self, now: float) -> None:
        config = self._settings.config
        self._chores_due = now + min(CHORES_S, self._notifier.ping_interval_s)
        if self._publisher and not self._publisher.is_alive():
            raise BirdwatchError("the MQTT thread has died; a restart will send what is waiting")
        self._notifier.ping()
        trim_heap()  # of what a chorus or a reload has left free
        enforce_limit()
        resting = not config.is_open(config.listen, datetime.now(UTC))
        scope = self._scope_now(self._settings)
        for monitor in self._monitors.values():
            monitor.rest(resting)
            monitor.reconfigure(self._settings.model, scope)
        had_problem = self._outbox.problem
        self._outbox.maintain(config.keep_detections)
        if had_problem and self._publisher:
            self._publisher.wake()  # rows that could not be read may be back
        faults = (self._outbox.problem, self._outbox.dropped, self._clock.synced())
        if faults != self._faults:
            self._faults = faults
            self._health_changed()
        elif self._page:
            self._page.set_health(self._health())

    def _on_detection(self, monitor: Monitor, detection: Detection) -> None:
        config, model, rules, _ = self._settings
        source, species = monitor.source, detection.species
        synced = self._clock.synced()  # before the time is read, in case the clock is set in between
        origin = self._clock.at(monitor.origin)
        payload = detection.payload(
            station=config.station,
            source=source.name,
            origin=origin,
            clock_synced=synced,
            file=os.fsencode(source.file).decode(errors="replace") if source.file else None,
        )
        if source.file:
            payload |= {key: round(payload[key] + monitor.skipped_s, 3) for key in ("start_s", "end_s")}
        moment = origin + timedelta(seconds=detection.start_s)
        at_s = detection.start_s + monitor.skipped_s
        rule = rules.get(species.scientific_name) or TargetRule(species.scientific_name)
        held = monitor.gate.hold(species.scientific_name, at_s, moment, rule, config)
        delivery: Delivery = "held" if held else "unsent" if self._publisher else "local"
        self._outbox.add(Record(payload, delivery, self._clock.boot_id, monitor.origin + detection.start_s))
        if self._publisher and not held:
            self._publisher.wake()
        log.info(
            "%s heard %s (%s), confidence %.2f, id %s%s",
            *(source.name, species.common_name, species.scientific_name, detection.confidence, payload["id"]),
            f", held: {held}" if held else "",
        )
        if self._clips:
            monitor.want_clip(detection, partial(self._keep_clip, payload["id"], model))

    def _keep_clip(self, detection_id: str, model: Model, samples: np.ndarray) -> None:
        if self._clips:
            low_hz = LOWEST_BIRD_HZ if model.birdnet else model.tracker.low_hz
            self._clips.add(detection_id, Clip(samples, FULL_RATE, low_hz, partial(holds_voice, model)))

    def _scope_now(self, settings: Settings) -> Scope:
        """A clock that has not been set may be a season out."""
        week = week_of(datetime.now(UTC)) if self._clock.synced() else None
        return msgspec.structs.replace(settings.scope, week=week)

    def _health_changed(self) -> None:
        self._health_due = 0.0

    def _health(self) -> dict[str, Any]:
        config, now = self._settings.config, uptime()
        then, cpu_then = self._load_mark
        if now - then >= MIN_LOAD_SPAN_S:
            self._load_mark = (now, time.thread_time())
            self._load = (self._load_mark[1] - cpu_then) / (now - then)
        sources = {name: monitor.health() for name, monitor in self._monitors.items()}
        return {
            "station": config.station,
            "time": format_time(datetime.now(UTC)),
            "clock_synced": self._clock.synced(),
            "timezone": config.timezone,
            "version": __version__,
            "model": self._settings.model.id,
            "uptime_s": round(now - self._started),
            "sources": sources,
            "load": round(self._load, 4),
            "drops": sum(source["drops"] for source in sources.values()),
            "skipped_looks": sum(source["skipped_looks"] for source in sources.values()),
            "outbox_depth": self._outbox.depth(),
            "outbox_dropped": self._outbox.dropped,
            "storage": self._outbox.problem or "ok",
            "broker": self._publisher.state if self._publisher else "off",
            "config_error": self._config_error,
        }

    def _tell_health(self) -> None:
        self._health_due = uptime() + self._settings.config.health_interval_s
        report = self._health()
        for reader in (self._publisher, self._page):
            if reader:
                reader.set_health(report)

    def _reload(self) -> None:
        self._notifier.reloading()
        previous = self._settings
        try:
            settings = load_settings(self._config_path, previous)
            if settings.config.state_dir != previous.config.state_dir:
                raise UsageError(f"{self._config_path}: a new `state_dir` needs a restart")
        except BirdwatchError as error:
            self._config_error = str(error)
            log.error("reload failed, so the old settings stay: %s", error)
            self._notifier.ready(f"listening with the old settings: {error}")
        else:
            self._config_error = None
            self._apply(settings, previous)
            log.info("reloaded %s", self._config_path)
            self._notifier.ready("listening")
        self._health_changed()
        del previous
        gc.collect()  # an idle daemon might not collect the old model for hours

    def _apply(self, settings: Settings, previous: Settings | None) -> None:
        config, model, scope = settings.config, settings.model, self._scope_now(settings)
        # Bouts that close here were heard under the old rules, so those stay until the engines have changed.
        for name, monitor in list(self._monitors.items()):
            if monitor.source in config.sources:
                monitor.reconfigure(model, scope)
            else:
                self._monitors.pop(name).close()
        self._settings = settings
        for source in config.sources:
            if source.name not in self._monitors:
                self._monitors[source.name] = Monitor(
                    source, model, scope, self._selector, self._on_detection, self._health_changed
                )
            self._monitors[source.name].keeps_audio = config.clips is not None
        if previous is None or config.clips != previous.config.clips:
            if self._clips:
                self._clips.close()
            self._clips = ClipWriter(config.state_dir, config.clips.quota_mb) if config.clips else None
        if previous is None or config.web != previous.config.web:
            if self._page:
                self._page.close()
            self._page = Page(config.web.host, config.web.port, config.state_dir) if config.web else None
        entities = self._entities() if config.mqtt and config.mqtt.home_assistant else []
        if config.mqtt and self._publisher:
            self._publisher.configure(config, entities)
        elif config.mqtt:
            from birdwatchd.outputs.mqtt.publisher import Publisher

            self._publisher = Publisher(config, entities, self._outbox, self._clock.boot_id)
        elif self._publisher:
            self._publisher.stop(0, wait_for_broker=False)
            self._publisher = None
        self._chores_due = 0.0
        count = len(settings.species)
        log.info("station %s: listening for %d species with model %s", config.station, count, model.id)

    def _entities(self) -> list[Species]:
        """The species that Home Assistant is told of. Of BirdNET's hundreds, only those that have been heard."""
        config, model, rules, _ = self._settings
        if rules or not model.birdnet:
            return self._settings.species
        heard: dict[str, str] = {}
        with suppress(BirdwatchError), open_history(config.state_dir) as history:
            heard = history.common_names()
        named = model.species_in(config.language)
        return [named[model.index[name]] for name in heard if name in model.index]

    def _shut_down(self) -> None:
        self._notifier.send("STOPPING=1")
        for monitor in self._monitors.values():
            monitor.close()
        self._tell_health()
        if self._publisher:
            self._publisher.stop(DRAIN_S, wait_for_broker=not self._stopping)
            if unsent := self._outbox.depth():
                log.warning("%d detections are still unsent, and wait for the next start", unsent)
        for part in (self._clips, self._page, self._outbox):
            if part:
                part.close()
