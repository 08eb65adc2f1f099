"""What the engine tells of a bout, early and at its end, and the JSON objects that users receive for it."""

import uuid
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from birdwatchd.models.species import Species


class Note(msgspec.Struct, frozen=True):
    """A segment that a detection rests on."""

    offset_s: float  # from the start of the detection
    duration_s: float
    low_hz: int
    high_hz: int
    element: int | None  # within the species; 0 is its general model, and None that it has no such models


class Song(msgspec.Struct, frozen=True):
    """A run of a bird's sounds without a pause: a song, a call or a drum roll."""

    offset_s: float  # from the start of the bout
    duration_s: float
    low_hz: int
    high_hz: int
    notes: int


def format_time(moment: datetime) -> str:
    """UTC to the millisecond, as in 2027-04-12T04:31:07.412Z."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Detection(msgspec.Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """One bout of one species. Times count the seconds of audio that its engine has been given."""

    species: Species
    model: str  # the bundle's id
    start_s: float
    end_s: float
    confidence: float
    score: float
    low_hz: int
    high_hz: int
    notes: tuple[Note, ...]
    birdnet_confidence: float | None = None  # the network's own figure, if the model is BirdNET
    number: int = 0  # counts an engine's bouts: an Alert and its Bout have the same

    @property
    def scientific_name(self) -> str:
        return self.species.scientific_name

    @property
    def common_name(self) -> str:
        return self.species.common_name

    def payload(
        self,
        *,
        station: str | None,
        source: str | None,
        origin: datetime | None,
        clock_synced: bool | None,
        file: str | None = None,
        id: str | None = None,
    ) -> dict[str, Any]:
        """The published object, by default with a new id. `origin` is the time of second 0, if it is known."""

        def stamp(seconds: float) -> str | None:
            return (
                None if origin is None else format_time(origin.astimezone(UTC) + timedelta(seconds=seconds))
            )

        place = {} if file is None else {"file": file, "start_s": self.start_s, "end_s": self.end_s}
        return {
            "id": id or str(uuid.uuid4()),
            "station": station,
            "source": source,
            "model": self.model,
            "scientific_name": self.species.scientific_name,
            "common_name": self.species.common_name,
            "start": stamp(self.start_s),
            "end": stamp(self.end_s),
            "clock_synced": clock_synced,
            **place,
            "confidence": self.confidence,
            **({} if self.birdnet_confidence is None else {"birdnet_confidence": self.birdnet_confidence}),
            "score": self.score,
            "low_hz": self.low_hz,
            "high_hz": self.high_hz,
            "elements": [msgspec.structs.asdict(note) for note in self.notes],
        }


class Alert(Detection, frozen=True):
    """A bout has passed its limit. This is the evidence at that moment."""

    continued: bool = False  # the same unbroken singing as its species' last bout, which grew too long


class Bout(Detection, frozen=True):
    """A bout that passed has ended. This is all of it, with its highest confidence."""

    songs: tuple[Song, ...] = ()
    embedding: bytes = b""  # what the second look made of it, for learning from a verdict

    def payload(self, **place: Any) -> dict[str, Any]:
        return super().payload(**place) | {"songs": [msgspec.structs.asdict(song) for song in self.songs]}


class Encore(msgspec.Struct, frozen=True):
    """The bird of an open bout has begun again after a pause, and has passed its limit again."""

    species: Species
    number: int
    start_s: float


Event = Alert | Bout | Encore
