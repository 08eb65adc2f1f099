"""The thread that owns the connection to the broker. Detection never waits for it."""

import logging
import os
import select
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from birdwatchd.audio.capture.wire import uptime
from birdwatchd.errors import BirdwatchError
from birdwatchd.models.species import Species
from birdwatchd.outputs.mqtt import messages
from birdwatchd.outputs.mqtt.broker import BrokerError, Connection, connect
from birdwatchd.outputs.mqtt.home_assistant import Discovery
from birdwatchd.outputs.mqtt.messages import Message
from birdwatchd.station.config.schema import Config
from birdwatchd.store.database import Record
from birdwatchd.store.outbox import Outbox

log = logging.getLogger(__name__)

FIRST_RETRY_S, LONGEST_RETRY_S = 0.25, 10.0
STEADY_S = 30.0  # a connection that lasts this long has recovered, and the back-off starts afresh
LOG_REPEAT_S = 600.0
MAX_BATCH = 16
GOODBYE_S = 0.5


class _Plan(NamedTuple):
    config: Config
    discovery: Discovery | None


class Publisher:
    def __init__(self, config: Config, targets: Iterable[Species], outbox: Outbox, boot_id: str) -> None:
        self.state = "connecting"
        self._outbox, self._boot_id = outbox, boot_id
        self._wake_fd = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._health: dict[str, Any] | None = None
        self._stop_at: float | None = None
        self._stop_if_offline = False
        self._logged_at: dict[str, float] = {}
        self._refused: set[str] = set()
        self._heard: dict[str, str] = {}  # common names, by the scientific ones that have been sent
        self.configure(config, targets)
        self._thread = threading.Thread(target=self._work, name="mqtt", daemon=True)
        self._thread.start()

    def configure(self, config: Config, targets: Iterable[Species]) -> None:
        assert config.mqtt
        home = config.mqtt.home_assistant
        self._plan = _Plan(config, Discovery(config, home.discovery_prefix, targets) if home else None)
        self.wake()

    def wake(self) -> None:
        os.eventfd_write(self._wake_fd, 1)

    def set_health(self, report: dict[str, Any]) -> None:
        self._health = report
        self.wake()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def stop(self, drain_s: float, *, wait_for_broker: bool) -> None:
        """Gives the outbox this long to drain, and says `offline`."""
        self._stop_if_offline = not wait_for_broker
        self._stop_at = time.monotonic() + max(0, drain_s - GOODBYE_S)
        self.wake()
        self._thread.join(max(drain_s, GOODBYE_S))
        if not self._thread.is_alive():
            os.close(self._wake_fd)

    def _out_of_time(self) -> bool:
        return self._stop_at is not None and time.monotonic() >= self._stop_at

    def _clear_wake(self) -> None:
        with suppress(BlockingIOError):
            os.eventfd_read(self._wake_fd)

    def _enter(self, state: str, config: Config) -> None:
        assert config.mqtt
        if state != self.state and uptime() >= self._logged_at.get(state, -LOG_REPEAT_S) + LOG_REPEAT_S:
            self._logged_at = {key: at for key, at in self._logged_at.items() if at > uptime() - LOG_REPEAT_S}
            self._logged_at.pop("connected", None)  # a fault that is told has its end told too
            self._logged_at[state] = uptime()
            level = logging.INFO if state == "connected" else logging.WARNING
            log.log(level, "broker %s:%d: %s", *config.mqtt.address, state)
        self.state = state

    def _work(self) -> None:
        retry_s = FIRST_RETRY_S
        while True:
            plan, began = self._plan, time.monotonic()
            try:
                if self._session(plan.config):
                    return
                continue
            except BirdwatchError as error:
                self._enter(str(error), plan.config)
            if time.monotonic() - began > STEADY_S:
                retry_s = FIRST_RETRY_S
            if not self._pause(retry_s, plan):
                return
            retry_s = min(2 * retry_s, LONGEST_RETRY_S)

    def _pause(self, seconds: float, plan: _Plan) -> bool:
        """Waits before the next attempt, and says whether there is to be one."""
        began = time.monotonic()
        while self._plan is plan:
            self._clear_wake()
            if self._stop_at is not None:
                if self._stop_if_offline or self._out_of_time() or not self._outbox.depth():
                    return False
                seconds = FIRST_RETRY_S
            if (left := began + seconds - time.monotonic()) <= 0:
                break
            select.select([self._wake_fd], [], [], left)
        return True

    def _session(self, config: Config) -> bool:
        """One connection. True if it ended because the daemon stops, false if its settings changed."""
        assert config.mqtt
        offline = messages.status(config.station, online=False)
        connection = connect(config.mqtt, f"birdwatchd-{config.station}", will=offline)
        try:
            if not self._out_of_time():
                self._publish(connection, [messages.status(config.station, online=True)])
                self._enter("connected", config)
                self._serve(connection, config)
            self._publish(connection, [offline])
            connection.close()
        finally:
            connection.abandon()
        return self._stop_at is not None

    def _serve(self, connection: Connection, opened_with: Config) -> None:
        planned = discovery = announced = told = None
        told_depth = 0
        batch = 1  # so that a refused message does not have those behind it sent again and again
        while True:
            self._clear_wake()
            stopping = self._stop_at is not None  # read first: what was added before the stop still goes
            plan, health = self._plan, self._health
            config = plan.config
            if plan is not planned:
                planned, discovery = plan, plan.discovery
            if (config.mqtt, config.station) != (opened_with.mqtt, opened_with.station):
                return
            records = self._outbox.oldest(batch)
            if discovery and not config.targets:
                self._heard |= {one.payload["scientific_name"]: one.payload["common_name"] for one in records}
                discovery = discovery.including(Species(*names) for names in self._heard.items())
            if discovery and discovery is not announced:
                connection.subscribe([discovery.topic, discovery.birth_topic])
                self._publish(connection, [discovery.message()])
                announced = discovery
            while discovery and connection.received:
                self._publish(connection, discovery.answer(connection.received.pop(0)))
            drained = not records
            if health and (health is not told or (drained and told_depth)):
                told, told_depth = health, self._outbox.depth()
                report = health | {"broker": "connected", "outbox_depth": told_depth}
                self._publish(connection, [messages.health(config.station, report)])
            if (stopping and drained) or self._out_of_time():
                return
            if records:
                self._deliver(connection, records, config)
                batch = min(2 * batch, MAX_BATCH)
            else:
                connection.wait(float("inf"), self._wake_fd)

    def _deliver(self, connection: Connection, records: list[Record], config: Config) -> None:
        main = [messages.detection(record.payload) for record in records]
        tickets = [connection.send(message) for message in main]
        taken = []
        try:
            for record, message, ticket in zip(records, main, tickets, strict=True):
                if refusal := connection.refusal(ticket):
                    raise BrokerError(f"refused {message.topic}: {refusal}")
                fresh = record.boot_id == self._boot_id and uptime() - record.uptime_s < messages.FRESH_S
                self._publish(connection, messages.companions(record.payload, config, fresh))
                taken.append(record)
        finally:
            self._outbox.acknowledge(taken)

    def _publish(self, connection: Connection, extras: list[Message]) -> None:
        """Messages that are not worth holding up the outbox for, if the broker refuses them."""
        for message, ticket in [(message, connection.send(message)) for message in extras]:
            refusal = connection.refusal(ticket)
            if refusal and message.topic not in self._refused:
                self._refused.add(message.topic)
                log.warning("the broker refused %s: %s", message.topic, refusal)
