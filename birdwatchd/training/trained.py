"""A model with the other parts of its bundle."""

import logging
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from birdwatchd.errors import UsageError
from birdwatchd.models.bundle import fingerprint, read_card, read_optional_part, write_bundle
from birdwatchd.models.model import Model, load_model
from birdwatchd.place import Location
from birdwatchd.training.memory import Exemplars
from birdwatchd.training.report import TAUGHT, Provenance, format_card

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    model: Model
    provenance: Provenance
    exemplars: Exemplars | None  # None unless the second look is the small network
    birdnet_card: str = ""  # what the card of a BirdNET bundle said before anything was taught

    @staticmethod
    def load(path: Path) -> "Trained":
        model = load_model(path)
        provenance = read_optional_part(path, "provenance", Provenance) or Provenance({}, {})
        card = read_card(path).partition(TAUGHT)[0].replace(model.id, "{id}") if model.birdnet else ""
        return Trained(model, provenance, read_optional_part(path, "memory", Exemplars), card)

    def having(self, model: Model, provenance: Provenance | None = None) -> "Trained":
        return Trained(model, provenance or self.provenance, self.exemplars, self.birdnet_card)

    def at(self, location: Location) -> "Trained":
        """With the birds that do not occur there left to serve as the cohort."""
        model = self.model
        absent = [
            one for one, share in zip(model.species, model.shares(location, None), strict=True) if not share
        ]
        if len(absent) == len(model.species):
            raise UsageError("none of the model's species occurs at that --location")
        if absent:
            log.info(
                "Not found at that location, so never reported: %s",
                ", ".join(one.common_name for one in absent),
            )
        return self.having(
            replace(model, unlisted=[*model.unlisted, *(one.scientific_name for one in absent)])
        )

    def named(self) -> "Trained":
        """With an id of its own."""
        name, lessons = fingerprint(self.model), self.model.lessons
        return self.having(replace(self.model, id=name, lessons=lessons and replace(lessons, origin=name)))

    def save(self, path: Path, **more_parts: object) -> None:
        model = self.model
        parts = {"model": model, "provenance": self.provenance, "memory": self.exemplars, **more_parts}
        write_bundle(path, parts, format_card(model, self.provenance, self.birdnet_card), model.version)
