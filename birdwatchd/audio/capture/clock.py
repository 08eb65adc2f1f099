"""The system clock, and whether to believe it. A Pi has no battery, and boots at the time it last stopped."""

import ctypes
import time
from datetime import UTC, datetime
from pathlib import Path

from birdwatchd.audio.capture.wire import uptime

TIMESYNCD_MARK = Path("/run/systemd/timesync/synchronized")
_TIME_ERROR = 5  # from <sys/timex.h>
_TIMEX_BYTES = 512  # more than any struct timex; all zeros, it only asks

_libc = ctypes.CDLL(None)


def _system_is_synced() -> bool:
    return (
        0 <= _libc.adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES)) < _TIME_ERROR
        or TIMESYNCD_MARK.exists()
    )


class Clock:
    def __init__(self) -> None:
        self.boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self._synced = False

    def synced(self) -> bool:
        """Stays true: the kernel takes its word back after hours offline, when the time is still good."""
        self._synced = self._synced or _system_is_synced()
        return self._synced

    def boot_time(self) -> float:
        """The Unix time of uptime 0, by the clock as it is now."""
        return time.time() - uptime()

    def at(self, uptime_s: float) -> datetime:
        return datetime.fromtimestamp(self.boot_time() + uptime_s, UTC)
