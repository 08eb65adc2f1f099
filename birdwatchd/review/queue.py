"""Which detection to check next: the one whose verdict would teach most."""

import json
import math
import random
from collections import defaultdict
from collections.abc import Collection, Iterator
from statistics import median
from typing import NamedTuple

from birdwatchd.store.queries import History, Selection
from birdwatchd.store.records import Row

RANDOM_EVERY = 3  # of a species' checks: verdicts near the limit alone would say nothing of the rest
OFFERS = 3  # of one species, in case the first has no sound
_UNDAMAGED = "+confidence BETWEEN 0 AND 1"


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
    """The detections that can be heard: those with these ids, or all. `without` may grow while it is used."""

    def __init__(
        self,
        history: History,
        selection: Selection,
        ids: Collection[str] | None = None,
        without: Collection[str] = (),
    ) -> None:
        self.history, self.selection, self._without = history, selection, without
        self._seqs: dict[str, list[int]] | None = None  # by species
        if ids is not None:
            self._seqs = defaultdict(list)
            where, values = selection.of_detections()
            query = f"""SELECT species, seq FROM (SELECT value FROM json_each(?))
                CROSS JOIN detections ON detections.id = value WHERE {where}"""
            for name, seq in history.db.execute(query, [json.dumps(list(ids)), *values]):
                self._seqs[name].append(seq)

    def sizes(self) -> dict[str, int]:
        if self._seqs is not None:
            return {name: len(found) for name, found in self._seqs.items() if found}
        table, values = self.selection.tallies()
        return dict(self.history.db.execute(f"SELECT species, sum(bouts) FROM {table} GROUP BY 1", values))

    def _select(self, species: str, clause: str, *more: float) -> list[tuple[float, str]]:
        """The confidence and id of those that the rest of the query leaves."""
        where, values = self.selection._replace(species=(species,)).of_detections()
        table = "detections"
        if self._seqs is not None:
            table, where = "detections NOT INDEXED", f"{where} AND seq IN (SELECT value FROM json_each(?))"
            values.append(json.dumps(self._seqs[species]))
        if self._without:
            where += " AND id NOT IN (SELECT value FROM json_each(?))"
            values.append(json.dumps(list(self._without)))
        query = f"SELECT confidence, id FROM {table} WHERE {where} {clause}"
        return self.history.db.execute(query, [*values, *more]).fetchall()

    def _rows(self, found: list[tuple[float, str]]) -> list[Row]:
        return [row for _, one in found if (row := self.history.row(one))]

    def best(self, species: str, count: int) -> list[Row]:
        return self._rows(self._select(species, "ORDER BY confidence DESC, seq DESC LIMIT ?", count))

    def in_turn(self, species: str, first: int) -> list[Row]:
        """A few in the order of time, from this place on, less those that have a verdict."""
        rows = self._rows(self._select(species, "ORDER BY start LIMIT ? OFFSET ?", OFFERS, first))
        return [row for row in rows if not row.verdict]

    def nearest(self, species: str, confidence: float) -> list[Row]:
        """A few that have no verdict."""
        clause = (
            f"AND +verdict IS NULL AND {_UNDAMAGED} AND confidence {{}} ? ORDER BY confidence {{}} LIMIT ?"
        )
        found = self._select(species, clause.format("<=", "DESC"), confidence, OFFERS)
        found += self._select(species, clause.format(">", "ASC"), confidence, OFFERS)
        return self._rows(sorted(found, key=lambda one: abs(one[0] - confidence))[:OFFERS])


def offers(pool: Pool) -> Iterator[Offer]:
    """A few unchecked detections of each species, the most instructive first. Ask again after each verdict.

    Species that were never checked come first, and of those the rarest, which are the likeliest to be false.
    """
    checked = defaultdict[str, _Checked](lambda: _Checked([], [], []))
    where, values = pool.selection.of_time_and_site()
    query = f"""SELECT scientific_name, verdict, confidence FROM detections
        WHERE verdict IS NOT NULL AND {_UNDAMAGED} AND {where}"""
    for name, verdict, confidence in pool.history.db.execute(query, values):
        right, wrong, unsure = checked[name]
        {"right": right, "unsure": unsure}.get(verdict, wrong).append(confidence)
    sizes = pool.sizes()

    def rank(name: str) -> tuple[bool, float, str]:
        past = checked[name]
        return (True, -past.worth(sizes[name]), name) if past.total else (False, sizes[name], name)

    for name in sorted(sizes, key=rank):
        past = checked[name]
        if past.total % RANDOM_EVERY == RANDOM_EVERY - 1:
            for row in pool.in_turn(name, random.Random(past.total).randrange(sizes[name])):
                yield Offer(row, "Picked at random, to learn how often this species is right.")
        confidence, reason = _most_telling(past)
        yield from (Offer(row, reason) for row in pool.nearest(name, confidence))


def _most_telling(past: _Checked) -> tuple[float, str]:
    """The confidence at which a species' next verdict says most, and why."""
    if not past.total:
        return 1, "This species has not been checked yet, and this is its best detection."
    if not past.right:
        return 1, "None of this species has been confirmed yet, and this is the best that is left."
    if not past.wrong:
        return 0, "This species has been right so far, and this is its weakest detection."
    turn = (median(past.right) + median(past.wrong)) / 2
    return turn, "At about this confidence, this species turns from wrong to right."
