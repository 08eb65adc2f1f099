"""Turns what the engines tell into stored detections and the events that outputs send."""

import logging
import os
import uuid
from collections import Counter
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from birdwatchd.audio.capture.clock import Clock
from birdwatchd.audio.capture.wire import uptime
from birdwatchd.detection.intake import FULL_RATE
from birdwatchd.detection.records import Alert, Bout, Detection, Encore
from birdwatchd.detection.voice import holds_voice
from birdwatchd.models.model import Model
from birdwatchd.station.config.schema import TargetRule
from birdwatchd.station.config.settings import Settings
from birdwatchd.station.monitor import Monitor
from birdwatchd.store.clips import LOWEST_BIRD_HZ, Clip, ClipWriter
from birdwatchd.store.events import Event
from birdwatchd.store.files import clip_path
from birdwatchd.store.keeping.keeper import Keeper
from birdwatchd.store.records import Delivery, Entry, Minute, to_ms
from birdwatchd.store.rows import pack_event

log = logging.getLogger(__name__)

PROGRESS_S = 1.0  # in which the open bouts of all sources are written together


class _Singing(msgspec.Struct):
    """A bout between its alert and its end. Its times all count from the origin that the alert had."""

    alert: Alert
    origin: float  # the uptime of the engine's second 0
    skipped_s: float
    event: Event  # what its events have in common
    latest: Detection
    delivery: Delivery = "local"


class Logbook:
    """For the engines' thread. It never waits for the disk."""

    def __init__(self, settings: Settings, keeper: Keeper, clock: Clock) -> None:
        self.counts: Counter[str] = Counter()  # of bouts, by scientific name
        self._keeper, self._clock = keeper, clock
        self._singing: dict[tuple[Monitor, int], _Singing] = {}
        self._settings = settings
        self._clips: ClipWriter | None = None
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        config = settings.config
        if config.clips != self._settings.config.clips:
            self.close()
        if config.clips and not self._clips:
            self._clips = ClipWriter(config.state_dir, config.clips.quota_mb, self._keeper.add_clip)
        self._settings = settings

    def close(self) -> None:
        if self._clips:
            self._clips.close()
        self._clips = None

    @property
    def clips_state(self) -> str:
        return self._clips.problem or "ok" if self._clips else "off"

    def clip(self, detection_id: str, wait_s: float) -> Path | None:
        """For an output's thread."""
        if clips := self._clips:
            clips.wait_for(detection_id, wait_s)
        path = clip_path(self._keeper.folder, detection_id)
        return path if os.path.isfile(path) else None  # noqa: PTH113 (never raises)

    def add(self, monitor: Monitor, told: Alert | Bout | Encore) -> None:
        if isinstance(told, Alert):
            self._begin(monitor, told)
        elif isinstance(told, Encore):
            self._count_again(monitor, self._singing[monitor, told.number], told)
        else:
            singing = self._singing.pop((monitor, told.number))
            event = self._event(monitor, singing, told)
            self._keeper.add(self._entry(singing, told, event, finished=True), event)

    def add_minute(self, monitor: Monitor, start_s: float, seconds: float, notes: int) -> None:
        synced, began = self._clock.synced(), monitor.origin + start_s
        place = self._settings.config.station, monitor.source.name
        self._keeper.add_minute(Minute(self._clock.at(began), seconds, notes, *place), began, synced)

    def save_progress(self, monitor: Monitor) -> None:
        """Stores the open bouts as they stand, for the page, and so that a crash loses little of them."""
        for bout in monitor.open_bouts():
            singing = self._singing[monitor, bout.number]
            if bout != singing.latest:
                singing.latest = bout
                entry = self._entry(singing, bout, self._event(monitor, singing, bout))
                self._keeper.update(singing.event.id, entry, PROGRESS_S)

    def _begin(self, monitor: Monitor, alert: Alert) -> None:
        settings, name = self._settings, alert.species.scientific_name
        is_target = not settings.rules or name in settings.rules
        moment = self._clock.at(monitor.origin + alert.start_s)
        last_ms, year_ms = self._keeper.heard(name, to_ms(moment)), to_ms(self._new_year(moment))
        news = {"new_species": last_ms == 0, "first_of_year": bool(last_ms and last_ms < year_ms)}
        event = Event("alert", str(uuid.uuid4()), b"", self._clock.boot_id, target=is_target)
        singing = _Singing(alert, monitor.origin, monitor.skipped_s, event, alert)
        self._singing[monitor, alert.number] = singing
        self.counts[name] += 1
        if is_target:
            self._apply_rules(monitor, singing, alert.start_s, alert.continued)
        if self._clips:
            self._clips.expect(event.id)
            monitor.want_clip(alert, partial(self._keep_clip, event.id, settings.model, monitor.skipped_s))
        self._raise(monitor, singing, **news)

    def _new_year(self, moment: datetime) -> datetime:
        zone = self._settings.config.zone
        return datetime(moment.astimezone(zone).year, 1, 1, tzinfo=zone).astimezone(zone)

    def _rule(self, name: str) -> TargetRule:
        return self._settings.rules.get(name) or TargetRule(name)

    def _apply_rules(self, monitor: Monitor, singing: _Singing, start_s: float, continued: bool) -> None:
        name, config = singing.alert.species.scientific_name, self._settings.config
        at_s, moment = singing.skipped_s + start_s, self._clock.at(singing.origin + start_s)
        held = monitor.gate.hold(name, at_s, moment, self._rule(name), config, continued=continued)
        singing.event = msgspec.structs.replace(singing.event, held=held)
        singing.delivery = "held" if held else "unsent" if config.mqtt else "local"

    def _count_again(self, monitor: Monitor, singing: _Singing, encore: Encore) -> None:
        """A bird that begins again after a pause counts towards `min_bouts`, and may free its held alert."""
        name = encore.species.scientific_name
        if self._rule(name).min_bouts == 1:
            return
        if not singing.event.held:
            monitor.gate.count(name, singing.skipped_s + encore.start_s, self._rule(name))
            return
        self._apply_rules(monitor, singing, encore.start_s, continued=False)
        if not singing.event.held:
            self._raise(monitor, singing)

    def _raise(self, monitor: Monitor, singing: _Singing, **news: bool) -> None:
        alert, species = singing.alert, singing.alert.species
        event = msgspec.structs.replace(self._event(monitor, singing, alert), **news)
        stored = event if singing.latest is alert else self._event(monitor, singing, singing.latest)
        why = f", held: {event.held}" if event.held else "" if event.target else ", not a target"
        tell = partial(
            log.info,
            "%s heard %s (%s), confidence %.2f, id %s%s",
            *(
                monitor.source.name,
                species.common_name,
                species.scientific_name,
                alert.confidence,
                event.id,
                why,
            ),
        )
        self._keeper.add(self._entry(singing, singing.latest, stored), event, after_write=tell)

    def _event(self, monitor: Monitor, singing: _Singing, detection: Detection) -> Event:
        source = monitor.source
        synced = self._clock.synced()  # before the time is read, in case the clock is set in between
        payload: dict[str, Any] = detection.payload(
            station=self._settings.config.station,
            source=source.name,
            origin=self._clock.at(singing.origin),
            clock_synced=synced,
            file=os.fsencode(source.file).decode(errors="replace") if source.file else None,
            id=singing.event.id,
        )
        if source.file:
            payload |= {key: round(payload[key] + singing.skipped_s, 3) for key in ("start_s", "end_s")}
        return msgspec.structs.replace(
            singing.event,
            kind="bout" if isinstance(detection, Bout) else "alert",
            json=msgspec.json.encode(payload),
            uptime_s=singing.origin + detection.start_s,
            raised_s=uptime(),
            clock_synced=synced,
        )

    def _entry(self, singing: _Singing, detection: Detection, event: Event, finished: bool = False) -> Entry:
        return Entry(
            event.json,
            detection.embedding if isinstance(detection, Bout) else b"",
            singing.skipped_s + detection.start_s,
            singing.delivery,
            event.boot_id,
            event.uptime_s,
            None if finished else pack_event(msgspec.structs.replace(event, json=b"")),
        )

    def _keep_clip(
        self, detection_id: str, model: Model, skipped_s: float, start_s: float, samples: np.ndarray
    ) -> None:
        if self._clips:
            low_hz = LOWEST_BIRD_HZ if model.birdnet else model.tracker.low_hz
            clip = Clip(samples, skipped_s + start_s, FULL_RATE, low_hz, partial(holds_voice, model))
            self._clips.add(detection_id, clip)
