"""Fits lessons: for each species, kernel logistic regression on top of the log odds that the model gave."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from birdwatchd.models.bundle import Attachment
from birdwatchd.models.lessons import TRACE_EXTRAS, UNIT, Lessons, likeness, placed
from birdwatchd.models.model import Model
from birdwatchd.tracks.binding import Floats
from birdwatchd.training.memory import Exemplars

RECORDED = "recording "  # begins the key of an example that is no verdict
FURTHER = "#"  # in the key of a further look at the same bout, after the id
# The variances of the prior, in log odds: of the correction for one sound, and of that for a whole species.
SOUND_VARIANCE, SPECIES_VARIANCE = 30, 0.5
ENOUGH_FOR_SPECIES = 5  # verdicts: fewer may all be of one false sound, and say nothing about the bird
BIRDNET_REACH = 5  # how far a species' usual embedding lies from the mean of all
WHITENING_FLOOR = 0.05
MOST_OF_SPECIES, MOST_EXAMPLES = 300, 1000  # the listening process holds them all, at 2 kB each
NEWTON_STEPS = 30


class Example(NamedTuple):
    key: str  # the same sound has the same key
    species: str  # scientific name
    trace: Floats
    right: bool

    @staticmethod
    def all_in(model: Model, key: str, species: str, packed: bytes, *, right: bool) -> "list[Example]":
        """One for each trace. None unless the model has the species, and they are whole and from its network."""
        width = model.embedding_size + TRACE_EXTRAS
        if species not in model.index or not model.embedding_size or len(packed) % (2 * width):
            return []
        traces = np.frombuffer(packed, "<f2").reshape(-1, width)
        if (traces[:, -1] != model.network_mark).any() or not np.isfinite(traces).all():
            return []
        return [
            Example(f"{key}{FURTHER}{at}" if at else key, species, one, right)
            for at, one in enumerate(traces)
        ]

    @property
    def log_odds(self) -> float:
        return float(self.trace[-TRACE_EXTRAS])

    def at_log_odds(self, log_odds: float) -> "Example":
        trace = self.trace.copy()
        trace[-TRACE_EXTRAS] = log_odds
        return self._replace(trace=trace)

    @property
    def embedding(self) -> Floats:
        return self.trace[:-TRACE_EXTRAS].astype(np.float32)


def examples_of(model: Model) -> list[Example]:
    """Those that its lessons were fitted to."""
    if not (lessons := model.lessons):
        return []
    names = (lessons.species[owner] for owner in lessons.owners)
    return list(map(Example, lessons.keys, names, lessons.traces.array(), lessons.right))


def _solve(kernel: np.ndarray, prior: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The weights that make `prior + kernel @ weights` the likeliest log odds, by damped Newton steps."""

    def loss(weights: np.ndarray) -> float:
        shifts = kernel @ weights
        return np.logaddexp(0, np.where(right, -1, 1) * (prior + shifts)).sum() + weights @ shifts / 2

    weights = np.zeros(len(right))
    for _ in range(NEWTON_STEPS):
        shifts, before = kernel @ weights, loss(weights)
        chance = (1 + np.tanh((prior + shifts) / 2)) / 2
        slope = chance * (1 - chance)
        step = np.linalg.solve(np.eye(len(right)) + slope[:, None] * kernel, slope * shifts + right - chance)
        step -= weights
        while loss(weights + step) > before + 1e-9:
            step /= 2
        weights += step
        if before - loss(weights) < 1e-3:
            break
    return weights


class _Fit(NamedTuple):
    directions: Floats
    weights: np.ndarray
    offset: float


class LessonFitter:
    def __init__(self, model: Model, exemplars: Exemplars | None) -> None:
        self._model, self._exemplars, self._axes = model, exemplars, None
        self._centres: dict[str, Floats] = {}
        if not model.birdnet:
            assert exemplars is not None
            spread, axes = np.linalg.eigh(np.cov(exemplars.embeddings.astype(np.float32), rowvar=False))
            self._axes = (axes / np.sqrt(spread + WHITENING_FLOOR * spread.mean())).astype(np.float32)

    def _centre(self, name: str) -> Floats:
        """The species' usual embedding. BirdNET keeps no examples, but its last layer points the way."""
        if name not in self._centres:
            if look := self._model.birdnet:
                own = placed(look.row(self._model.index[name]), None)
                self._centres[name] = own * (BIRDNET_REACH / (np.linalg.norm(own) or 1))
            else:
                assert self._exemplars is not None
                column = [bird.scientific_name for bird in self._model.birds].index(name)
                own = self._exemplars.embeddings[self._exemplars.window_columns == column].astype(np.float32)
                self._centres[name] = placed(own.sum(0) / max(len(own), 1), self._axes)
        return self._centres[name]

    def _fit(self, name: str, examples: Sequence[Example]) -> _Fit:
        directions = placed(np.array([one.embedding for one in examples]), self._axes) - self._centre(name)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-9
        is_verdict = np.array([not (one.key.startswith(RECORDED) or FURTHER in one.key) for one in examples])
        shared = is_verdict * SPECIES_VARIANCE * (is_verdict.sum() >= ENOUGH_FOR_SPECIES)
        kernel = SOUND_VARIANCE * likeness(directions @ directions.T) + np.outer(is_verdict, shared)
        prior, right = np.array([one.log_odds for one in examples]), np.array([one.right for one in examples])
        weights = _solve(kernel, prior, right)
        return _Fit(directions, SOUND_VARIANCE * weights, float(shared @ weights))

    def _chosen(self, examples: Iterable[Example]) -> dict[str, list[Example]]:
        """By species. Where they are too many, those that correct most are kept, and the first of equals."""
        groups: dict[str, dict[str, Example]] = defaultdict(dict)
        for one in examples:
            if one.species in self._model.index:
                groups[one.species].setdefault(one.key, one)
        chosen = {}
        for name, group in sorted(groups.items()):
            # Neither kind may crowd out the other: one wrong among a thousand right is the lesson.
            kinds = [[one for one in group.values() if one.right == right] for right in (False, True)]
            wrong = kinds[0][: max(MOST_OF_SPECIES // 2, MOST_OF_SPECIES - len(kinds[1]))]
            chosen[name] = [*wrong, *kinds[1][: MOST_OF_SPECIES - len(wrong)]]
        if sum(map(len, chosen.values())) <= MOST_EXAMPLES:
            return chosen
        weights = np.concatenate([self._fit(name, group).weights for name, group in chosen.items()])
        everything, kept = [one for group in chosen.values() for one in group], defaultdict(list)
        for at in np.sort(np.argsort(-abs(weights), kind="stable")[:MOST_EXAMPLES]):
            kept[everything[at].species].append(everything[at])
        return kept

    def fit(self, examples: Iterable[Example]) -> Lessons | None:
        """The newest examples come first. None if there are none."""
        groups, lessons = self._chosen(examples), self._model.lessons
        if not groups:
            return None
        fits = [self._fit(name, group) for name, group in groups.items()]
        chosen = [one for group in groups.values() for one in group]
        return Lessons(
            origin=lessons.origin if lessons else self._model.id,
            axes=self._axes,
            species=list(groups),
            centres=np.array([self._centre(name) for name in groups], np.float32),
            offsets=np.array([fit.offset for fit in fits], np.float32),
            owners=np.repeat(np.arange(len(groups)), [len(group) for group in groups.values()]),
            directions=np.concatenate([np.rint(fit.directions * UNIT).astype(np.int16) for fit in fits]),
            weights=np.concatenate([fit.weights for fit in fits]).astype(np.float32),
            keys=[one.key for one in chosen],
            right=[one.right for one in chosen],
            traces=Attachment.of(np.array([one.trace for one in chosen])),
        )
