"""A trained model: everything that the engine needs."""

from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from birdwatchd.errors import UsageError
from birdwatchd.models.birdnet.look import BirdnetLook
from birdwatchd.models.bundle import read_part
from birdwatchd.models.elements.scoring import BACKGROUNDS, ElementModel
from birdwatchd.models.looks.small import GmmUbmLook, NetworkLook
from birdwatchd.models.ranges import may_occur, shares_in_week
from birdwatchd.models.species import DEFAULT_LANGUAGE, Species, find_language, find_species, matches
from birdwatchd.place import Location
from birdwatchd.tracks.binding import Floats
from birdwatchd.tracks.tracker import TrackerSettings

BUNDLED = Path(__file__).parents[1] / "data" / "songbirds.model"
BIRDNET_MIN_CONFIDENCE = 0.75
WORLD_SHARE = 0.047  # of every bird, if the place is unknown: as strict, then, as plain BirdNET at 0.7

Look = NetworkLook | GmmUbmLook | BirdnetLook | None


class Calibration(msgspec.Struct, frozen=True):
    """Fitted on recordings that the scoring models had not met."""

    track_weight: float = 1.0  # in the fused score
    look_weight: float = 1.0
    cue_weights: list[float] = []  # from a candidate's cues to the log odds that it is right...
    offsets: list[float] = []  # ...with a constant for each bird
    intercept: float = 0.0  # the offset of a species that is added later


class Model(msgspec.Struct, frozen=True, dict=True):
    id: str
    birds: list[Species]  # the classes of the element model, less the backgrounds
    tracker: TrackerSettings
    elements: ElementModel
    look: Look
    calibration: Calibration
    unlisted: list[str] = []  # birds that are never reported: they serve only as the cohort

    def __post_init__(self) -> None:
        if len(self.elements.repertoires) != len(self.birds) + BACKGROUNDS:
            raise ValueError("the elements do not match the species")

    @property
    def birdnet(self) -> BirdnetLook | None:
        return self.look if isinstance(self.look, BirdnetLook) else None

    @property
    def version(self) -> int:
        """The oldest bundle format that can hold this model."""
        return 2 if self.birdnet else 1

    @property
    def languages(self) -> list[str]:
        return list(self.birdnet.names) if self.birdnet else [DEFAULT_LANGUAGE]

    @cached_property
    def _named(self) -> dict[str, list[Species]]:
        return {}

    def species_in(self, language: str | None) -> list[Species]:
        """All that the model can report. Raises UsageError if it lacks the language."""
        code = find_language(language, self.languages)
        if code not in self._named:
            self._named[code] = self._read_species(code)
        return self._named[code]

    def _read_species(self, code: str) -> list[Species]:
        if not (look := self.birdnet):
            return [bird for bird in self.birds if bird.scientific_name not in self.unlisted]
        pairs = zip(look.classes, look.names[code].read().decode().split("\n"), strict=True)
        return [Species(*pair, BIRDNET_MIN_CONFIDENCE) for pair in pairs][: look.birds + look.animals]

    @property
    def species(self) -> list[Species]:
        return self.species_in(None)

    @cached_property
    def index(self) -> dict[str, int]:
        """Of each species in `species`, by scientific name."""
        if look := self.birdnet:
            return dict(zip(look.classes, range(look.birds + look.animals), strict=False))
        return {one.scientific_name: number for number, one in enumerate(self.species)}

    @cached_property
    def element_classes(self) -> dict[int, int]:
        """The class in the element model, by the row in `species`, of those that have one."""
        names = (bird.scientific_name for bird in self.birds)
        return {self.index[name]: bird for bird, name in enumerate(names) if name in self.index}

    def row_of(self, name: str, language: str | None = None) -> int:
        """By its scientific name, or its common one in any language: `language` first, then English.

        Raises UsageError.
        """
        if name in self.index:
            return self.index[name]
        named = self.species_in(language)
        found = matches(name, named) or matches(name, self.species)
        if not found:
            found = {row for code in self.languages for row in matches(name, self._read_species(code))}
        if len(found) > 1:
            choices = " or ".join(named[row].scientific_name for row in sorted(found))
            raise UsageError(f"{name!r} may be {choices}: use the scientific name")
        if found:
            return found.pop()
        return self.index[find_species(name, named, can_add=not self.birdnet).scientific_name]

    def find(self, name: str, language: str | None = None) -> Species:
        """As `row_of`, and named in `language`."""
        return self.species_in(language)[self.row_of(name, language)]

    def shares(self, location: Location | None, week: int | None) -> Floats:
        """[species]: how common each bird is there, up to 1. It is 0 for those that are absent, or no birds."""
        if not (look := self.birdnet):
            present = [location is None or may_occur(one.scientific_name, location) for one in self.species]
            return np.array(present, np.float32)
        shares = np.zeros(look.birds + look.animals, np.float32)
        local = shares_in_week(look.ranges.shares(location), week)[: look.birds] if location else WORLD_SHARE
        shares[: look.birds] = local
        return shares


def load_model(path: Path | None = None) -> Model:
    """The bundled model unless a path is given. Raises UsageError if it is missing, damaged or too new."""
    return read_part(path or BUNDLED, "model", Model)
