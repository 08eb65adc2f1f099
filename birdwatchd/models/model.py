"""A trained model: everything that the engine needs."""

import logging
import zlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from birdwatchd.errors import UsageError
from birdwatchd.models.birdnet.look import EMBEDDING, BirdnetLook
from birdwatchd.models.bundle import read_part
from birdwatchd.models.elements.hmms import Hmms
from birdwatchd.models.elements.scoring import BACKGROUNDS, Element, ElementModel
from birdwatchd.models.learnt import LEARNT_NAME, stamp
from birdwatchd.models.lessons import Lessons
from birdwatchd.models.looks.small import GmmUbmLook, NetworkLook
from birdwatchd.models.names import Checklist, birds_called, keys, refusal, usual_bird
from birdwatchd.models.ranges import may_occur, shares_in_week
from birdwatchd.models.species import DEFAULT_LANGUAGE, Species, find_language
from birdwatchd.place import Location
from birdwatchd.tracks.binding import Floats
from birdwatchd.tracks.tracker import TrackerSettings

log = logging.getLogger(__name__)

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


class Layers(msgspec.Struct, frozen=True):
    """The networks' last layers as they were before an extension, which leaves their birds' results alone."""

    answers: list[int]  # the birds that they still decide
    banks: list[Hmms]
    repertoires: list[list[Element]]
    head: np.ndarray
    strangers: list[str]


class Generation(NamedTuple):
    """One set of last layers, and the birds that it decides."""

    elements: ElementModel
    look: Look
    answers: set[int]


class Model(msgspec.Struct, frozen=True, dict=True):
    id: str
    birds: list[Species]  # the classes of the element model, less the backgrounds
    tracker: TrackerSettings
    elements: ElementModel
    look: Look
    calibration: Calibration
    unlisted: list[str] = []  # birds that are never reported: they serve only as the cohort
    earlier: list[Layers] = []  # the newest first
    lessons: Lessons | None = None

    def __post_init__(self) -> None:
        if len(self.elements.repertoires) != len(self.birds) + BACKGROUNDS:
            raise ValueError("the elements do not match the species")

    @property
    def birdnet(self) -> BirdnetLook | None:
        return self.look if isinstance(self.look, BirdnetLook) else None

    @property
    def version(self) -> int:
        """The oldest bundle format that can hold this model."""
        return 2 if self.birdnet or self.earlier or self.lessons else 1

    @cached_property
    def generations(self) -> list[Generation]:
        """The newest first. They share the networks' trunks, and number their birds alike."""
        older = [
            Generation(
                replace(self.elements, banks=one.banks, repertoires=one.repertoires),
                replace(self.look, head=one.head, strangers=one.strangers),
                {*one.answers},
            )
            for one in self.earlier
            if isinstance(self.look, NetworkLook)
        ]
        own = {*range(len(self.birds))}.difference(*(one.answers for one in older))
        return [Generation(self.elements, self.look, own), *older]

    @property
    def embedding_size(self) -> int:
        """0 unless the second look is a network."""
        return (
            len(self.look.head) - 1 if isinstance(self.look, NetworkLook) else EMBEDDING * bool(self.birdnet)
        )

    @cached_property
    def network_mark(self) -> int:
        """Tells one network's embeddings from another's. It is exact in half precision."""
        return zlib.crc32(self.look.trunk.serialised) % 2047 + 1 if isinstance(self.look, NetworkLook) else 0

    @cached_property
    def _lesson_rows(self) -> list[int]:
        """Those of species that are never reported are one past the end."""
        return (
            [self.index.get(name, len(self.index)) for name in self.lessons.species] if self.lessons else []
        )

    def shifts(self, embedding: Floats) -> Floats:
        """[species]: what the lessons add to the log odds of a sound with this embedding."""
        shifts = np.zeros(len(self.index) + 1, np.float32)
        if self.lessons:
            shifts[self._lesson_rows] = self.lessons.shifts(embedding)
        return shifts[:-1]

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
        pairs = zip(look.classes, self._common_names(code), strict=False)
        return [Species(*pair, BIRDNET_MIN_CONFIDENCE) for pair in pairs]

    def _common_names(self, code: str) -> list[str]:
        look = self.birdnet
        assert look
        return look.names[code].read().decode().split("\n")[: look.birds + look.animals]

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

    @cached_property
    def _checklists(self) -> dict[str, Checklist]:
        return {}

    def _checklist(self, language: str | None) -> Checklist:
        code = find_language(language, self.languages)
        return self._checklists.setdefault(code, Checklist(self.species_in(code)))

    def look_up(self, names: Iterable[str], language: str | None = None) -> dict[str, list[int]]:
        """The rows in `species` of each name: none if it is unknown, and several if it is shared.

        A name may be scientific, or common in any language: `language` first, then English.
        """
        found = {name: [self.index[name]] if name in self.index else [] for name in names}
        if missing := [name for name, rows in found.items() if not rows]:
            own, english = self._checklist(language), self._checklist(None)
            found |= {name: own.exactly(name) or english.rows(name) for name in missing}
        # To a birder who writes English, Robin is not whichever bird another language calls so.
        missing = [
            name for name, rows in found.items() if not (rows or usual_bird(name) or birds_called(name))
        ]
        for code in self.languages if missing and self.birdnet else ():
            foreign = keys(self._common_names(code))
            for name, key in zip(missing, keys(missing), strict=True):
                if key in foreign:
                    rows = (row for row, other in enumerate(foreign) if other == key)
                    found[name] = sorted({*found[name], *rows})
        return found

    def rows_of(self, names: Sequence[str], language: str | None = None) -> list[int]:
        """As `look_up`. Raises UnknownSpecies with all the names that have no one row."""
        found = self.look_up(names, language)
        if unknown := {name: rows for name, rows in found.items() if len(rows) != 1}:
            raise refusal(unknown, self._checklist(language), is_birdnet=bool(self.birdnet))
        return [found[name][0] for name in names]

    def called(self, name: str) -> Species | None:
        """The one species with this name, if there is one."""
        rows = self.look_up([name])[name]
        return self.species[rows[0]] if len(rows) == 1 else None

    def row_of(self, name: str, language: str | None = None) -> int:
        return self.rows_of([name], language)[0]

    def find_all(self, names: Sequence[str], language: str | None = None) -> list[Species]:
        """As `rows_of`, and named in `language`."""
        return [self.species_in(language)[row] for row in self.rows_of(names, language)]

    def find(self, name: str, language: str | None = None) -> Species:
        return self.find_all([name], language)[0]

    def shares(self, location: Location | None, week: int | None) -> Floats:
        """[species]: how common each bird is there, up to 1. It is 0 for those that are absent, or no birds."""
        if not (look := self.birdnet):
            present = [location is None or may_occur(one.scientific_name, location) for one in self.species]
            return np.array(present, np.float32)
        shares = np.zeros(look.birds + look.animals, np.float32)
        local = shares_in_week(look.ranges.shares(location), week)[: look.birds] if location else WORLD_SHARE
        shares[: look.birds] = local
        taught = [self.index[name] for name in look.taught]
        shares[taught] = shares[taught].clip(min=WORLD_SHARE)
        return shares


def load_model(path: Path | None = None) -> Model:
    """The bundled model unless a path is given. Raises UsageError if it is missing, damaged or too new."""
    return read_part(path or BUNDLED, "model", Model)


class _Learnt(msgspec.Struct):
    """What learning from verdicts changes in a Model."""

    id: str
    lessons: Lessons | None


def with_learnt(model: Model, folder: Path) -> Model:
    """The model with what it has learnt from the folder's verdicts, or else itself. They share their networks."""
    if not stamp(folder):
        return model
    try:
        learnt = read_part(folder / LEARNT_NAME, "model", _Learnt)
    except UsageError as error:
        log.error("%s. What was learnt from verdicts is not in use: learn again", error)
        return model
    if learnt.id == model.id or not learnt.lessons:
        return model
    if learnt.lessons.origin != (model.lessons.origin if model.lessons else model.id):
        log.warning("%s was learnt on another model, and is not in use: learn again", folder / LEARNT_NAME)
        return model
    return replace(model, id=learnt.id, lessons=learnt.lessons)
