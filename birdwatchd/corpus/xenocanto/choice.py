"""Which recordings to train on, and in what order to get them."""

import re
from collections import Counter
from collections.abc import Iterable

from birdwatchd.corpus.xenocanto.api import Client, Entry
from birdwatchd.models.species import slug

_GOOD_QUALITY = ("A", "B", "C")
_GOOD_LENGTH_S = range(5, 181)


def search(client: Client, name: str, country: str | None) -> list[Entry]:
    """The recordings of the species with this scientific name or, failing that, this English one."""
    words = name.replace("_", " ").replace('"', "").split()
    place = ' cnt:"{}"'.format(country.replace('"', "")) if country else ""
    if len(words) == 2 and all(word.isalpha() for word in words):
        entries = client.search(f"gen:{words[0].capitalize()} sp:{words[1].lower()}{place}")
        if found := [entry for entry in entries if slug(entry.species) == slug(name)]:
            return found
    entries = client.search(f'en:"{" ".join(words)}"{place}')
    return [entry for entry in entries if slug(entry.en or "") == slug(name)]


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

    usable = {entry.id: entry for entry in entries if entry.file and licence(entry)}.values()
    best_first = sorted(usable, key=lambda one: (tier(one), one.q or "Z", len(one.also or ()), -one.id))
    taken, rounds = Counter(map(slug, recordists)), {}
    for entry in best_first:
        rounds[entry.id] = taken[slug(entry.rec or "")]
        taken[slug(entry.rec or "")] += 1
    return sorted(best_first, key=lambda one: (tier(one), rounds[one.id]))
