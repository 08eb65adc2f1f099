"""Keeps Home Assistant's entities, and their "last heard", up to date."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from birdwatchd.audio.capture.wire import uptime
from birdwatchd.models.species import Species
from birdwatchd.outputs.mqtt import messages
from birdwatchd.outputs.mqtt.discovery import Discovery
from birdwatchd.outputs.mqtt.window import Window
from birdwatchd.station.config.schema import Config
from birdwatchd.store.events import Event
from birdwatchd.store.keeping.keeper import Keeper
from birdwatchd.store.schema import BROKER

log = logging.getLogger(__name__)

CATCH_UP_S = 2.0  # a backlog updates each species' "last heard" this often, and not for each alert
_STATE_KEY = "last heard in Home Assistant"


class Integration:
    """It does nothing while `home_assistant` is off."""

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._discovery: Discovery | None = None
        self._species: dict[str, Species] = {}  # those that got their entities by being heard
        self._untold: dict[str, Event] = {}  # each species' newest alert in the backlog
        self._caught_up_at = 0.0
        self._left_out = 0
        # The newest start of each: backlog that a fresh alert has overtaken must not turn the sensor back.
        self._starts: dict[str, str] = {}
        with suppress(msgspec.DecodeError):
            self._starts = msgspec.json.decode(keeper.recall(_STATE_KEY) or b"", type=dict[str, str])

    def begin(self, window: Window, config: Config, entities: Sequence[Species]) -> None:
        """Call it for each connection, and for new settings."""
        assert config.mqtt
        self._config, self._discovery = config, None
        if home := config.mqtt.home_assistant:
            heard = () if config.targets else self._species.values()
            discovery = Discovery(config, home.discovery_prefix, entities).including(heard)
            window.connection.subscribe(discovery.subscriptions)
            self._announce(window, discovery)

    def _announce(self, window: Window, discovery: Discovery) -> None:
        left_out = discovery.shorten(window.connection.limits.room(discovery.topic))
        if left_out and not self._left_out:
            log.warning('the broker\'s packets are too small for the "last heard" of %d species', left_out)
        self._discovery, self._left_out = discovery, left_out
        window.add(discovery.message())

    def note(self, window: Window, alert: Event, heading: messages.Heading, is_fresh: bool) -> None:
        """Call it before an alert is sent. A fresh one brings its own "last heard"."""
        if self._discovery is None:
            return
        name = heading.scientific_name
        if not self._config.targets and name not in self._species:
            self._species[name] = Species(name, heading.common_name)
            if (wider := self._discovery.including([self._species[name]])) is not self._discovery:
                self._announce(window, wider)
        if is_fresh:
            self._starts[name] = heading.start
            self._untold.pop(name, None)
            if self._keeper.outbox(BROKER).more_on_disk:  # a restart may come before the backlog is through
                self._keeper.remember(_STATE_KEY, msgspec.json.encode(self._starts))
        elif heading.start >= self._starts.get(name, ""):
            self._starts[name], self._untold[name] = heading.start, alert

    def catch_up(self, window: Window, is_drained: bool) -> None:
        received = window.connection.received
        while self._discovery and received:
            for message in self._discovery.answer(received.pop(0)):
                window.add(message)
        if self._discovery and self._untold and (is_drained or uptime() > self._caught_up_at + CATCH_UP_S):
            for alert in self._untold.values():
                window.add(messages.last_heard(alert, self._config.station))
            self._untold, self._caught_up_at = {}, uptime()
