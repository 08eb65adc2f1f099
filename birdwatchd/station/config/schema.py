"""The station's settings. docs/configuration.md describes each key."""

import argparse
import os
import re
from collections.abc import Sequence
from datetime import datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

import msgspec
from msgspec import Meta

from birdwatchd.detection.scope import Scope
from birdwatchd.errors import UsageError
from birdwatchd.models.species import Species, Target
from birdwatchd.outputs.settings import Birdweather, Notify, Webhook
from birdwatchd.place import Location
from birdwatchd.station.config.schedule import Window, is_open
from birdwatchd.station.config.yaml_reader import Place, Section, read_yaml

if TYPE_CHECKING:
    from birdwatchd.models.model import Model

DEFAULT_CONFIG = Path("/etc/birdwatchd/config.yaml")
STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
MAX_SOURCES = 32
MQTT_PORT, MQTT_TLS_PORT = 1883, 8883

Port = Annotated[int, Meta(ge=1, le=65535)]
Seconds = Annotated[float, Meta(ge=0, le=366 * 86400)]


def _check_name(key: str, name: str) -> None:
    if not (re.fullmatch(r'[^/+#"\\]{1,64}', name) and name.isprintable()):
        raise ValueError(
            f'`{key}` goes into MQTT topics: use 1 to 64 printable characters, without / + # " or \\'
        )


def _check_topic(key: str, topic: str) -> None:
    if not (re.fullmatch(r"[^#+$]{1,200}", topic) and topic.isprintable()):
        raise ValueError(f"`{key}` must be a topic of up to 200 characters, without # + or $")


class Source(msgspec.Struct, frozen=True):
    name: str = "mic"
    device: str | None = None
    url: str | None = None  # may hold a password: never log it
    file: Path | None = None
    speed: Annotated[float, Meta(ge=0.01, le=1e6)] = 1.0
    ca_file: Path | None = None  # the system's authorities if absent
    channel: Annotated[int, Meta(ge=1, le=64)] | None = None  # the only one to listen to

    def __post_init__(self) -> None:
        _check_name("name", self.name)
        if sum(map(bool, (self.device, self.url, self.file))) != 1:
            raise ValueError("give exactly one of `device`, `url` and `file`")
        if self.url and self.url.partition("://")[0] not in STREAM_SCHEMES:
            raise ValueError(f"`url` must start with {', '.join(f'{one}://' for one in STREAM_SCHEMES)}")
        if self.speed != 1 and not self.file:
            raise ValueError("`speed` is only for a `file`")
        if self.ca_file and not self.url:
            raise ValueError("`ca_file` is only for a `url`")


class TargetRule(msgspec.Struct, frozen=True):
    species: str
    min_confidence: Annotated[float, Meta(ge=0, le=1)] | None = None
    threshold: Annotated[float, Meta(ge=-1e6, le=1e6)] | None = None
    cooldown_s: Seconds | None = None
    min_bouts: Annotated[int, Meta(ge=1, le=1000)] = 1
    within_s: Seconds = 300.0  # the time in which `min_bouts` must be heard
    listen: tuple[Window, ...] = ()
    place: Place = Place()

    def __post_init__(self) -> None:
        if self.min_confidence is not None and self.threshold is not None:
            raise ValueError("give `min_confidence` or `threshold`, not both")

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(text)


class Tls(Section, frozen=True):
    ca_file: Path | None = None  # the system's authorities if absent
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")


class HomeAssistant(Section, frozen=True):
    discovery_prefix: str = "homeassistant"

    def __post_init__(self) -> None:
        _check_topic("discovery_prefix", self.discovery_prefix)


class BirdnetGo(Section, frozen=True):
    topic: str = "birdnet"

    def __post_init__(self) -> None:
        _check_topic("topic", self.topic)


class Mqtt(msgspec.Struct, frozen=True):
    host: str = "127.0.0.1"
    port: Port | None = None
    username: str | None = None
    password: str | None = None
    password_file: Path | None = None
    password_credential: str | None = None
    tls: Tls | None = None
    keepalive_s: Annotated[int, Meta(ge=2, le=3600)] = 30
    home_assistant: HomeAssistant | None = None
    birdnet_go: BirdnetGo | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]{1,253}|[0-9a-fA-F.]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*(%\w+)?", self.host):
            raise ValueError("`host` is a bare name or address; `port`, `tls` and `username` are keys too")
        passwords = sum(map(bool, (self.password, self.password_file, self.password_credential)))
        if passwords > 1:
            raise ValueError("give one of `password`, `password_file` and `password_credential`")
        if passwords and not self.username:
            raise ValueError("a password needs a `username`")

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (MQTT_TLS_PORT if self.tls else MQTT_PORT)


class Clips(Section, frozen=True):
    quota_mb: Annotated[float, Meta(ge=1, le=1e7)] = 500.0


class Web(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Port = 8080
    password: str | None = None  # for changes
    password_file: Path | None = None

    def __post_init__(self) -> None:
        if self.password and self.password_file:
            raise ValueError("give `password` or `password_file`, not both")


def _host_name() -> str:
    return re.sub(r"\W+", "-", os.uname().nodename.partition(".")[0]).strip("-") or "station"


class Config(msgspec.Struct, frozen=True):
    station: str = msgspec.field(default_factory=_host_name)
    state_dir: Path = Path("/var/lib/birdwatchd")
    model: Path | None = None
    sources: tuple[Source, ...] = (Source(device="default"),)
    targets: tuple[TargetRule, ...] = ()
    record: Literal["all", "targets"] = "all"
    cooldown_s: Seconds = 15.0
    listen: tuple[Window, ...] = ()
    location: Location | None = None
    language: str | None = None
    timezone: str | None = None
    mqtt: Mqtt | None = None
    notify: tuple[Notify, ...] = ()
    webhook: Webhook | None = None
    birdweather: Birdweather | None = None
    health_interval_s: Annotated[float, Meta(ge=1, le=86400)] = 60.0
    keep_detections: Annotated[int, Meta(ge=1, le=10**9)] | None = None  # until the disk is short
    clips: Clips | None = None
    web: Web | None = None

    def __post_init__(self) -> None:
        _check_name("station", self.station)
        if len(self.sources) > MAX_SOURCES:
            raise ValueError(f"a station may have {MAX_SOURCES} sources at most")
        if len({source.name for source in self.sources}) < len(self.sources):
            raise ValueError("each of the `sources` needs a `name` of its own")
        windows = [*self.listen, *(window for rule in self.targets for window in rule.listen)]
        if self.location is None and any(window.needs_location for window in windows):
            raise ValueError("sunrise and sunset need `location`, with `latitude` and `longitude`")
        try:
            _ = self.zone
        except (KeyError, ValueError, OSError):
            raise ValueError("`timezone` must be a name such as Europe/London") from None

    @property
    def zone(self) -> tzinfo | None:
        """The zone of listening windows; None is the system's."""
        if self.timezone is None:
            return None
        from zoneinfo import ZoneInfo

        return ZoneInfo(self.timezone)

    def is_open(self, windows: Sequence[Window], moment: datetime) -> bool:
        return is_open(windows, moment, self.zone, self.location)

    def rules(self, model: "Model") -> dict[Species, TargetRule]:
        """The rule of each target. Raises UsageError for a name or a language that the model lacks."""
        rules: dict[Species, TargetRule] = {}
        for rule in self.targets:
            try:
                species = model.find(rule.species, self.language)
            except UsageError as error:
                raise UsageError(f"{rule.place}: {error}") from None
            if species in rules:
                raise UsageError(f"{rule.place}: {species.common_name} is a target twice")
            rules[species] = rule
        return rules

    def scope(self, model: "Model") -> Scope:
        """For any week."""
        model.species_in(self.language)
        targets = tuple(
            Target(species.scientific_name, rule.min_confidence, rule.threshold)
            for species, rule in self.rules(model).items()
        )
        return Scope(
            targets or None,
            self.location,
            language=self.language,
            others=self.record == "all",
            encores=any(rule.min_bouts > 1 for rule in self.targets),
        )


def load_config(path: Path) -> Config:
    """Raises UsageError with the place of the first mistake."""
    return read_yaml(path, Config)


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c", "--config", type=Path, default=DEFAULT_CONFIG, metavar="FILE", help="default: %(default)s"
    )
