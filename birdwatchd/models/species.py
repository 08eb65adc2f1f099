"""Species, and finding them by the names that users type."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

import msgspec

from birdwatchd.errors import UsageError


class Species(msgspec.Struct, frozen=True):
    scientific_name: str
    common_name: str
    min_confidence: float = 0.8  # the default for an alert, calibrated with the model

    @property
    def slug(self) -> str:
        return slug(self.scientific_name)


class Target(msgspec.Struct, frozen=True):
    """A species to report. With neither limit set, the model's own `min_confidence` holds."""

    species: str  # scientific name
    min_confidence: float | None = None
    threshold: float | None = None  # t-norm score


def slug(name: str) -> str:
    """A name without case, accents or punctuation: safe in a topic or a path, and the key for look-ups."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return "_".join(re.findall(r"[^\W_]+", re.sub("['\u2019]", "", letters.casefold())))


def find_species(name: str, known: Sequence[Species]) -> Species:
    """The species with this common or scientific name. Raises UsageError with the nearest match."""
    names = {slug(text): (text, one) for one in known for text in (one.common_name, one.scientific_name)}
    key = slug(name)
    if key in names:
        return names[key][1]
    near = [other for other in names if f"_{key}_" in f"_{other}_"][:4]
    near = near or difflib.get_close_matches(key, names, n=1)
    hint = f" Did you mean {' or '.join(repr(names[other][0]) for other in near)}?" if near else ""
    raise UsageError(
        f"the model has no species {name!r}.{hint}\n"
        "`birdwatchd species` lists them. To add one, by its scientific name:\n"
        '  birdwatchd fetch "Genus species" -o recordings\n'
        "  birdwatchd train --extend recordings/manifest.csv -o my.model"
    )
