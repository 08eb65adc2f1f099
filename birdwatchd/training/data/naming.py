"""Decides which bird each recording is of. One bird under two names would be trained against itself."""

import logging
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from msgspec.structs import replace

from birdwatchd.corpus.manifest import Recording
from birdwatchd.errors import UsageError
from birdwatchd.models.species import Species, slug

log = logging.getLogger(__name__)

MISSPELLING = 0.9  # of the letters in common


class Names:
    """The birds of a model: those it knows, then those that recordings add.

    `strangers` gives the common name of each bird that it has learnt to reject, by scientific name.
    """

    def __init__(self, known: Sequence[Species], strangers: Mapping[str, str]) -> None:
        self.birds = list(known)
        self._known = list(known)
        self._strangers = {
            slug(name): Species(*names) for names in strangers.items() for name in reversed(names)
        }
        self._labels = {slug(bird.common_name): label for label, bird in enumerate(known)}
        self._labels |= {slug(bird.scientific_name): label for label, bird in enumerate(known)}

    def find(self, one: Recording) -> int | None:
        """By its name, that without a subspecies, or its common name, which outlives a change of genus."""
        keys = (slug(name) for name in _names_of(one))
        return next((self._labels[key] for key in keys if key in self._labels), None)

    def add(self, one: Recording) -> int:
        if (label := self.find(one)) is not None:
            return label
        key = slug(one.species)
        has_common_name = slug(one.common_name) not in ("", key)
        rejected = next(filter(None, (self._strangers.get(slug(name)) for name in _names_of(one))), None)
        near = [bird for bird in self._known if _may_be(key, bird)]
        if near and not (has_common_name or rejected):
            names = " or ".join(f"{bird.common_name} ({bird.scientific_name})" for bird in near)
            raise UsageError(
                f"{one.path}: {one.species!r} may be the model's {names}. If so, use that name. If not, "
                "list it in a manifest with both `species` and `common_name`."
            )
        bird = rejected or Species(one.species, one.common_name or one.species)
        if has_common_name:
            bird = replace(bird, common_name=one.common_name)
        if self._known:
            log.info("New species: %s (%s)", bird.common_name, bird.scientific_name)
        for name in (one.species, bird.scientific_name, bird.common_name):
            self._labels.setdefault(slug(name), len(self.birds))
        self.birds.append(bird)
        return len(self.birds) - 1


def _may_be(key: str, bird: Species) -> bool:
    """Whether a name is part of the bird's, a misspelling of it, or the same species in another genus."""
    scientific, common = slug(bird.scientific_name), slug(bird.common_name)
    misspelt = any(SequenceMatcher(None, key, name).ratio() >= MISSPELLING for name in (scientific, common))
    moved = scientific != common and "_" in key and key.split("_")[1:2] == scientific.split("_")[1:2]
    return f"_{key}_" in f"_{common}_" or misspelt or moved


def _names_of(one: Recording) -> list[str]:
    name = one.species or one.label  # a background's folder gives only a label
    return [text for text in (name, " ".join(name.split()[:2]), one.common_name) if text]
