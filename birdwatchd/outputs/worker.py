"""The thread of one output other than MQTT: it drains that outbox, and tries again when the far end fails."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from birdwatchd.audio.capture.wire import uptime
from birdwatchd.errors import BirdwatchError
from birdwatchd.outputs.output import Output, OutputError, RefusedError
from birdwatchd.outputs.runner import Runner, StateLog
from birdwatchd.store.events import Event
from birdwatchd.store.keeping.keeper import Keeper
from birdwatchd.store.keeping.outbox import READ_AHEAD
from birdwatchd.store.queries import Selection, open_history
from birdwatchd.store.records import Row

TICK_S = 5.0
FIRST_RETRY_S, LONGEST_RETRY_S = 0.5, 60.0
REFUSED_EACH_S = 2.0  # so that many refused events make only a trickle of requests
FILL_S = 1.0  # that a batch waits for the disk to fill it


class Worker(Runner):
    """It is also the output's `Context`."""

    def __init__(
        self,
        output: Output,
        keeper: Keeper,
        health: Callable[[], dict[str, Any]],
        clip: Callable[[str, float], Path | None],
    ) -> None:
        super().__init__(output.name, keeper)
        self.health, self._clip = health, clip
        self._key = f"output {output.name}"
        self._states = StateLog(output.name, "ok")
        self._refusal = ""
        self.configure(output)
        self.thread.start()

    @property
    def state(self) -> str:
        return self._states.state

    def configure(self, output: Output) -> None:
        self._output, self.outbox.read_ahead = output, max(READ_AHEAD, output.batch)
        self.outbox.hurry()

    def _work(self) -> None:
        outbox, output = self.outbox, None
        while not self._keeper.can_recall and uptime() < self._stop_at:
            outbox.clear_wake()
            outbox.sleep(FIRST_RETRY_S)
        while uptime() < self._stop_at:
            outbox.clear_wake()
            stopping, now = self._stop_at < math.inf, uptime()
            if output is not self._output:
                output, retry_s, failed_at, tick_at = self._output, 0.0, -math.inf, now
            if stopping and (outbox.is_drained or (retry_s and not self._persist)):
                return
            pause_s = min(retry_s, FIRST_RETRY_S) if stopping else retry_s
            if now < failed_at + pause_s or not self.health():
                outbox.sleep(
                    min(TICK_S, self._stop_at - now, failed_at + pause_s - now if retry_s else TICK_S)
                )
                continue
            ticks = bool(retry_s) or now >= tick_at
            tick_at = now + TICK_S if ticks else tick_at
            problem, is_busy = self._attempt(output, ticks)
            if problem:
                retry_s, failed_at = min(max(2 * retry_s, FIRST_RETRY_S), LONGEST_RETRY_S), uptime()
            else:
                retry_s = 0.0
            self._states.enter(problem or self._refusal or "ok")
            if not (problem or is_busy or (stopping and outbox.is_drained)):
                outbox.sleep(min(outbox.wait_s(), min(tick_at, self._stop_at) - uptime()))

    def _attempt(self, output: Output, ticks: bool) -> tuple[str | None, bool]:
        """Returns what went wrong, and whether there were events."""
        outbox, problem = self.outbox, None
        if ticks and (error := self._failure_of(output.tick, self)):
            problem = str(error)
        outbox.retry(REFUSED_EACH_S)
        if outbox.is_drained and not outbox.put_off:
            self._refusal = ""
        filled_by = uptime() + FILL_S
        while output.batch > 1 and outbox.wants_page and not outbox.unreadable and uptime() < filled_by:
            outbox.sleep(filled_by - uptime())
            outbox.clear_wake()
        letters = outbox.take(output.batch)
        if not letters:
            return problem, False
        error = self._failure_of(output.send, [self._keeper.dated(one.event) for one in letters], self)
        if error is None:
            outbox.settle(letters)
        elif isinstance(error, RefusedError):
            self._refusal = f"refused: {error}"
            outbox.postpone(letters)
        else:
            outbox.put_back(letters)
            problem = str(error)
        return problem, True

    def _failure_of(self, step: Callable[..., None], *arguments: object) -> OutputError | None:
        try:
            step(*arguments)
        except OutputError as error:
            return error.with_traceback(None)
        except Exception as error:
            # It must stop neither the station nor other events. Its message might hold a token.
            return RefusedError(f"an unexpected {type(error).__name__}")
        return None

    def waiting(self) -> int:
        return self.outbox.depth()

    def age_s(self, event: Event) -> float:
        return self._keeper.age_s(event)

    def clip(self, detection_id: str, wait_s: float = 0) -> Path | None:
        return self._clip(detection_id, wait_s)

    def row(self, detection_id: str) -> Row | None:
        with suppress(BirdwatchError), open_history(self._keeper.folder) as history:
            return history.row(detection_id)
        return None

    def counts(self, since: datetime, until: datetime) -> dict[str, int]:
        try:
            with open_history(self._keeper.folder) as history:
                return {one.common_name: one.bouts for one in history.species(Selection(None, since, until))}
        except BirdwatchError as error:
            raise OutputError(str(error)) from None

    def recall(self) -> dict[str, Any]:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(self._keeper.recall(self._key) or b"", type=dict[str, Any])
        return {}

    def remember(self, state: dict[str, Any]) -> None:
        self._keeper.remember(self._key, msgspec.json.encode(state))
