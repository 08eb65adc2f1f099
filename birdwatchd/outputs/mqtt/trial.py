"""For `check`: does with the broker what the daemon will do, short of announcing a bird."""

import time
import uuid
from contextlib import closing, suppress

from birdwatchd.errors import BirdwatchError
from birdwatchd.outputs.mqtt import messages
from birdwatchd.outputs.mqtt.broker import BrokerError, Connection, connect
from birdwatchd.outputs.mqtt.discovery import Discovery
from birdwatchd.outputs.mqtt.messages import Message
from birdwatchd.station.config.settings import Settings
from birdwatchd.store.queries import open_history

ECHO_S = 5.0
LONG_BOUT_BYTES = 100_000


def try_broker(settings: Settings) -> tuple[str, list[str]]:
    """Returns what worked, and what the broker's limits will cost. Raises BrokerError."""
    config = settings.config
    assert config.mqtt
    address = "{}:{}".format(*config.mqtt.address)
    token = uuid.uuid4().hex[:8]
    test = Message(messages.topic(config.station, "test"), f"birdwatchd check {token}".encode())
    erasure = Message(test.topic, b"", retain=True)  # it leaves nothing behind
    try:
        # Under the daemon's own id, this would throw a running daemon off the broker.
        with closing(connect(config.mqtt, f"birdwatchd-check-{token}", will=erasure)) as connection:
            _echo(connection, test)
            _publish(connection, erasure)
            costs = _costs(connection) + _try_integrations(connection, settings)
    except BrokerError as error:
        raise BrokerError(f"{address}: {error}") from None
    return f"{address}: a test message got through on {test.topic}", costs


def _publish(connection: Connection, message: Message) -> None:
    try:
        refusal = connection.refusal(connection.send(message))
    except BrokerError as error:
        refusal = str(error)
    if refusal:
        raise BrokerError(f"refused {message.topic}: {refusal}")


def _echo(connection: Connection, test: Message) -> None:
    connection.subscribe([test.topic])
    _publish(connection, test)
    deadline = time.monotonic() + ECHO_S
    while test not in connection.received:
        if time.monotonic() > deadline:
            raise BrokerError(f"took a message on {test.topic} but did not pass it back: check its ACL")
        connection.wait(deadline - time.monotonic())


def _costs(connection: Connection) -> list[str]:
    limits = connection.limits
    costs = {
        "it has only QoS 0, so it cannot say when it refuses a message": not limits.qos,
        "it retains nothing, so a new subscriber must wait for status and health": not limits.retain,
        f"it takes {limits.packet_bytes} bytes at most, so long bouts are sent without their last notes": (
            limits.packet_bytes < LONG_BOUT_BYTES
        ),
    }
    return [text for text, holds in costs.items() if holds]


def _try_integrations(connection: Connection, settings: Settings) -> list[str]:
    config, costs = settings.config, []
    assert config.mqtt
    if config.mqtt.birdnet_go:
        _publish(connection, Message(config.mqtt.birdnet_go.topic, b""))
    if config.mqtt.home_assistant:
        heard: dict[str, str] = {}
        with suppress(BirdwatchError), open_history(config.state_dir) as history:
            heard = history.common_names()
        discovery = Discovery(config, config.mqtt.home_assistant.discovery_prefix, settings.entities(heard))
        if left_out := discovery.shorten(connection.limits.room(discovery.topic)):
            costs.append(f'Home Assistant will lack the "last heard" of {left_out} species')
        _publish(connection, discovery.message()._replace(retain=False))
    return costs
