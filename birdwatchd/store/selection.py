"""Which detections a query is about, and that as SQL."""

from datetime import datetime
from typing import Any, NamedTuple

from birdwatchd.store.records import UNDATED, Verdict, to_ms
from birdwatchd.store.schema import QUARTER_MS


class Condition(NamedTuple):
    sql: str
    values: list[Any]


class Selection(NamedTuple):
    """Rows that were judged wrong are left out, unless `verdicts` asks for them."""

    species: tuple[str, ...] | None = None  # scientific names; None for all
    since: datetime | None = None
    until: datetime | None = None  # exclusive. With either bound, rows that have no time are left out.
    min_confidence: float = 0
    site: str | None = None
    verdicts: tuple[Verdict | None, ...] | None = None  # None among them: those not yet judged
    max_confidence: float | None = None

    def of_detections(self) -> Condition:
        verdicts = self.verdicts or ()
        species = "coalesce(species, scientific_name)" if "wrong" in verdicts else "species"
        judged = _among("verdict", tuple(filter(None, verdicts)))
        return _all(
            self.species is not None and _among(species, self.species),
            self.verdicts is None and Condition("+species IS NOT NULL", []),
            self.verdicts is not None and None not in verdicts and judged,
            None in verdicts and Condition(f"(verdict IS NULL OR {judged.sql})", judged.values),
            self.min_confidence and Condition("confidence >= ?", [self.min_confidence]),
            self.max_confidence is not None and Condition("confidence <= ?", [self.max_confidence]),
            self.of_time_and_site(),
        )

    def of_time_and_site(self, column: str = "start", unit_ms: int = 1) -> Condition:
        return _all(
            self.since and Condition(f"{column} >= ?", [max(1, to_ms(self.since) // unit_ms)]),
            self.until and Condition(f"{column} < ?", [to_ms(self.until) // unit_ms]),
            self.until and not self.since and Condition(f"{column} > ?", [UNDATED]),
            self.site is not None and Condition("site = ?", [self.site]),
        )

    def tallies(self) -> Condition:
        """A table of species, quarter, bouts and songs. The stored sums serve wherever they can."""
        is_whole = not any(to_ms(bound) % QUARTER_MS for bound in (self.since, self.until))
        if is_whole and not self.min_confidence and self.verdicts is None and self.max_confidence is None:
            species = self.species is not None and _among("species", self.species)
            where, values = _all(species, self.of_time_and_site("quarter", QUARTER_MS))
            return Condition(f"(SELECT * FROM tallies WHERE {where})", values)
        where, values = self.of_detections()
        fields = f"coalesce(species, scientific_name) AS species, start / {QUARTER_MS} AS quarter, 1 AS bouts"
        return Condition(f"(SELECT {fields}, songs FROM detections WHERE {where})", values)


def _among(column: str, values: tuple[Any, ...]) -> Condition:
    return Condition(f"{column} IN ({', '.join('?' * len(values))})", list(values))


def _all(*conditions: object) -> Condition:
    given = [one for one in conditions if isinstance(one, Condition)]
    return Condition(" AND ".join(one.sql for one in given) or "1", [v for one in given for v in one.values])


EVERYTHING = Selection()
