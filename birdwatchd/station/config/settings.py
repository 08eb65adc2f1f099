"""A configuration together with everything that it names, loaded and checked before any of it is used."""

import errno
import fcntl
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdwatchd.detection.scope import Scope
from birdwatchd.errors import UsageError
from birdwatchd.models.model import Model, load_model
from birdwatchd.models.species import Species
from birdwatchd.outputs.configured import TriableOutput, configured_outputs
from birdwatchd.station.config.schema import Config, TargetRule, load_config
from birdwatchd.station.web_process import page_settings
from birdwatchd.web.settings import PageSettings

DISK_FAULTS = (errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EIO)


class Settings(NamedTuple):
    config: Config
    model: Model
    rules: dict[str, TargetRule]  # of the targets, by scientific name
    scope: Scope  # for any week
    outputs: Sequence[TriableOutput] = ()  # but MQTT
    page: PageSettings | None = None

    @property
    def species(self) -> list[Species]:
        """Those that may raise an alert in some week."""
        named, scope = self.model.species_in(self.scope.language), self.scope
        if scope.targets:
            return [named[row] for row in scope.target_rows(self.model)]
        return list(compress(named, scope.shares(self.model)))

    def entities(self, heard: Iterable[str]) -> list[Species]:
        """The species that Home Assistant is told of. Of BirdNET's hundreds, only those that have been heard."""
        if self.rules or not self.model.birdnet:
            return self.species
        named, index = self.model.species_in(self.config.language), self.model.index
        return [named[index[name]] for name in heard if name in index]


class StateInUseError(UsageError):
    pass


def load_settings(path: Path, previous: Settings | None = None, *, anywhere: bool = False) -> Settings:
    """Raises UsageError. A model that `previous` has is not held twice."""
    config = load_config(path)
    model = load_model(config.model)
    if previous and (model.id, config.model) == (previous.model.id, previous.config.model):
        model = previous.model
    if model.birdnet and not (config.location or config.targets or anywhere):
        raise UsageError(
            f"{path}: this model knows the birds of the whole world, and would announce some from other "
            "continents. Add `location`, with `latitude` and `longitude`, or list your `targets`."
        )
    for source in config.sources:
        if source.file and not source.file.is_file():
            raise UsageError(f"{path}: source {source.name}: there is no file {source.file}")
    if config.mqtt:
        from birdwatchd.outputs.mqtt.broker import read_password, tls_context

        read_password(config.mqtt)
        tls_context(config.mqtt)
    rules = {species.scientific_name: rule for species, rule in config.rules(model).items()}
    try:
        outputs, page = configured_outputs(config, model), page_settings(config)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    settings = Settings(config, model, rules, config.scope(model), outputs, page)
    # All that is needed of the model's file is read now, so that the file may change under a running station.
    shares = settings.scope.shares(model)
    if not settings.species:
        raise UsageError(
            f"{path}: none of the model's species occurs at that `location`. Try the BirdNET bundle."
        )
    if model.birdnet:
        model.birdnet.load(np.append(np.flatnonzero(shares), model.birdnet.voice))
    return settings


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
