"""The species that a reviewer may name: those of the store, of the model, and the usual birds."""

import re
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from birdwatchd.errors import UsageError
from birdwatchd.models.model import load_model
from birdwatchd.models.names import Checklist, usual_birds
from birdwatchd.models.species import Species, slug
from birdwatchd.place import Location
from birdwatchd.store.queries import History

SUGGESTIONS = 8
_BOTH_NAMES = re.compile(r"([^()]{1,80}?) ?\(([A-Z][a-z]{1,30} [a-z-]{2,30})\)")


def _stored(history: History) -> list[Species]:
    return [Species(*names) for names in history.common_names().items()]


class Names:
    def __init__(self, model_path: Path | None, language: str | None) -> None:
        self._model_path, self._language = model_path, language
        self._words = lru_cache(1)(self._likeliest_first)

    @cached_property
    def _known(self) -> Checklist:
        known = {one.scientific[0]: Species(one.scientific[0], one.english[0]) for one in usual_birds()}
        with suppress(UsageError):  # a folder may have come without its model
            known |= {
                one.scientific_name: one for one in load_model(self._model_path).species_in(self._language)
            }
        return Checklist(list(known.values()))

    def _likeliest_first(self, location: Location | None) -> list[tuple[str, Species]]:
        shares: dict[str, float] = {}
        with suppress(UsageError):
            model = load_model(self._model_path)
            shares = dict(zip(model.index, model.shares(location, None).tolist(), strict=True))
        ordered = sorted(self._known.species, key=lambda one: -shares.get(one.scientific_name, 0))
        return [(_words_of(one), one) for one in ordered]

    def find(self, name: str, history: History) -> Species:
        """Raises UsageError. A short name such as `Robin` will do if only one stored species goes by it."""
        stored = Checklist(_stored(history))
        for names, rows in (
            (stored, stored.rows),
            (self._known, self._known.rows),
            (stored, stored.shortened),
        ):
            if len(found := rows(name)) == 1:
                return names.species[found[0]]
            if found:
                choices = " or ".join(names.species[row].scientific_name for row in found)
                raise UsageError(f"{name!r} may be {choices}: use the scientific name.")
        if both := _BOTH_NAMES.fullmatch(name.strip()):
            return Species(both[2], both[1])
        if guesses := self._known.guesses(name):
            raise UsageError(f"Which species is {name!r}? Did you mean {' or '.join(guesses.values())}?")
        raise UsageError(
            f"No species is called {name!r}. "
            "For a new one give both names, as in: Edible Frog (Pelophylax esculentus)"
        )

    def suggest(self, typed: str, history: History) -> list[Species]:
        """Those with a word that begins with each word typed. Those heard here, then the likeliest, come first."""
        starts = [f"_{word}" for word in slug(typed).split("_")]
        heard = sorted(_stored(history), key=lambda one: one.common_name)
        found: dict[str, Species] = {}
        for words, one in [
            *((_words_of(one), one) for one in heard),
            *(self._words(history.location()) if typed else ()),
        ]:
            if all(start in words for start in starts):
                found.setdefault(one.scientific_name, one)
        return list(found.values())[:SUGGESTIONS]


def _words_of(species: Species) -> str:
    return f"_{slug(species.common_name)}_{species.slug}"
