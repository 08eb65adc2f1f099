"""The checks of the disk, the clock and the broker."""

import os

from birdwatchd.audio.capture.clock import Clock
from birdwatchd.errors import BirdwatchError
from birdwatchd.station.checkup import Caution
from birdwatchd.station.config.schema import Config
from birdwatchd.station.config.settings import Settings, StateInUseError, claim_state


def check_broker(settings: Settings) -> str:
    from birdwatchd.outputs.mqtt.trial import try_broker

    found, costs = try_broker(settings)
    return Caution(f"{found}, but {'; '.join(costs)}") if costs else found


def check_state(config: Config) -> str:
    """Makes nothing: a folder made by root here would lock the daemon's own user out."""
    folder = config.state_dir
    if folder.is_dir():
        try:
            with claim_state(folder):
                pass
        except StateInUseError:
            return f"{folder} is in use by a running daemon, which may hold the microphone too"
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise BirdwatchError(f"this user cannot write to {folder}")
    disk = os.statvfs(nearest)
    if not disk.f_bavail:
        raise BirdwatchError(f"the disk of {folder} is full")
    return f"{folder}, {disk.f_bavail * disk.f_frsize / 1e9:.1f} GB free"


def check_clock() -> str:
    if Clock().synced():
        return "set from the network"
    return Caution("not set from the network yet: detections will be flagged until it is")
