"""The whole path on one computer: a private Mosquitto, the real daemon, and a subscriber."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import yaml

from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.outputs.mqtt import messages
from birdwatchd.outputs.mqtt.broker import BrokerError, Connection, connect
from birdwatchd.place import Location
from birdwatchd.station.config.schema import Mqtt

STATION = "demo"
LOOPBACK = "127.0.0.1"
START_S = 20.0
POLL_S = 0.05


def find_mosquitto() -> str:
    # Debian puts it in sbin, which is not on a user's path.
    found = shutil.which("mosquitto", path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/usr/local/sbin")
    if found is None:
        raise UsageError("the demo needs the Mosquitto broker: sudo apt install mosquitto")
    return found


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


@contextmanager
def _running(*command: str | Path, **options: Any) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def _subscribe(port: int) -> Connection:
    deadline = time.monotonic() + START_S
    while True:
        try:
            connection = connect(Mqtt(LOOPBACK, port), "subscriber")
        except BrokerError as error:
            if time.monotonic() > deadline:
                raise BirdwatchError(f"Mosquitto did not start: {error}") from None
            time.sleep(POLL_S)
        else:
            connection.subscribe(
                [messages.topic(STATION, "status"), messages.topic(STATION, "detection", "#")]
            )
            _catch_up(connection)
            return connection


def _catch_up(connection: Connection) -> None:
    """The broker answers in order, so all that came before its answer has been done."""
    connection.refusal(connection.send(messages.Message("demo", b"")))


def play(
    audio: Path, speed: float, model: Path | None, location: Location | None, folder: Path
) -> Generator[messages.Message, None, None]:
    """Yields what the subscriber receives, until the daemon ends."""
    port = free_port()
    (folder / "mosquitto.conf").write_text(
        f"listener {port} {LOOPBACK}\nallow_anonymous true\nlog_dest none\n"
    )
    config = {
        "station": STATION,
        "state_dir": "state",
        "model": model and str(model.absolute()),
        "location": location and msgspec.structs.asdict(location),
        "sources": [{"name": "recording", "file": str(audio.absolute()), "speed": speed}],
        "mqtt": {"host": LOOPBACK, "port": port},
    }
    (folder / "demo.yaml").write_text(yaml.safe_dump(config))
    arguments = "--anywhere", "-c", folder / "demo.yaml"
    with (
        _running(find_mosquitto(), "-c", folder / "mosquitto.conf"),
        closing(_subscribe(port)) as subscriber,
        (folder / "log").open("w") as log,
        _running(sys.executable, "-m", "birdwatchd", "run", *arguments, stderr=log) as daemon,
    ):
        while daemon.returncode is None:
            if daemon.poll() is None:
                subscriber.wait(POLL_S)
            else:
                _catch_up(subscriber)
            while subscriber.received:
                yield subscriber.received.pop(0)
    if daemon.returncode:
        raise BirdwatchError(f"the daemon failed:\n{(folder / 'log').read_text().strip()}")
