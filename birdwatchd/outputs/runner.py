"""The thread that drains one outbox, and its state for health and the log."""

import logging
import math
import threading

from birdwatchd.audio.capture.wire import uptime
from birdwatchd.store.keeping.keeper import Keeper

log = logging.getLogger(__name__)

REPEAT_S = 600.0


class StateLog:
    """A fault that comes and goes is logged only now and then."""

    def __init__(self, subject: str, good: str, first: str | None = None) -> None:
        self.subject, self._good = subject, good
        self.state = first or good
        self._logged_at: dict[str, float] = {}

    def enter(self, state: str) -> None:
        if state == self.state:
            return
        self.state, now = state, uptime()
        self._logged_at = {key: at for key, at in self._logged_at.items() if at > now - REPEAT_S}
        if state not in self._logged_at:
            self._logged_at.pop(self._good, None)  # a fault that is told has its end told too
            self._logged_at[state] = now
            log.log(logging.INFO if state == self._good else logging.WARNING, "%s: %s", self.subject, state)


class Runner:
    def __init__(self, name: str, keeper: Keeper) -> None:
        self.outbox, self._keeper = keeper.outbox(name), keeper
        self.thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._stop_at, self._persist = math.inf, False

    @property
    def state(self) -> str:
        """`ok`, or the fault."""
        raise NotImplementedError

    def stop(self, drain_s: float, *, persist: bool = False) -> None:
        """Gives the outbox this long to drain. With `persist`, a far end that fails is tried until then."""
        self._persist, self._stop_at = persist, uptime() + drain_s
        self.outbox.wake()

    def _work(self) -> None:
        raise NotImplementedError
