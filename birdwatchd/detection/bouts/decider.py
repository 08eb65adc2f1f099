"""Gathers candidates into bouts, and tells of those that pass their limits: at once, and when they end."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from birdwatchd.detection.bouts.open_bout import UNCONFIRMED_MS, OpenBout
from birdwatchd.detection.candidates import Candidate, Extent, Recogniser
from birdwatchd.detection.records import Alert, Bout, Encore, Event
from birdwatchd.detection.scope import Scope
from birdwatchd.models.model import Model

ENCORE_PAUSE_MS = 4000
_DUE = attrgetter("due_ms")


class Decider:
    def __init__(self, model: Model, scope: Scope) -> None:
        self._model = model
        self.count = 0  # of the bouts that have passed
        self.silent = False  # wants no candidates at all
        self._open: dict[int, OpenBout] = {}
        self.set_scope(scope)

    def set_scope(self, scope: Scope) -> None:
        """Raises UsageError for a target or a language that the model lacks."""
        model = self._model
        self._species, self._targets = model.species_in(scope.language), scope.target_rows(model)
        self.shares, self._scope = scope.shares(model), scope

    def start(self, recogniser: Recogniser, origin_s: float = 0) -> None:
        """Begins a run of unbroken audio, from whose start its candidates are timed."""
        self._recogniser, self._origin_s = recogniser, origin_s
        # For each species: where its last bout ended, when one that passed was cut, and when it last counted.
        self._floors: dict[int, int] = {}
        self._cuts: dict[int, int] = {}
        self._counted: dict[int, int] = {}

    def wants(self, species: int) -> bool:
        everything = self._scope.targets is None or self._scope.others
        return not self.silent and (self.shares[species] > 0 if everything else species in self._targets)

    def decide(self, candidates: Iterable[Candidate], last: bool = False) -> list[Event]:
        """Takes all that the recogniser has for now. With `last`, its audio has ended."""
        events: list[Event] = []
        for one in candidates:
            events += self._review(one.at_ms - 1)
            events += self._add(one)
        now_ms = self._recogniser.known_ms
        events += self._review(now_ms)
        for bout in list(self._open.values()) if last else ():
            bout.review(now_ms, last=True)
            events += self._close(bout)
        return events

    def _review(self, until_ms: int) -> list[Bout]:
        ended = []
        while self._open and (bout := min(self._open.values(), key=_DUE)).due_ms <= until_ms:
            now_ms = bout.due_ms
            if bout.review(now_ms):
                ended += self._close(bout)
                if bout.cut and bout.number is not None:
                    self._cuts[bout.species] = now_ms
        return ended

    def _close(self, bout: OpenBout) -> list[Bout]:
        del self._open[bout.species]
        self._floors[bout.species] = bout.last_ms if bout.followed else bout.held_ms
        return [] if bout.number is None else [self._record(bout)]

    def _add(self, one: Candidate) -> list[Event]:
        species, passes = one.species, self._passes(one)
        if species not in self._open:
            self._open[species] = OpenBout(one, self._floors.get(species, 0), self._recogniser)
        bout = self._open[species]
        extent = bout.add(one, passes)
        if one.confidence >= self._species[species].min_confidence:  # the model's own limit, whichever is set
            bout.traces.add(one.embedding)
        if not passes:
            return []
        if bout.number is None:
            bout.number = self.count = self.count + 1
            self._counted[species] = one.at_ms
            continued = species in self._cuts and one.at_ms - self._cuts.pop(species) < UNCONFIRMED_MS
            fields = self._fields(one, extent or one.extent(False))
            return [Alert(**fields, number=bout.number, continued=continued)]
        pause = self._scope.encores and bout.pause_before(one.at_ms)
        if pause and pause[1] > max(pause[0] + ENCORE_PAUSE_MS, self._counted[species]):
            self._counted[species] = one.at_ms
            return [Encore(self._species[species], bout.number, self._seconds(pause[1]))]
        return []

    def _passes(self, candidate: Candidate) -> bool:
        least, threshold = self._scope.min_confidence, None
        if least is None and (target := self._targets.get(candidate.species)):
            least, threshold = target.min_confidence, target.threshold
        if least is None:
            least = self._species[candidate.species].min_confidence if threshold is None else 0
        return candidate.confidence >= least and (threshold is None or round(candidate.score, 2) >= threshold)

    def _seconds(self, ms: int) -> float:
        return round(self._origin_s + ms / 1000, 3)

    def _fields(self, evidence: Candidate | OpenBout, extent: Extent) -> dict[str, Any]:
        return {
            "species": self._species[evidence.species],
            "model": self._model.id,
            "start_s": self._seconds(extent.start_ms),
            "end_s": self._seconds(extent.end_ms),
            "confidence": evidence.confidence,
            "score": round(evidence.score, 2),
            "low_hz": extent.low_hz,
            "high_hz": extent.high_hz,
            "notes": extent.notes,
            "birdnet_confidence": evidence.birdnet_confidence,
        }

    def _record(self, bout: OpenBout, now_ms: int | None = None) -> Bout:
        extent, songs = bout.record(now_ms)
        embedding = bout.traces.packed()
        return Bout(**self._fields(bout, extent), number=bout.number or 0, songs=songs, embedding=embedding)

    def open_bouts(self) -> list[Bout]:
        passed = [bout for bout in self._open.values() if bout.number is not None]
        return [self._record(bout, self._recogniser.known_ms) for bout in passed]

    def named(self, scores: Iterable[float]) -> dict[str, float]:
        """The scores of the species that are listened for, by scientific name."""
        rows = zip(self._species, scores, self.shares.tolist(), strict=True)
        return {one.scientific_name: round(float(score), 4) for one, score, share in rows if share}
