"""Species, targets, and the languages of their names."""

import re
import unicodedata
from collections.abc import Sequence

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


def find_language(language: str | None, known: Sequence[str]) -> str:
    """The code of `known` for one such as de, pt-BR or fr_FR. Raises UsageError."""
    code = (language or DEFAULT_LANGUAGE).strip().lower().replace("-", "_")
    for one in (code, code.partition("_")[0]):
        for spelling in (one, _OTHER_CODES.get(one, one)):
            if spelling in known:
                return spelling
    hint = "" if len(known) > 1 else " A bundle that `birdwatchd model birdnet` downloads has many more."
    raise UsageError(f"the model has no names in {language!r}, only in {', '.join(known)}.{hint}")
