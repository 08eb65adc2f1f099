"""The daemon's loop. One thread reads every source, runs the engines and feeds the watchdog, so a hung
engine starves the watchdog and nothing else can.
"""

import gc
import logging
import os
import selectors
import signal
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from birdwatchd import __version__
from birdwatchd.audio.capture.clock import Clock
from birdwatchd.audio.capture.wire import uptime
from birdwatchd.detection.records import format_time
from birdwatchd.detection.scope import Scope
from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.heap import trim_heap
from birdwatchd.outputs.dispatcher import Dispatcher
from birdwatchd.place import week_of
from birdwatchd.station.config.schedule import next_opening
from birdwatchd.station.config.settings import Settings, load_settings
from birdwatchd.station.lessons import LessonWatcher
from birdwatchd.station.logbook import Logbook
from birdwatchd.station.memory import enforce_limit
from birdwatchd.station.monitor import Monitor
from birdwatchd.station.systemd import Notifier
from birdwatchd.station.web_process import Page
from birdwatchd.store.keeping.keeper import Keeper
from birdwatchd.store.queries import LOCATION_KEY, TIMEZONE_KEY

log = logging.getLogger(__name__)

CHORES_S = 5.0
DRAIN_S = 5.0
LAST_WRITE_S = 40.0  # an SD card may stall for half a minute
MIN_LOAD_SPAN_S = 1.0
SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Daemon:
    def __init__(self, config_path: Path, settings: Settings) -> None:
        self._config_path, self._settings = config_path, settings
        self._clock = Clock()
        self._notifier = Notifier()
        self._keeper = Keeper(settings.config.state_dir, self._clock)
        self._logbook = Logbook(settings, self._keeper, self._clock)
        self._dispatcher = Dispatcher(self._keeper, self._logbook.clip)
        self._lessons = LessonWatcher(settings.model, settings.config.state_dir)
        self._selector = selectors.DefaultSelector()
        self._monitors: dict[str, Monitor] = {}
        self._page: Page | None = None
        self._config_error: str | None = None
        self._resting_until: datetime | None = None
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
            self._dispatcher.route(self._settings.config, self._settings.outputs)
            self._keeper.start()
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
            self._report_health()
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
        self._dispatcher.check_threads()
        if not self._keeper.is_alive():
            raise BirdwatchError("the thread that stores detections has died")
        self._notifier.ping()
        trim_heap()  # of what a chorus or a reload has left free
        enforce_limit()
        moment = datetime.now(UTC)
        resting = not config.is_open(config.listen, moment)
        self._resting_until = (
            next_opening(config.listen, moment, config.zone, config.location) if resting else None
        )
        scope = self._scope_now(self._settings)
        for monitor in self._monitors.values():
            monitor.rest(resting)
            monitor.reconfigure(self._lessons.model, scope)
            self._logbook.save_progress(monitor)
        self._report_health()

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
            "model": self._lessons.model.id,
            "uptime_s": round(now - self._started),
            "sources": sources,
            "load": round(self._load, 4),
            "drops": sum(source["drops"] for source in sources.values()),
            "skipped_looks": sum(source["skipped_looks"] for source in sources.values()),
            "resting_until": self._resting_until and format_time(self._resting_until),
            "detections": dict(self._logbook.counts),
            **self._dispatcher.health(),
            "storage": self._keeper.status,
            "damaged_rows": self._keeper.damaged_rows,
            "clips": self._logbook.clips_state,
            "config_error": self._config_error,
        }

    def _report_health(self) -> None:
        """The broker gets it only when that is due, or a fault has come or gone."""
        report, now = self._health(), uptime()
        outputs = {name: (one["state"], one["dropped"]) for name, one in report["outputs"].items()}
        faults = outputs, [report[key] for key in ("storage", "damaged_rows", "clips", "clock_synced")]
        publish = now >= self._health_due or faults != self._faults
        if publish:
            self._health_due, self._faults = now + self._settings.config.health_interval_s, faults
        self._dispatcher.set_health(report, publish=publish)
        if self._page:
            self._page.set_health(report)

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
        self._lessons.configure(settings.model)
        config, model, scope = settings.config, self._lessons.model, self._scope_now(settings)
        # Bouts that close here were heard under the old rules, so those stay until the engines have changed.
        for name, monitor in list(self._monitors.items()):
            if monitor.source in config.sources:
                monitor.reconfigure(model, scope)
            else:
                self._monitors.pop(name).close()
        self._settings = settings
        self._logbook.configure(settings)
        logbook = self._logbook.add, self._logbook.add_minute
        for source in config.sources:
            if source.name not in self._monitors:
                self._monitors[source.name] = Monitor(
                    source, model, scope, self._selector, *logbook, self._health_changed
                )
            self._monitors[source.name].keeps_audio = config.clips is not None
        if previous is None or settings.page != previous.page:
            if self._page:
                self._page.close()
            self._page = Page(settings.page) if settings.page else None
        has_entities = config.mqtt and config.mqtt.home_assistant
        entities = settings.entities(self._keeper.species_heard()) if has_entities else []
        self._dispatcher.configure(config, settings.outputs, entities)
        self._keeper.keep = config.keep_detections
        self._keeper.remember(TIMEZONE_KEY, (config.timezone or "").encode())
        self._keeper.remember(LOCATION_KEY, msgspec.json.encode(config.location))
        self._keeper.remember("model_path", os.fsencode(config.model or ""))
        self._keeper.remember("language", (config.language or "").encode())
        self._chores_due = 0.0
        count = len(settings.species)
        log.info("station %s: listening for %d species with model %s", config.station, count, model.id)

    def _shut_down(self) -> None:
        self._notifier.send("STOPPING=1")
        for monitor in self._monitors.values():
            monitor.close()
        self._health_changed()
        self._report_health()
        unsent = self._dispatcher.stop(DRAIN_S, persist=not self._stopping)
        self._logbook.close()
        if self._page:
            self._page.close()
        unstored, lost = self._keeper.stop(LAST_WRITE_S)
        if unstored or lost:
            cause = self._keeper.status
            log.error(
                "lost at this stop: %d detections and %d unsent messages, as they could not be stored (%s)",
                unstored,
                lost,
                cause,
            )
        if unsent > lost:
            log.warning("%d messages are still unsent, and wait for the next start", unsent - lost)
