"""Runs the outputs that are on. Each has its own outbox and thread, so a dead one holds up no other."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from birdwatchd.audio.capture.wire import uptime
from birdwatchd.errors import BirdwatchError
from birdwatchd.models.species import Species
from birdwatchd.outputs.output import Output
from birdwatchd.outputs.runner import Runner
from birdwatchd.station.config.schema import Config
from birdwatchd.store.keeping.keeper import Keeper
from birdwatchd.store.schema import BROKER

if TYPE_CHECKING:
    from birdwatchd.outputs.mqtt.publisher import Publisher
    from birdwatchd.outputs.worker import Worker

GOODBYE_S = 0.5


class Dispatcher:
    """For the daemon's thread. Only `stop`, and switching an output off, ever wait."""

    def __init__(self, keeper: Keeper, clip: Callable[[str, float], Path | None]) -> None:
        self._keeper, self._clip = keeper, clip
        self._publisher: Publisher | None = None
        self._workers: dict[str, Worker] = {}
        self._leaving: dict[str, Runner] = {}
        self._health: dict[str, Any] = {}

    def route(self, config: Config, outputs: Sequence[Output]) -> None:
        """Says which outboxes get events from now on. That of an output that is off keeps what it holds."""
        wants = {output.name: output.wants for output in outputs}
        self._keeper.route(wants | ({BROKER: lambda event: event.announced} if config.mqtt else {}))

    def configure(self, config: Config, outputs: Sequence[Output], entities: Sequence[Species]) -> None:
        self.route(config, outputs)
        wanted = {output.name for output in outputs} | ({BROKER} if config.mqtt else set())
        for name, runner in self._runners().items():
            if name not in wanted:
                runner.stop(0)
                self._leaving[name] = runner
        for name in wanted & set(self._leaving):
            self._leaving.pop(name).thread.join(GOODBYE_S)
        self._workers = {name: one for name, one in self._workers.items() if name in wanted}
        for output in outputs:
            if output.name in self._workers:
                self._workers[output.name].configure(output)
            else:
                from birdwatchd.outputs.worker import Worker

                self._workers[output.name] = Worker(output, self._keeper, lambda: self._health, self._clip)
        if not config.mqtt:
            self._publisher = None
        elif self._publisher:
            self._publisher.configure(config, entities)
        else:
            from birdwatchd.outputs.mqtt.publisher import Publisher

            self._publisher = Publisher(config, entities, self._keeper)

    def _runners(self) -> dict[str, Runner]:
        return {**({BROKER: self._publisher} if self._publisher else {}), **self._workers}

    def check_threads(self) -> None:
        """Raises BirdwatchError if one has died."""
        for name, runner in self._runners().items():
            if not runner.thread.is_alive():
                raise BirdwatchError(f"the thread of {name} has died; a restart will send what is waiting")

    def health(self) -> dict[str, Any]:
        """Its part of the report."""
        outputs = {
            name: {"state": one.state, "waiting": box.depth(), "sent": box.sent, "dropped": box.dropped}
            for name, one in self._runners().items()
            for box in [one.outbox]
        }
        broker = self._publisher
        return {
            "outputs": outputs,
            "outbox_depth": broker.outbox.depth(alerts_only=True) if broker else 0,
            "outbox_dropped": broker.outbox.dropped if broker else 0,
            "broker": broker.connection_state if broker else "off",
        }

    def set_health(self, report: dict[str, Any], *, publish: bool) -> None:
        is_first, self._health = not self._health, report
        for worker in self._workers.values() if is_first else ():
            worker.outbox.wake()
        if publish and self._publisher:
            self._publisher.set_health(report)

    def stop(self, drain_s: float, *, persist: bool) -> int:
        """Gives the outboxes this long to drain, and returns the events that are left.

        With `persist`, a far end that fails is tried until the time is up.
        """
        runners, end = self._runners().values(), uptime() + drain_s
        for runner in runners:
            runner.stop(drain_s - GOODBYE_S, persist=persist)
        for runner in runners:
            runner.thread.join(max(0, end - uptime()))
        return sum(runner.outbox.depth() for runner in runners)
