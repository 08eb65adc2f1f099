"""The checks of the disk, the clock and the broker."""

import os
import time
import uuid
from contextlib import closing

from birdwatchd.audio.capture.clock import Clock
from birdwatchd.errors import BirdwatchError
from birdwatchd.outputs.mqtt import messages
from birdwatchd.station.checkup import Caution
from birdwatchd.station.config.schema import Config
from birdwatchd.station.config.settings import StateInUseError, claim_state

ECHO_S = 5.0


def check_broker(config: Config) -> str:
    from birdwatchd.outputs.mqtt.broker import BrokerError, connect

    assert config.mqtt
    address = "{}:{}".format(*config.mqtt.address)
    token = uuid.uuid4().hex[:8]
    test = messages.Message(messages.topic(config.station, "test"), f"birdwatchd check {token}".encode())
    try:
        # Under the daemon's own id, this would throw a running daemon off the broker.
        with closing(connect(config.mqtt, f"birdwatchd-check-{token}")) as connection:
            connection.subscribe([test.topic])
            if refusal := connection.refusal(connection.send(test)):
                raise BrokerError(f"refused {test.topic}: {refusal}")
            deadline = time.monotonic() + ECHO_S
            while test not in connection.received:
                if time.monotonic() > deadline:
                    raise BrokerError(
                        f"took a message on {test.topic} but did not pass it back: check its ACL"
                    )
                connection.wait(deadline - time.monotonic())
    except BrokerError as error:
        raise BrokerError(f"{address}: {error}") from None
    return f"{address}: a test message got through on {test.topic}"


def check_state(config: Config) -> str:
    """Makes nothing: a folder made by root here would lock the daemon's own user out."""
    folder = config.state_dir
    if folder.is_dir():
        try:
            with claim_state(folder):
                pass
        except StateInUseError:
            return f"{folder} is in use by a running daemon, which may hold the microphone too"
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise BirdwatchError(f"this user cannot write to {folder}")
    disk = os.statvfs(nearest)
    if not disk.f_bavail:
        raise BirdwatchError(f"the disk of {folder} is full")
    return f"{folder}, {disk.f_bavail * disk.f_frsize / 1e9:.1f} GB free"


def check_clock() -> str:
    if Clock().synced():
        return "set from the network"
    return Caution("not set from the network yet: detections will be flagged until it is")
