"""Which species an engine reports, and what it calls them."""

from pathlib import Path

import msgspec

from birdwatchd.audio.times import RecordingTime, recording_position
from birdwatchd.models.model import Model
from birdwatchd.models.species import Target
from birdwatchd.place import Location, week_of
from birdwatchd.tracks.binding import Floats

TARGET_SHARE = 0.1  # a target counts as at least so common, wherever and whenever it is listened for


class Scope(msgspec.Struct, frozen=True):
    targets: tuple[Target, ...] | None = None  # None: every bird that occurs at the location
    location: Location | None = None  # None: anywhere
    week: int | None = None  # None: at any time of the year
    language: str | None = None
    min_confidence: float | None = None  # in place of the model's and the targets' limits
    others: bool = False  # the birds that occur there are reported as well as the targets
    encores: bool = False  # whether they are wanted

    def for_recording(self, path: Path, time: RecordingTime) -> "Scope":
        """With the recording's week, and its own position unless there is a location."""
        week = week_of(time.start) if time.start else None
        return msgspec.structs.replace(self, location=self.location or recording_position(path), week=week)

    def target_rows(self, model: Model) -> dict[int, Target]:
        """By their rows in `model.species`. Raises UsageError for a name that the model lacks."""
        targets = self.targets or ()
        return dict(zip(model.rows_of([one.species for one in targets], self.language), targets, strict=True))

    def shares(self, model: Model) -> Floats:
        """[species]: how common each one is taken to be, and 0 if it is not listened for."""
        shares, rows = model.shares(self.location, self.week), list(self.target_rows(model))
        shares[rows] = shares[rows].clip(min=TARGET_SHARE)
        return shares


EVERYWHERE = Scope()
