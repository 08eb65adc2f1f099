"""What an output implements, and what the dispatcher gives it. Each output runs on a thread of its own."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

from birdwatchd.errors import BirdwatchError
from birdwatchd.store.events import Event
from birdwatchd.store.records import Row


class OutputError(BirdwatchError):
    """The far end is away or failing. The same events are offered again, after a pause that grows.

    The message goes to the log and to health, so it must hold no secret.
    """


class RefusedError(OutputError):
    """The far end objects to these events. They stay in the outbox for a later try, and others go ahead."""


class Context(Protocol):
    """The station, as one output sees it."""

    def health(self) -> dict[str, Any]:
        """The health report, a few seconds old at most."""

    def waiting(self) -> int:
        """The events in this output's outbox, with those that it is being offered."""

    def age_s(self, event: Event) -> float:
        """Since the event was raised, whatever the clock did. Infinite if that was before the last boot."""

    def clip(self, detection_id: str, wait_s: float = 0) -> Path | None:
        """Its clip, if there is one. It waits only while the clip is still being recorded or written."""

    def row(self, detection_id: str) -> Row | None:
        """The stored detection, if it can be read. Its clip may be noted there a second after it is written."""

    def counts(self, since: datetime, until: datetime) -> dict[str, int]:
        """Bouts by common name, the most first. Raises OutputError if the store cannot be read."""

    def recall(self) -> dict[str, Any]:
        """What `remember` was last given, in this run or an earlier one."""

    def remember(self, state: dict[str, Any]) -> None:
        """Keeps a little JSON across restarts. It never waits for the disk."""


class Output:
    """Made anew at each reload, by a constructor that reads its secrets and does nothing else."""

    name: str  # of its outbox, its state and its health: the same in every run, and no secret
    batch = 1  # the most events that `send` takes at once, up to 5,000

    def wants(self, event: Event) -> bool:
        """Whether the event enters its outbox. The audio thread asks, so it must not wait for anything."""
        return event.announced

    def send(self, events: Sequence[Event], context: Context) -> None:
        """Delivers them all, or raises OutputError. They come oldest first, and at least once.

        While a long backlog drains, a new alert is offered ahead of it.
        """
        raise NotImplementedError

    def tick(self, context: Context) -> None:
        """Called every few seconds, for what time or health sets off. It may raise OutputError."""
