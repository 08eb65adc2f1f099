"""Which recordings to train on, and in what order to get them."""

import re
from collections import Counter
from collections.abc import Iterable

from birdwatchd.corpus.xenocanto.api import Client, Entry
from birdwatchd.models.names import Checklist, usual_bird
from birdwatchd.models.species import Species, slug

_GOOD_QUALITY = ("A", "B", "C")
_GOOD_LENGTH_S = range(5, 181)
_IMITATION = re.compile(r"(?<![a-z])(imit|mimi[ck]|mimet)")


def _queries(name: str) -> list[str]:
    """Xeno-canto follows the IOC's list, so the name that was typed may not be the one that it uses."""
    bird = usual_bird(name)
    words = name.replace("_", " ").replace('"', "").split()
    scientific = [words] if len(words) == 2 and all(word.isalpha() for word in words) else []
    scientific += [one.split() for one in bird.scientific] if bird else []
    english = [" ".join(words), *(bird.english if bird else ())]
    queries = [f"gen:{genus.capitalize()} sp:{epithet.lower()}" for genus, epithet in scientific]
    return list(dict.fromkeys([*queries, *(f'en:"{one}"' for one in english)]))


def search(client: Client, name: str, country: str | None) -> list[Entry]:
    """The recordings of the species with this name, under whichever of its names has some."""
    place = ' cnt:"{}"'.format(country.replace('"', "")) if country else ""
    for query in _queries(name):
        entries = client.search(query + place)
        species = list({Species(entry.species, entry.en or ""): None for entry in entries})
        if rows := Checklist(species).rows(name):
            return [entry for entry in entries if entry.species == species[rows[0]].scientific_name]
    return []


def is_sure(entry: Entry, sound_type: str) -> bool:
    """Whether it surely holds the bird's own voice. Imitations do only for whoever asks for them."""
    kind = slug(entry.type or "")
    questioned = slug(entry.status or "") not in ("", "identified")
    return not questioned and bool(_IMITATION.search(slug(sound_type)) or not _IMITATION.search(kind))


def licence(entry: Entry) -> str | None:
    """As in "CC BY-NC-SA 4.0", or None unless it plainly allows derived works, which a model is."""
    if "creativecommons.org/publicdomain/" in (entry.lic or ""):
        return "CC0"
    match = re.search(r"creativecommons\.org/licenses/([a-z-]+)/([\d.]+)", (entry.lic or "").lower())
    return f"CC {match[1].upper()} {match[2]}" if match and "nd" not in match[1].split("-") else None


def _seconds(entry: Entry) -> int:
    parts = re.findall(r"\d{1,6}", entry.length or "")
    return sum(int(part) * 60**power for power, part in enumerate(reversed(parts)))


def in_order(entries: Iterable[Entry], sound_type: str, recordists: Iterable[str]) -> list[Entry]:
    """The usable entries, best first, in rounds of one from each recordist.

    A model learns more from ten birds and microphones than from ten recordings of one. `recordists` has one
    name for each recording already held.
    """

    def tier(entry: Entry) -> tuple[bool, bool]:
        good = entry.q in _GOOD_QUALITY and _seconds(entry) in _GOOD_LENGTH_S
        return f"_{slug(sound_type)}_" not in f"_{slug(entry.type or '')}_", not good

    usable = {
        entry.id: entry for entry in entries if entry.file and licence(entry) and is_sure(entry, sound_type)
    }.values()
    best_first = sorted(usable, key=lambda one: (tier(one), one.q or "Z", len(one.also or ()), -one.id))
    taken, rounds = Counter(map(slug, recordists)), {}
    for entry in best_first:
        rounds[entry.id] = taken[slug(entry.rec or "")]
        taken[slug(entry.rec or "")] += 1
    return sorted(best_first, key=lambda one: (tier(one), rounds[one.id]))
