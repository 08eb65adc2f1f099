"""The settings of the notifications, the webhook and BirdWeather. docs/outputs.md describes each key."""

import re
from datetime import time
from pathlib import Path
from typing import Annotated, Self

import msgspec

from birdwatchd.errors import UsageError

NOTIFY_EVENTS = ("target", "new_species", "first_of_year", "daily_summary", "fault")
WEBHOOK_EVENTS = ("detection", "bout")
BIRDWEATHER_URL = "https://app.birdweather.com/api/v1"
MAX_SECRET_BYTES = 8192


def _one_of(settings: msgspec.Struct, key: str) -> None:
    if bool(getattr(settings, key)) == bool(getattr(settings, f"{key}_file")):
        raise ValueError(f"give exactly one of `{key}` and `{key}_file`")


def _tidy_events(settings: "Notify | Webhook", known: tuple[str, ...]) -> None:
    typed = (name.strip().casefold() for text in settings.events for name in text.split(","))
    events = tuple(re.sub(r"[-\s]+", "_", name) for name in typed if name)
    if not set(events) <= set(known):
        raise ValueError(f"`events` may hold {', '.join(known)}")
    msgspec.structs.force_setattr(settings, "events", events)


def read_secret(key: str, text: str | None, path: Path | None) -> str:
    """The setting `key`, or else the one line of its file. Raises UsageError."""
    if path is None:
        return (text or "").strip()
    try:
        with path.open("rb") as file:
            lines = file.read(MAX_SECRET_BYTES).decode("utf-8-sig").strip().splitlines()
    except OSError as error:
        # A secret that was put under the wrong key is in the path.
        where = (
            path if path.exists() else f"the file, in {path.parent if path.parent.is_dir() else 'its folder'}"
        )
        raise UsageError(f"{key}_file: cannot read {where}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{key}_file: {path} is not plain text; save it as UTF-8") from None
    if len(lines) != 1:
        raise UsageError(f"{key}_file: {path} must hold one line, and nothing else")
    return lines[0]


class TimeOfDay(msgspec.Struct, frozen=True):
    hour: Annotated[int, msgspec.Meta(ge=0, le=23)]
    minute: Annotated[int, msgspec.Meta(ge=0, le=59)] = 0

    @classmethod
    def from_text(cls, text: str) -> Self:
        parts = re.fullmatch(r"(\d\d?)(?:[:.h](\d\d)(?::00)?)?\s*(?:([ap])\.?m\.?)?", text.strip().casefold())
        if not parts or int(parts[1]) > (12 if parts[3] else 24) or int(parts[2] or 0) > 59:
            raise ValueError("expected a time of day, such as 21:00")
        hour = int(parts[1]) % 12 + 12 * (parts[3] == "p") if parts[3] else int(parts[1]) % 24
        return cls(hour, int(parts[2] or 0))

    @property
    def time(self) -> time:
        return time(self.hour, self.minute)


class Notify(msgspec.Struct, frozen=True):
    url: str | None = None  # a secret
    url_file: Path | None = None
    events: tuple[str, ...] = ()  # none are all, but `target` only if the station has targets
    summary_at: TimeOfDay = TimeOfDay(21)
    clip: bool = True

    def __post_init__(self) -> None:
        _one_of(self, "url")
        _tidy_events(self, NOTIFY_EVENTS)

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(text)


class Webhook(msgspec.Struct, frozen=True):
    url: str | None = None  # a secret
    url_file: Path | None = None
    events: tuple[str, ...] = ("detection",)
    token_file: Path | None = None
    ca_file: Path | None = None  # the system's authorities if absent

    def __post_init__(self) -> None:
        _one_of(self, "url")
        _tidy_events(self, WEBHOOK_EVENTS)

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(text)


class Birdweather(msgspec.Struct, frozen=True):
    token: str | None = None
    token_file: Path | None = None
    blur_km: Annotated[float, msgspec.Meta(ge=0.1, le=100)] = 2.0
    sound: bool = True
    withhold: tuple[str, ...] = ()  # species
    url: str = BIRDWEATHER_URL

    def __post_init__(self) -> None:
        _one_of(self, "token")
