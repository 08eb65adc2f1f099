"""Which species an engine reports, and what it calls them."""

from pathlib import Path

import msgspec
import numpy as np

from birdwatchd.audio.times import RecordingTime, recording_position
from birdwatchd.models.model import Model
from birdwatchd.models.pitches import out_of_band
from birdwatchd.models.species import Target
from birdwatchd.place import Location, week_of
from birdwatchd.tracks.binding import Floats

TARGET_SHARE = 0.1  # a target counts as at least so common, wherever and whenever it is listened for
MOST_UNHEARD = 20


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

    def unheard(self, model: Model, top_hz: float) -> list[str]:
        """The names of the targets that sing above a source's band. With no targets, of the commonest that do."""
        if self.targets:
            rows = out_of_band(model, self.target_rows(model), top_hz)
        else:
            shares = self.shares(model)
            by_share = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
            rows = out_of_band(model, by_share.tolist(), top_hz)[:MOST_UNHEARD]
        return [model.species_in(self.language)[row].common_name for row in rows]


EVERYWHERE = Scope()
