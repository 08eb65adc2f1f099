"""Decides whether a name is that of a known bird. Targets, options, labels, folders and `fetch` all ask here.

A name is accepted only if it can mean no other bird. One that is cut short or misspelt is at most suggested.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from birdwatchd.errors import UsageError
from birdwatchd.models.species import Species, slug

TABLE = Path(__file__).parents[1] / "data" / "names.txt"
MAX_LENGTH = 200  # of a name that rules are tried on
MIN_MISSPELT = 6  # letters: in a shorter name, one slip may well make another word

_SPELLINGS = {"grey": "gray", "colour": "color", "moustach": "mustach", "sulphur": "sulfur"}
_WIDESPREAD = ("common", "eurasian", "european")  # checklists swap these for one bird
_REGIONS = (*_WIDESPREAD, "northern", "western", "american")  # birders leave out their own
# An epithet takes the gender of its genus, and a person's name one i or two.
_ENDINGS = (("us", "a", "um"), ("is", "e"), ("er", "ra", "rum", "era", "erus"), ("ii", "i"))
_SUBSPECIES = re.compile(r"[a-z]{2,}([aeiox]|[uino]s|um|[eo]r|on)")


class Bird(NamedTuple):
    """A line of the table. The first of each kind of name is the one that BirdNET uses."""

    scientific: list[str]
    english: list[str]
    in_birdnet: bool


class _Table(NamedTuple):
    scientific: dict[str, Bird]  # by key
    english: dict[str, Bird]
    short: dict[str, list[Bird]]
    genera: dict[str, list[str]]  # those that each genus has traded species with
    all_genera: set[str]


def keys(names: Iterable[str]) -> list[str]:
    """Names without case, accents, separators or British spelling. Quick for thousands."""
    text = unicodedata.normalize("NFKD", "\0".join(name.replace("\0", "") for name in names)).casefold()
    text = re.sub(r"[^\w\0\u0d00-\u0e7f\u3099\u309a]+|_", "", text)
    for british, american in _SPELLINGS.items():
        text = text.replace(british, american)
    return text.split("\0")


def _key(name: str) -> str:
    return keys([name])[0]


@cache
def _table() -> _Table:
    scientific, english, short = [], [], []
    genera: dict[str, list[str]] = defaultdict(list)
    for line in TABLE.read_text(encoding="utf-8").splitlines():
        if line.startswith("="):
            group = line[1:].lower().split()
            for genus in group:
                genera[genus] += group
        elif line and not line.startswith("#"):
            latin, common, cut, *_ = (*(part.split(", ") for part in line.lstrip("-").split(" | ")), [])
            bird = Bird(latin, common, not line.startswith("-"))
            scientific += [(name, bird) for name in latin]
            english += [(name, bird) for name in common]
            short += [(name, bird) for name in cut]

    def keyed(pairs: list[tuple[str, Bird]]) -> Iterator[tuple[str, Bird]]:
        return zip(keys(name for name, _ in pairs), (bird for _, bird in pairs), strict=True)

    by_short = defaultdict(list)
    for key, bird in keyed(short):
        by_short[key].append(bird)
    all_genera = {name.split()[0].lower() for name, _ in scientific} | {*genera}
    return _Table(dict(keyed(scientific)), dict(keyed(english)), dict(by_short), dict(genera), all_genera)


def _epithets(epithet: str) -> list[str]:
    stems = [(epithet.removesuffix(end), ends) for ends in _ENDINGS for end in ends if epithet.endswith(end)]
    return [epithet, *(stem + end for stem, ends in stems for end in ends)]


def _forms(name: str) -> Iterator[tuple[bool, str]]:
    """The keys that a name may stand for, the surest first, each with whether it is a scientific one."""
    yield from ((True, _key(name)), (False, _key(name)))
    if len(name) > MAX_LENGTH:
        return
    name = re.sub(r"\s\(?[A-Z][^\d()]*, ?[12]\d{3}\)?\s*$", "", name)  # its author and year
    words = slug(" ".join(reversed(name.split(",", 1)))).split("_")  # "Tit, Great"
    yield False, _key("".join(words))
    if words[0] in _WIDESPREAD:
        yield from ((False, _key(first + "".join(words[1:]))) for first in _WIDESPREAD)
    if len(words) == 2 or (len(words) == 3 and _SUBSPECIES.fullmatch(words[2])):
        for epithet in reversed(words[1:]):  # a subspecies may be a species elsewhere
            for genus in (words[0], *_table().genera.get(words[0], ())):
                yield from ((True, key) for key in keys(genus + one for one in _epithets(epithet)))


def _halves(name: str) -> Sequence[str]:
    """Of `Parus major_Great Tit`, `Great Tit (Parus major)` and the like."""
    both = len(name) <= MAX_LENGTH and re.fullmatch(r"(\S+ [^_(]+?)(?:_| - | ?\()([^()]+)\)?", name.strip())
    return both.groups() if both else ()


def _one_slip_apart(first: str, second: str) -> bool:
    """By a letter that is missing, added, changed, or swapped with the next."""
    if abs(len(first) - len(second)) > 1:
        return False
    at = next((at for at, (a, b) in enumerate(zip_longest(first, second)) if a != b), len(first))
    first, second = first[at:], second[at:]
    swapped = first[1::-1] == second[:2] and first[2:] == second[2:]
    return swapped or first[1:] in (second, second[1:]) or first == second[1:]


class Checklist:
    """Some species, to be found by any of their names. The table is read only for one that is not their own."""

    def __init__(self, species: Sequence[Species]) -> None:
        self.species = species

    @cached_property
    def _own(self) -> dict[bool, dict[str, list[int]]]:
        """The rows with each common name, and with each scientific one."""
        own: dict[bool, dict[str, list[int]]] = {False: {}, True: {}}
        for latin, rows in own.items():
            names = [one.scientific_name if latin else one.common_name for one in self.species]
            for row, key in enumerate(keys(names) if names else ()):
                rows.setdefault(key, []).append(row)
        return own

    def exactly(self, name: str) -> list[int]:
        key = _key(name)
        return self._own[True].get(key) or self._own[False].get(key, [])

    def _rows_of(self, bird: Bird) -> list[int]:
        return next(filter(None, map(self.exactly, [*bird.scientific, *bird.english])), [])

    def look_up(self, name: str) -> tuple[list[int], Bird | None]:
        """The rows with this name, and the table's bird if it took the table to tell."""
        if rows := self.exactly(name):
            return rows, None
        for latin, key in _forms(name):
            if rows := self._own[latin].get(key, []):
                return rows, None
            if bird := (_table().scientific if latin else _table().english).get(key):
                return self._rows_of(bird), bird
        halves = [self.look_up(half) for half in _halves(name)]
        return halves[0] if halves and halves[0][0] and halves[0][0] == halves[1][0] else ([], None)

    def rows(self, name: str) -> list[int]:
        """More than one only if species share a common name."""
        return self.look_up(name)[0]

    def shortened(self, name: str) -> list[int]:
        """The rows that go by this name at home, as `Robin` and `Kingfisher` do."""
        key = _key(name)
        rows = [row for region in _REGIONS for row in self._own[False].get(region + key, ())]
        return sorted({*rows, *(row for bird in birds_called(name) for row in self._rows_of(bird))})

    def guesses(self, name: str) -> dict[int, str]:
        """For a name that is no row's: the rows that may be meant, each with its right name."""
        if self.look_up(name)[1]:
            return {}  # it is another bird
        key, rows = _key(name), self.shortened(name)
        if rows or birds_called(name) or len(key) < MIN_MISSPELT:
            return {row: self.species[row].common_name for row in rows}
        guesses = {}
        for latin, table in ((True, _table().scientific), (False, _table().english)):
            for other in [*self._own[latin], *table]:
                if _one_slip_apart(key, other):
                    if not (rows := self._own[latin].get(other) or self._rows_of(table[other])):
                        return {}  # it may as well be a bird that is not here
                    for row in rows:
                        one = self.species[row]
                        guesses[row] = one.scientific_name if latin else one.common_name
        return guesses


def usual_bird(name: str) -> Bird | None:
    """The table's bird of this name."""
    return Checklist(()).look_up(name)[1]


def usual_birds() -> list[Bird]:
    """All of the table's."""
    return list({bird.scientific[0]: bird for bird in _table().scientific.values()}.values())


def is_bird_genus(genus: str) -> bool:
    """As far as the table knows."""
    return genus.lower() in _table().all_genera


def birds_called(name: str) -> list[Bird]:
    """Those of the table that go by this short name."""
    key, table = _key(name), _table()
    birds = [*table.short.get(key, ()), *filter(None, (table.english.get(one + key) for one in _REGIONS))]
    return list({bird.scientific[0]: bird for bird in birds}.values())


def is_name_of(name: str, species: Species) -> bool:
    """Where that species is expected, as in its own recording. There, a short name will do."""
    alone = Checklist([species])
    rows, bird = alone.look_up(name)
    return bool(rows or (not bird and alone.shortened(name)))


class UnknownSpecies(UsageError):
    """Names that a model lacks. `problems` has a sentence for each, and `advice` says what to do."""

    def __init__(self, problems: dict[str, str], advice: str) -> None:
        super().__init__("\n".join([*problems.values(), advice]))
        self.problems, self.advice = problems, advice

    def __reduce__(self) -> tuple[type, tuple[dict[str, str], str]]:
        return UnknownSpecies, (self.problems, self.advice)


def refusal(found: dict[str, list[int]], known: Checklist, *, is_birdnet: bool) -> UnknownSpecies:
    """For names that have no row in `known`, or several."""
    problems, suggest_birdnet, suggest_adding = {}, False, False
    for name, rows in found.items():
        problems[name] = f"the model has no species {name!r}."
        if rows:
            choices = " or ".join(known.species[row].scientific_name for row in rows)
            problems[name] = f"{name!r} may be {choices}: use the scientific name."
        elif guesses := known.guesses(name):
            problems[name] += f" Did you mean {' or '.join(map(repr, guesses.values()))}?"
        else:
            birds = [bird] if (bird := usual_bird(name)) else birds_called(name)
            there = [f"{one.english[0]} ({one.scientific[0]})" for one in birds if one.in_birdnet]
            if there and not is_birdnet:
                problems[name] += f" The BirdNET bundle has {' and '.join(there)}."
            suggest_birdnet |= not is_birdnet and bool(there or not birds)
            suggest_adding |= is_birdnet or not there
    advice = ["`birdwatchd species` lists what it has."]
    if suggest_birdnet:
        advice.append("The BirdNET bundle knows 6,000 birds: birdwatchd model birdnet -o birdnet.model")
    if suggest_adding:
        advice += [
            "To add a species, by its scientific name:",
            '  birdwatchd fetch "Genus species" -o recordings',
            f"  birdwatchd train --extend recordings{' --model birdnet.model' * is_birdnet} -o my.model",
        ]
    return UnknownSpecies(problems, "\n".join(advice))
