"""The store and the outputs with no engine, and a link to the broker that is slow or hangs up."""

import queue
import re
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from birdwatchd.outputs.dispatcher import Dispatcher
from birdwatchd.station.config.schema import Config, Mqtt
from birdwatchd.station.demo import LOOPBACK
from tests.store.kept import keeping

MANUAL = Path(__file__).parents[3] / "docs" / "reliability.md"


@contextmanager
def dispatching(folder, port=None, station="garden", entities=(), outputs=(), **mqtt):
    """Yields the keeper and the dispatcher."""
    config = Config(station, folder, mqtt=port and Mqtt(LOOPBACK, port, **mqtt))
    with keeping(folder, outputs=()) as keeper:
        dispatcher = Dispatcher(keeper, lambda *_: None)
        dispatcher.configure(config, outputs, entities)
        dispatcher.set_health(dispatcher.health(), publish=True)
        try:
            yield keeper, dispatcher
        finally:
            dispatcher.stop(5, persist=False)


def guard_as_documented(broker, user):
    """Restarts the broker with the manual's ACL, and returns the station's keys of `mqtt`."""
    (acl,) = re.findall(r"```\n(pattern .*?)```", MANUAL.read_text(), re.DOTALL)
    (broker.folder / "acl").write_text(acl)
    subprocess.run(["mosquitto_passwd", "-b", "-c", broker.folder / "users", user, "secret"], check=True)
    broker.stop()
    broker.start(f"acl_file {broker.folder}/acl", f"password_file {broker.folder}/users")
    return {"port": broker.guarded_port, "username": user, "password": "secret"}


class Link:
    """Passes connections on to a port, `delay_s` late each way, and ends one that carries `poison`.

    `rewrite` may change the first thing that the broker says. `bursts` has the messages that the client sent
    between one answer and the next.
    """

    def __init__(self, port, delay_s=0, poison=None, rewrite=lambda connack: connack):
        self._server = socket.create_server((LOOPBACK, 0))
        self.port, self.bursts = self._server.getsockname()[1], [0]
        self._target, self._delay_s, self._poison, self._rewrite = port, delay_s, poison, rewrite
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._server.accept()[0], socket.create_connection((LOOPBACK, self._target))
                for (source, sink), is_up in [(ends, True), (ends[::-1], False)]:
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                    wire = queue.SimpleQueue()
                    threading.Thread(target=self._read, args=[source, wire, is_up], daemon=True).start()
                    threading.Thread(target=self._write, args=[sink, wire, is_up], daemon=True).start()

    def _read(self, source, wire, is_up):
        rewrite = bytes if is_up else self._rewrite
        with suppress(OSError):
            while (part := source.recv(1 << 20)) and not (is_up and self._poison and self._poison in part):
                self.bursts[-1] += is_up * part.count(b"/detection/")
                wire.put((time.monotonic() + self._delay_s, rewrite(part)))
                rewrite = bytes
        wire.put(None)

    def _write(self, sink, wire, is_up):
        with sink, suppress(OSError):
            for due, part in iter(wire.get, None):
                time.sleep(max(0, due - time.monotonic()))
                self.bursts += [] if is_up else [0]
                sink.sendall(part)
            sink.shutdown(socket.SHUT_RDWR)
