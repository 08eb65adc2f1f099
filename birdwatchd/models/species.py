"""Species, and finding them by the names that users type."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

import msgspec

from birdwatchd.errors import UsageError

DEFAULT_LANGUAGE = "en_us"
_OTHER_CODES = {"en": DEFAULT_LANGUAGE, "en_gb": "en_uk", "id": "in", "nb": "no", "pt": "pt_pt"}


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


def _keys(names: Iterable[str]) -> list[str]:
    """Like `slug`, but quick for thousands, and with no separators at all."""
    text = unicodedata.normalize("NFKD", "\n".join(names)).casefold()
    return re.sub(r"[^\w\n\u0d00-\u0e7f\u3099\u309a]+|_", "", text).split("\n")


def matches(name: str, known: Sequence[Species]) -> set[int]:
    """The rows with this common or scientific name."""
    (key,) = _keys([name.replace("\n", " ")])
    keys = _keys(text for one in known for text in (one.common_name, one.scientific_name))
    return {row // 2 for row, other in enumerate(keys) if other == key}


def find_language(language: str | None, known: Sequence[str]) -> str:
    """The code of `known` for one such as de, pt-BR or fr_FR. Raises UsageError."""
    code = (language or DEFAULT_LANGUAGE).strip().lower().replace("-", "_")
    for one in (code, code.partition("_")[0]):
        for spelling in (one, _OTHER_CODES.get(one, one)):
            if spelling in known:
                return spelling
    hint = "" if len(known) > 1 else " A bundle that `birdwatchd model birdnet` downloads has many more."
    raise UsageError(f"the model has no names in {language!r}, only in {', '.join(known)}.{hint}")


def find_species(name: str, known: Sequence[Species], *, can_add: bool = True) -> Species:
    """The species with this common or scientific name. Raises UsageError with the nearest match."""
    names = {slug(text): (text, one) for one in known for text in (one.common_name, one.scientific_name)}
    key = slug(name)
    if key in names:
        return names[key][1]
    near = [other for other in names if f"_{key}_" in f"_{other}_"][:4]
    near = near or difflib.get_close_matches(key, names, n=1)
    hint = f" Did you mean {' or '.join(repr(names[other][0]) for other in near)}?" if near else ""
    adding = (
        " `birdwatchd model birdnet` makes a model of 6,000 birds. Or add one, by its scientific name:\n"
        '  birdwatchd fetch "Genus species" -o recordings\n'
        "  birdwatchd train --extend recordings/manifest.csv -o my.model"
    )
    raise UsageError(
        f"the model has no species {name!r}.{hint}\n`birdwatchd species` lists them.{adding if can_add else ''}"
    )
