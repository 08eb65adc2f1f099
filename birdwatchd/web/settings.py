"""What the page is told when it starts."""

import msgspec

from birdwatchd.place import Location


class PageSettings(msgspec.Struct, frozen=True):
    folder: str  # a state folder or a results folder
    title: str
    host: str = "127.0.0.1"
    port: int = 8080
    password: str = ""  # for changes
    model: str | None = None  # a bundle's path; None is the bundled model
    language: str | None = None
    location: Location | None = None
    timezone: str | None = None  # None is the store's, or else this computer's
