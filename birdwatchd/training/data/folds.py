"""Deals recordings into sets to hold out."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable

from birdwatchd.corpus.manifest import Recording


def deal(
    recordings: Iterable[Recording], parts: int, key: Callable[[Recording], str], *, may_part: bool = True
) -> list[list[Recording]]:
    """Sets of about one size, and never all in one. Those with the same key stay together.

    If all have one key, they are dealt singly, or unless `may_part` not at all.
    """
    groups = defaultdict(list)
    for one in recordings:
        groups[key(one) or one.path.name].append(one)
    bundles = [groups[name] for name in sorted(groups, key=lambda name: zlib.crc32(name.encode()))]
    if len(bundles) == 1:
        bundles = [[one] for one in bundles[0]] if may_part else []
    sets: list[list[Recording]] = [[] for _ in range(parts)]
    for bundle in sorted(bundles if len(bundles) > 1 else [], key=len, reverse=True):
        min(sets, key=len).extend(bundle)
    return sets
