"""Decides which bird each recording is of. One bird under two names would be trained against itself."""

import logging
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from birdwatchd.corpus.manifest import ANY_SPECIES, Known, Recording
from birdwatchd.errors import UsageError
from birdwatchd.models.names import Checklist, birds_called, is_bird_genus, is_name_of, usual_bird
from birdwatchd.models.species import Species, slug

log = logging.getLogger(__name__)


class Names:
    """The birds of a model: those it knows, then those that recordings add.

    `strangers` gives the common name of each bird that it has learnt to reject, by scientific name.
    `translated` knows its species in other languages.
    """

    def __init__(
        self, known: Sequence[Species], strangers: Mapping[str, str], translated: Known = lambda _: None
    ) -> None:
        self.birds, self.known = list(known), len(known)
        self._known, self._translated = Checklist(known), translated
        self._strangers = Checklist([Species(*names) for names in strangers.items()])
        self._added = Checklist([])
        self._found: dict[tuple[str, str], Species | None] = {}

    def _called(self, name: str) -> Species | None:
        for some in (self._known, self._added):
            if len(rows := some.rows(name)) == 1:
                return some.species[rows[0]]
        return None

    def find(self, one: Recording) -> Species | None:
        """By its scientific name, or else by its common name, which outlives a change of genus."""
        name, common = key = one.species or one.label, one.common_name  # a background's folder gives a label
        if key not in self._found:
            first, second = self._called(name), self._called(common) if common else None
            if not first and second and usual_bird(name):
                first = Species(name, name)  # another bird, which the model lacks
            if first and second and first != second:
                raise UsageError(
                    f"{one.path}: {name!r} and {common!r} ({second.scientific_name}) are two birds. "
                    "Make the names agree"
                )
            self._found[key] = first or second or (self._translated(name) if one.species else None)
        return self._found[key]

    def add(self, one: Recording) -> Species:
        if bird := self.find(one):
            return bird
        name, common = one.species, one.common_name * (slug(one.common_name) != slug(one.species))
        rows = self._strangers.rows(name) or (self._strangers.rows(common) if common else [])
        rejected = self._strangers.species[rows[0]] if rows and not (common and usual_bird(name)) else None
        if rows and is_name_of(name, self._strangers.species[rows[0]]):
            rejected = self._strangers.species[rows[0]]
        if not (common or rejected or usual_bird(name)) and (near := self._near(name)):
            names = " or ".join(f"{bird.common_name} ({bird.scientific_name})" for bird in near)
            raise UsageError(
                f"{one.path}: {name!r} may be the model's {names}. If so, use that name. If not, give it a "
                "common name too: in a manifest's `common_name`, or in a folder `Genus species_Common Name`."
            )
        bird = rejected or self._new(name)
        bird = replace(bird, common_name=common or bird.common_name)
        if self._known.species:
            log.info("New species: %s (%s)", bird.common_name, bird.scientific_name)
        self.birds.append(bird)
        self._added = Checklist([*self._added.species, bird])
        self._found = {key: found for key, found in self._found.items() if found}
        self._found[one.species, one.common_name] = bird
        return bird

    def _new(self, name: str) -> Species:
        """With the names that the table adds to the user's."""
        birds = [bird] if (bird := usual_bird(name)) else birds_called(name)
        if len(birds) != 1:
            return Species(name, name)
        (bird,) = birds
        is_scientific = is_bird_genus(name.split()[0]) and " " in name
        return Species(name if is_scientific else bird.scientific[0], bird.english[0])

    def _near(self, name: str) -> list[Species]:
        """The birds whose name this may be: cut short, misspelt, or in another genus."""
        known, (genus, epithet, *_) = self._known.species, [*name.split(), ""]
        moved = [
            bird
            for bird in (known if is_bird_genus(genus) else ())
            if bird.scientific_name.split()[1:2] == [epithet]
        ]
        return [known[row] for row in self._known.guesses(name)] or moved

    def named(self, recordings: Iterable[Recording], *, add: bool) -> list[Recording]:
        """Under the model's names. With `add`, a species that it lacks becomes one of its birds."""
        recordings = list(recordings)
        for one in sorted(recordings, key=lambda one: one.species) if add else ():
            if one.species:
                self.add(one)
        return [self._named(one) for one in recordings]

    def _named(self, one: Recording) -> Recording:
        def name_of(name: str) -> str:
            bird = self.find(Recording(one.path, name)) if name not in ("", ANY_SPECIES) else None
            return bird.scientific_name if bird else name

        others = tuple(map(name_of, one.background_species))
        one = replace(one, not_species=name_of(one.not_species), background_species=others)
        bird = None if one.not_species or not (one.species or one.label) else self.find(one)
        return replace(one, species=bird.scientific_name, common_name=bird.common_name) if bird else one
