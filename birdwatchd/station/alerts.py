"""Which detections are published. The store keeps them all."""

from collections import deque
from datetime import datetime

from birdwatchd.station.config.schema import Config, TargetRule


class AlertGate:
    """The cooldowns and counts of bouts of one source."""

    def __init__(self) -> None:
        self._bouts: dict[str, deque[float]] = {}
        self._last_alert: dict[str, float] = {}

    def hold(
        self,
        species: str,
        at_s: float,
        moment: datetime,
        rule: TargetRule,
        config: Config,
        *,
        continued: bool = False,
    ) -> str | None:
        """Why a bout at this audio time is held back, or None if it alerts.

        One that is `continued` is the same unbroken sound as the last, and takes its place in the count.
        """
        if not config.is_open(rule.listen, moment):
            return "outside its window"
        bouts = self.count(species, at_s, rule, continued=continued)
        if bouts < rule.min_bouts:
            return f"bout {bouts} of {rule.min_bouts}"
        cooldown_s = config.cooldown_s if rule.cooldown_s is None else rule.cooldown_s
        if species in self._last_alert and abs(at_s - self._last_alert[species]) < cooldown_s:
            return "cooldown"
        self._last_alert[species] = at_s
        return None

    def count(self, species: str, at_s: float, rule: TargetRule, *, continued: bool = False) -> int:
        """Adds a bout, and returns how many there have been within the rule's time."""
        bouts = self._bouts.setdefault(species, deque())
        if continued and bouts:
            bouts.pop()
        bouts.append(at_s)
        while len(bouts) > rule.min_bouts or at_s - bouts[0] > rule.within_s:
            bouts.popleft()
        return len(bouts)
