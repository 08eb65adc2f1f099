"""Tries each part of a station for real. A check returns what it found, or raises with what is wrong."""

import os
import select
import time
import uuid
from contextlib import closing

from birdwatchd.audio.capture.clock import Clock
from birdwatchd.audio.capture.feed import Feed, timeouts_for
from birdwatchd.audio.capture.level import ADVICE, LevelMeter
from birdwatchd.audio.capture.wire import SourceError
from birdwatchd.audio.files import open_audio
from birdwatchd.errors import BirdwatchError
from birdwatchd.outputs.mqtt import messages
from birdwatchd.station.config.schema import Config, Source
from birdwatchd.station.config.settings import StateInUseError, claim_state

TOO_QUIET_DBFS = -85  # within 3 bits or so of the rounding of a 16-bit card
ECHO_S = 5.0


def check_source(source: Source) -> str:
    if source.file:
        with open_audio(source.file) as audio:
            return f"a file of {audio.duration_s:.0f} s at {audio.rate} Hz"
    wait_s = timeouts_for(source.device, source.url).first_audio
    meter, level = LevelMeter(), None
    with closing(Feed(source.device, source.url, None)) as feed:
        while level is None:
            try:
                block = feed.receive() if select.select([feed], [], [], wait_s)[0] else None
            except SourceError as error:
                raise BirdwatchError(str(error)) from None
            if block is None:
                raise BirdwatchError(f"no audio for {wait_s} s")
            level, rate = meter.add(block.frames, block.seconds), block.rate
    found = f"{rate} Hz, level {level.rms_dbfs:.0f} dBFS, peak {level.peak_dbfs:.0f} dBFS"
    if level.state != "ok":
        raise BirdwatchError(f"{found}: {ADVICE[level.state]}")
    if level.rms_dbfs < TOO_QUIET_DBFS:
        raise BirdwatchError(f"{found}: too quiet for distant birds: turn the gain up")
    return f"{found}: usable"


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
    return "set" if Clock().synced() else "not set from the network yet: detections will be flagged"
