"""The thread that keeps a connection to the broker. Detection never waits for it."""

import math
from collections.abc import Sequence
from typing import Any

from birdwatchd.audio.capture.wire import uptime
from birdwatchd.errors import BirdwatchError
from birdwatchd.models.species import Species
from birdwatchd.outputs.mqtt import messages
from birdwatchd.outputs.mqtt.broker import connect
from birdwatchd.outputs.mqtt.home_assistant import Integration
from birdwatchd.outputs.mqtt.window import Refusals, Window
from birdwatchd.outputs.runner import Runner, StateLog
from birdwatchd.station.config.schema import Config
from birdwatchd.store.keeping.keeper import Keeper
from birdwatchd.store.keeping.outbox import FRESH_S, Letter
from birdwatchd.store.schema import BROKER

FIRST_RETRY_S, LONGEST_RETRY_S = 0.25, 10.0
STEADY_S = 30.0  # a connection that lasts this long has recovered, and the back-off starts afresh
REFUSED_EACH_S = 0.01  # so that trying many refused messages again takes little of the time
TAKE = 32
CONNECTED = "connected"


class Publisher(Runner):
    def __init__(self, config: Config, entities: Sequence[Species], keeper: Keeper) -> None:
        super().__init__(BROKER, keeper)
        self._states = StateLog("broker", CONNECTED, first="connecting")
        self._refusals = Refusals()
        self._home = Integration(keeper)
        self._health: dict[str, Any] | None = None
        self.configure(config, entities)
        self.thread.start()

    @property
    def connection_state(self) -> str:
        return self._states.state

    @property
    def state(self) -> str:
        if self._states.state != CONNECTED:
            return self._states.state
        return self._refusals.describe(self.outbox) or "ok"

    def configure(self, config: Config, entities: Sequence[Species]) -> None:
        """`entities` are the species that Home Assistant is told of."""
        self._plan = config, entities
        self.outbox.hurry()

    def set_health(self, report: dict[str, Any]) -> None:
        self._health = report
        self.outbox.wake()

    def _work(self) -> None:
        retry_s = FIRST_RETRY_S
        while True:
            plan, began, sent = self._plan, uptime(), self.outbox.sent + self.outbox.put_off
            self._refusals.begin_anew(plan)
            try:
                self._session(plan[0])
                if self._stop_at < math.inf:
                    return
                continue
            except BirdwatchError as error:
                self._states.enter(str(error))
            if uptime() - began > STEADY_S or self.outbox.sent + self.outbox.put_off > sent:
                retry_s = FIRST_RETRY_S
            if not self._pause(retry_s, plan):
                return
            retry_s = min(2 * retry_s, LONGEST_RETRY_S)

    def _pause(self, seconds: float, plan: object) -> bool:
        """Waits before the next attempt, and says whether there is to be one."""
        began = uptime()
        while self._plan is plan:
            self.outbox.clear_wake()
            if self._stop_at < math.inf:
                if not self._persist or uptime() >= self._stop_at or not self.outbox.depth():
                    return False
                seconds = FIRST_RETRY_S
            if (left := began + seconds - uptime()) <= 0:
                break
            self.outbox.sleep(left)
        return True

    def _session(self, config: Config) -> None:
        """One connection, until the daemon stops or its settings change."""
        assert config.mqtt
        self._states.subject = "broker {}:{}".format(*config.mqtt.address)
        online, offline = (messages.status(config.station, online=one) for one in (True, False))
        connection = connect(config.mqtt, f"birdwatchd-{config.station}", will=offline)
        window = Window(connection, self.outbox, self._refusals)
        try:
            if uptime() < self._stop_at:
                self._refusals.note(online.topic, connection.refusal(connection.send(online)))
                self._states.enter(CONNECTED)
                self._serve(window, config)
            while window.is_busy:
                self.outbox.clear_wake()
                window.turn(math.inf)
            connection.refusal(connection.send(offline))
            connection.close()
        finally:
            window.abandon()

    def _serve(self, window: Window, opened_with: Config) -> None:
        outbox, home = self.outbox, self._home
        planned = told = None
        told_depth, told_state = 0, ""
        while uptime() < self._stop_at:
            outbox.clear_wake()
            stopping = self._stop_at < math.inf  # read first: what was added before the stop still goes
            plan, health = self._plan, self._health
            config = plan[0]
            if (config.mqtt, config.station) != (opened_with.mqtt, opened_with.station):
                return
            if plan is not planned:
                planned = plan
                home.begin(window, *plan)
            outbox.retry(REFUSED_EACH_S)
            while letters := window.room and outbox.take(min(window.room, TAKE)):
                for letter in letters:
                    self._send(window, letter, config)
            drained = outbox.is_drained
            home.catch_up(window, drained)
            is_outdated = drained and (told_depth > outbox.put_off or told_state != self.state)
            if health and (health is not told or is_outdated):
                report = self._up_to_date(health)
                told, told_depth, told_state = health, outbox.depth(), self.state
                window.add(messages.health(config.station, report))
            if stopping and drained:
                return
            window.turn(min(outbox.wait_s(), self._stop_at - uptime()))

    def _up_to_date(self, health: dict[str, Any]) -> dict[str, Any]:
        outbox = self.outbox
        ours = {
            "state": self.state,
            "waiting": outbox.depth(),
            "sent": outbox.sent,
            "dropped": outbox.dropped,
        }
        return {key: value for key, value in health.items() if key != "detections"} | {
            "broker": CONNECTED,
            "outputs": health["outputs"] | {BROKER: ours},
            "outbox_depth": outbox.depth(alerts_only=True),
            "outbox_dropped": outbox.dropped,
        }

    def _send(self, window: Window, letter: Letter, config: Config) -> None:
        event = self._keeper.dated(letter.event)
        heading = messages.read_heading(event.json)
        topic, companions = messages.topic_of(event, heading, config.station), []
        if letter.is_alert:
            is_fresh = self._keeper.age_s(event) < FRESH_S
            self._home.note(window, event, heading, is_fresh)
            companions = messages.companions(event, config) if is_fresh else []
        json = messages.shortened(event.json, window.connection.limits.room(topic))
        window.add(messages.Message(topic, json), letter, companions)
