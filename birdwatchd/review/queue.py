"""Which detection to check next: the one whose verdict would teach most."""

import math
import random
from collections import defaultdict
from collections.abc import Collection, Iterator
from statistics import median
from typing import NamedTuple

import msgspec

from birdwatchd.store.queries import History, Selection
from birdwatchd.store.records import Row

RANDOM_EVERY = 3  # of a species' checks: verdicts near the limit alone would say nothing of the rest
OFFERS = 3  # of one species, in case the first has no sound


class Offer(NamedTuple):
    row: Row
    reason: str


class _Checked(NamedTuple):
    """The confidences of a species' detections that have a verdict."""

    right: list[float]
    wrong: list[float]
    unsure: list[float]

    @property
    def total(self) -> int:
        return sum(map(len, self))

    def worth(self, waiting: int) -> float:
        """How much one more verdict would narrow the species' precision, times how much rests on it."""
        right, wrong = len(self.right) + 1, len(self.wrong) + 1
        doubt = math.sqrt(right * wrong) / (right + wrong)
        return doubt / (self.total + 1) * math.log2(1 + waiting)


class Pool:
    """The detections that can be heard: those with these ids, or all."""

    def __init__(self, history: History, selection: Selection, ids: Collection[str] | None = None) -> None:
        self.history, self.selection = history, selection
        self._chosen: dict[str, list[tuple[float, int]]] | None = None
        if ids is not None:
            self._chosen = defaultdict(list)
            where, values = selection.of_detections()
            query = f"""
                SELECT species, confidence, seq FROM (SELECT value FROM json_each(?))
                CROSS JOIN detections ON detections.id = value WHERE {where} ORDER BY confidence, seq
            """
            for name, *one in history.db.execute(query, [msgspec.json.encode(list(ids)).decode(), *values]):
                self._chosen[name].append(tuple(one))

    def sizes(self) -> dict[str, int]:
        if self._chosen is not None:
            return {name: len(found) for name, found in self._chosen.items()}
        table, values = self.selection.tallies()
        return dict(self.history.db.execute(f"SELECT species, sum(bouts) FROM {table} GROUP BY 1", values))

    def of(self, species: str) -> list[tuple[float, int]]:
        """The confidence and `seq` of each, the least sure first."""
        if self._chosen is not None:
            return self._chosen[species]
        where, values = self.selection._replace(species=(species,)).of_detections()
        query = f"SELECT confidence, seq FROM detections WHERE {where} ORDER BY confidence, seq"
        return self.history.db.execute(query, values).fetchall()

    def rows(self, chosen: list[tuple[float, int]]) -> list[Row]:
        query = "SELECT id FROM detections WHERE seq = ?"
        ids = (one for _, seq in chosen for (one,) in self.history.db.execute(query, (seq,)).fetchall())
        return [row for one in ids if (row := self.history.row(one))]


def offers(pool: Pool) -> Iterator[Offer]:
    """A few unchecked detections of each species, the most instructive first. Ask again after each verdict.

    Species that were never checked come first, and of those the rarest, which are the likeliest to be false.
    """
    checked, judged = defaultdict[str, _Checked](lambda: _Checked([], [], [])), set()
    where, values = pool.selection.of_time_and_site()
    query = (
        f"SELECT seq, scientific_name, verdict, confidence FROM detections WHERE verdict NOT NULL AND {where}"
    )
    for seq, name, verdict, confidence in pool.history.db.execute(query, values):
        right, wrong, unsure = checked[name]
        {"right": right, "unsure": unsure}.get(verdict, wrong).append(confidence)
        judged.add(seq)
    sizes = pool.sizes()

    def rank(name: str) -> tuple[bool, float, str]:
        past = checked[name]
        return (True, -past.worth(sizes[name]), name) if past.total else (False, sizes[name], name)

    for name in sorted(sizes, key=rank):
        if waiting := [one for one in pool.of(name) if one[1] not in judged]:
            place, reason = _choose(checked[name], [confidence for confidence, _ in waiting])
            near = range(max(0, place - OFFERS), min(len(waiting), place + OFFERS))
            chosen = sorted(near, key=lambda one: abs(one - place))[:OFFERS]
            yield from (Offer(row, reason) for row in pool.rows([waiting[one] for one in chosen]))


def _choose(past: _Checked, confidences: list[float]) -> tuple[int, str]:
    """A place among the rising confidences of a species' unchecked detections, and why."""
    last = len(confidences) - 1
    if not past.total:
        return last, "This species has not been checked yet, and this is its best detection."
    if past.total % RANDOM_EVERY == RANDOM_EVERY - 1:
        place = random.Random(past.total).randint(0, last)
        return place, "Picked at random, to learn how often this species is right."
    if not past.right:
        return last, "None of this species has been confirmed yet, and this is the best that is left."
    if not past.wrong:
        return 0, "This species has been right so far, and this is its weakest detection."
    turn = (median(past.right) + median(past.wrong)) / 2
    place = min(range(last + 1), key=lambda one: abs(confidences[one] - turn))
    return place, "At about this confidence, this species turns from wrong to right."
