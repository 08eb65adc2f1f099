"""A configuration together with everything that it names, loaded and checked before any of it is used."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from birdwatchd.errors import UsageError
from birdwatchd.models.model import Model, load_model
from birdwatchd.models.species import Species, Target
from birdwatchd.station.config.schema import Config, TargetRule, load_config

DISK_FAULTS = (errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EIO)


class Settings(NamedTuple):
    config: Config
    model: Model
    rules: dict[Species, TargetRule]
    targets: list[Target] | None


class StateInUseError(UsageError):
    pass


def load_settings(path: Path) -> Settings:
    """Raises UsageError."""
    config = load_config(path)
    model = load_model(config.model)
    for source in config.sources:
        if source.file and not source.file.is_file():
            raise UsageError(f"{path}: source {source.name}: there is no file {source.file}")
    if config.mqtt:
        from birdwatchd.outputs.mqtt.broker import read_password, tls_context

        read_password(config.mqtt)
        tls_context(config.mqtt)
    return Settings(config, model, config.rules(model.species), config.engine_targets(model))


def _open_folder(state_dir: Path) -> int | None:
    try:
        state_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
        return os.open(state_dir, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        if error.errno in DISK_FAULTS:
            return None  # alerts go on, and the outbox makes the folder when it can
        raise UsageError(f"cannot use the state_dir {state_dir}: {error.strerror}") from None


@contextmanager
def claim_state(state_dir: Path) -> Iterator[None]:
    """Locks the folder itself, which works on a full or read-only disk, and ends with the process."""
    folder = _open_folder(state_dir)
    if folder is None:
        yield
        return
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StateInUseError(
                f"another birdwatchd is already running on {state_dir}. "
                "Stop it, or give this one a state_dir of its own."
            ) from None
        yield
    finally:
        os.close(folder)
