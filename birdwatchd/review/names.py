"""The species that a reviewer may name: those of the store, of the model, and the usual birds."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from birdwatchd.errors import UsageError
from birdwatchd.models.model import load_model
from birdwatchd.models.names import Checklist, usual_birds
from birdwatchd.models.species import Species, slug
from birdwatchd.store.queries import History

SUGGESTIONS = 8
_BOTH_NAMES = re.compile(r"([^()]{1,80}?) ?\(([A-Z][a-z]{1,30} [a-z-]{2,30})\)")


def _stored(history: History) -> list[Species]:
    return [Species(*names) for names in history.common_names().items()]


class Names:
    def __init__(self, model_path: Path | None, language: str | None) -> None:
        self._model_path, self._language = model_path, language

    @cached_property
    def _known(self) -> Checklist:
        known = {one.scientific[0]: Species(one.scientific[0], one.english[0]) for one in usual_birds()}
        with suppress(UsageError):  # a folder may have come without its model
            known |= {one.scientific_name: one for one in load_model(self._model_path).species_in(self._language)}
        return Checklist(list(known.values()))

    @cached_property
    def _words(self) -> list[tuple[str, Species]]:
        return [(_words_of(one), one) for one in self._known.species]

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
        """Those with a word that begins with each word typed. The species heard here come first."""
        starts = [f"_{word}" for word in slug(typed).split("_")]
        heard = sorted(_stored(history), key=lambda one: one.common_name)
        found: dict[str, Species] = {}
        for words, one in [*((_words_of(one), one) for one in heard), *(self._words if typed else ())]:
            if all(start in words for start in starts):
                found.setdefault(one.scientific_name, one)
        return list(found.values())[:SUGGESTIONS]


def _words_of(species: Species) -> str:
    return f"_{slug(species.common_name)}_{species.slug}"
