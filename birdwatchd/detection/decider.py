"""Turns the candidates that pass their limits into detections, one for each species and bout."""

from collections.abc import Iterable

from birdwatchd.detection.candidates import Candidate
from birdwatchd.detection.records import Alert
from birdwatchd.detection.scope import Scope
from birdwatchd.models.model import Model


class Decider:
    def __init__(self, model: Model, scope: Scope) -> None:
        self._model = model
        self.silent = False  # wants no candidates at all
        self._count = 0
        self.start(0)
        self.set_scope(scope)

    def set_scope(self, scope: Scope) -> None:
        """Raises UsageError for a target or a language that the model lacks."""
        model = self._model
        self._species, self._targets = model.species_in(scope.language), scope.target_rows(model)
        self.shares, self._scope = scope.shares(model), scope

    def start(self, origin_s: float) -> None:
        """Begins a run of unbroken audio, from whose start its candidates are timed."""
        self._origin_s = origin_s
        self._reported: dict[int, int] = {}  # the last bout of each species

    def listens_for(self, species: int) -> bool:
        everything = self._scope.targets is None or self._scope.others
        return self.shares[species] > 0 if everything else species in self._targets

    def wants(self, species: int, bout: int) -> bool:
        return not self.silent and self.listens_for(species) and self._reported.get(species) != bout

    def decide(self, candidates: Iterable[Candidate]) -> list[Alert]:
        detections = []
        for one in candidates:
            if self.wants(one.species, one.bout) and self._passes(one):
                self._reported[one.species] = one.bout
                self._count += 1
                detections.append(self.describe(one))
        return detections

    def _passes(self, candidate: Candidate) -> bool:
        least, threshold = self._scope.min_confidence, None
        if least is None and (target := self._targets.get(candidate.species)):
            least, threshold = target.min_confidence, target.threshold
        if least is None:
            least = self._species[candidate.species].min_confidence if threshold is None else 0
        return candidate.confidence >= least and (threshold is None or round(candidate.score, 2) >= threshold)

    def describe(self, candidate: Candidate) -> Alert:
        extent = candidate.extent()
        return Alert(
            species=self._species[candidate.species],
            model=self._model.id,
            start_s=round(self._origin_s + extent.start_ms / 1000, 3),
            end_s=round(self._origin_s + extent.end_ms / 1000, 3),
            confidence=candidate.confidence,
            score=round(candidate.score, 2),
            low_hz=extent.low_hz,
            high_hz=extent.high_hz,
            notes=extent.notes,
            birdnet_confidence=candidate.birdnet_confidence,
            number=self._count,
        )

    def named(self, scores: Iterable[float]) -> dict[str, float]:
        """The scores of the species that are listened for, by scientific name."""
        rows = zip(self._species, scores, self.shares.tolist(), strict=True)
        return {one.scientific_name: round(float(score), 4) for one, score, share in rows if share}
