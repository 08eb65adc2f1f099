"""When each sample was heard. A sound card's clock drifts, so counting samples is not enough."""

from collections import deque


class Timeline:
    """Maps seconds of unbroken audio to uptime.

    A block can arrive late but never early, so the earliest of the recent arrivals is the true one.
    """

    def __init__(self, memory_s: float) -> None:
        self._memory_s = memory_s
        self._arrivals: deque[tuple[float, float]] = deque()  # (position, origin); the origins rise

    def mark(self, position_s: float, heard: float) -> None:
        origin = heard - position_s
        arrivals = self._arrivals
        while arrivals and arrivals[-1][1] >= origin:
            arrivals.pop()
        arrivals.append((position_s, origin))
        while arrivals[0][0] < position_s - self._memory_s:
            arrivals.popleft()

    def restart(self) -> None:
        """After a gap, earlier arrivals say nothing about later audio."""
        self._arrivals.clear()

    @property
    def origin(self) -> float:
        """The uptime of position 0, for positions near the last mark."""
        return self._arrivals[0][1]
