"""The unit's MemoryMax, for a Raspberry Pi, which boots without the memory cgroup that systemd needs for it."""

import logging
import os
import signal
from contextlib import suppress
from pathlib import Path

from birdwatchd.errors import BirdwatchError

log = logging.getLogger(__name__)

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
LIMIT_BYTES = 0.75 * os.sysconf("SC_PHYS_PAGES") * PAGE_BYTES


def _private_bytes(pid: int) -> dict[int, int]:
    """Of a process and each of its descendants, without the mapped files that Linux can drop at will."""
    used = {}
    with suppress(OSError):  # it has just ended
        _, resident, mapped, *_ = map(int, Path(f"/proc/{pid}/statm").read_bytes().split())
        used[pid] = (resident - mapped) * PAGE_BYTES
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_bytes().split():
            used |= _private_bytes(int(child))
    return used


def enforce_limit(limit_bytes: float = LIMIT_BYTES) -> None:
    """Over the limit, ends the largest process, as Linux would. If that is this one, raises BirdwatchError."""
    used = _private_bytes(os.getpid())
    if sum(used.values()) <= limit_bytes:
        return
    largest = max(used, key=used.__getitem__)
    fault = f"the station has outgrown its limit of {limit_bytes / 1e6:.0f} MB"
    if largest == os.getpid():
        raise BirdwatchError(f"{fault}, and stops so that it can start afresh")
    log.error("%s, so its largest process, %d, is ended", fault, largest)
    with suppress(ProcessLookupError):
        os.kill(largest, signal.SIGKILL)
