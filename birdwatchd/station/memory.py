"""The unit's MemoryMax, for a Raspberry Pi, which boots without the memory cgroup that systemd needs for it."""

import logging
import os
import signal
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from birdwatchd.errors import BirdwatchError

log = logging.getLogger(__name__)

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
LIMIT_BYTES = 0.75 * os.sysconf("SC_PHYS_PAGES") * PAGE_BYTES


def _private_bytes(pid: int) -> dict[int, int]:
    """Of a process and each of its descendants, without the mapped files that Linux can drop at will."""
    children = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError, IndexError):  # it has just ended
            parent = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(name))
    used, family = {}, [pid]
    for member in family:
        family += children.pop(member, [])
        with suppress(OSError, ValueError):
            _, resident, mapped, *_ = map(int, Path(f"/proc/{member}/statm").read_bytes().split())
            used[member] = (resident - mapped) * PAGE_BYTES
    return used


def enforce_limit(limit_bytes: float = LIMIT_BYTES) -> None:
    """Over the limit, ends the largest process, as Linux would. If that is this one, raises BirdwatchError."""
    everyones_kb = int(Path("/proc/meminfo").read_text().partition("AnonPages:")[2].split()[0])
    if everyones_kb * 1024 <= limit_bytes:
        return  # a walk through all processes costs a hundred times as much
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
