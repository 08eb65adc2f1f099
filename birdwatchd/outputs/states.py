"""An output's state, for health and the log."""

import logging

from birdwatchd.audio.capture.wire import uptime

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
