"""What waits in the outbox: a bout passed its limit, or a bout ended."""

from typing import Any, Literal

import msgspec


class Event(msgspec.Struct, frozen=True):
    """A bout gives an `alert` and later a `bout`, which differ only in `kind`, `json` and the times."""

    kind: Literal["alert", "bout"]
    id: str
    json: bytes  # the published object
    boot_id: str = ""
    uptime_s: float = 0  # of the payload's `start`, in that boot: true whatever the clock said
    raised_s: float = 0  # the uptime at which the engine gave it
    clock_synced: bool = True
    target: bool = True  # it is one of the `targets`, or there are none
    held: str | None = None  # the cooldown, window or count of bouts that kept a target's alert back
    new_species: bool = False  # the first of its species at this station
    first_of_year: bool = False  # the first in this calendar year, of a species heard in an earlier one

    @property
    def payload(self) -> dict[str, Any]:
        """Decoded anew at each call."""
        return msgspec.json.decode(self.json)

    @property
    def announced(self) -> bool:
        """Whether the alert rules let it through."""
        return self.target and not self.held
