"""Takes BirdNET's looks, and weighs what they show."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from birdwatchd.detection.birdnet.schedule import WINDOW_MS, LookBudget, Schedule
from birdwatchd.detection.birdnet.triggers import Sound, Triggers
from birdwatchd.detection.birdnet.window import Window
from birdwatchd.detection.candidates import MAX_BOUT_MS, Candidate, Wanted, confidence_of
from birdwatchd.detection.intake import Intake, Piece
from birdwatchd.detection.scores import t_norm
from birdwatchd.models.birdnet.look import without_noise
from birdwatchd.models.elements.frames import MAX_GAP_MS
from birdwatchd.models.model import Model
from birdwatchd.tracks.binding import Floats
from birdwatchd.tracks.segments import NO_SEGMENTS, Segments

# The log odds that a species is there, from its cues. `python benchmarks/field.py --fit` gives these.
CUES = ("logit", "share", "rival", "elements", "earlier", "constant")
CUE_WEIGHTS = np.array([0.98, 0.85, -0.13, 0.5, 0.4, 1.3], np.float32)
SHORTLIST = 12  # species whose cues are worked out in full
SHARPNESS = 0.25  # of the soft maximum over a window's columns: a short call is not averaged away
MIN_CONFIDENCE = 0.02  # of a candidate
POSSIBLE, SURE = 0.2, 0.85  # confidences between which more looks can change the answer
EARLIER_MS = 30_000  # the time in which an earlier look's evidence fades
MAX_PAUSE_MS = 8000  # a longer one ends a species' bout; it is over the spacing of looks and their rests
MIN_WINDOW_MS = 250


class BestLook:
    """Each species' highest log odds."""

    def __init__(self, model: Model) -> None:
        self._best = np.full(len(model.index), -np.inf, np.float32)

    def add(self, rows: np.ndarray, log_odds: Floats) -> None:
        self._best[rows] = np.maximum(self._best[rows], log_odds)

    def scores(self) -> Floats | None:
        return self._best if np.isfinite(self._best).any() else None


@dataclass
class _Bout:
    start_ms: int
    last_ms: int
    confidence: float = 0  # its highest
    earlier: float = 0  # a fading sum of what its looks gave, each alone


class BirdnetRecogniser:
    def __init__(
        self, model: Model, intake: Intake, budget: LookBudget, ranking: BestLook | None, exact: bool
    ) -> None:
        assert model.birdnet
        self._model, self._look, self._intake = model, model.birdnet, intake
        self._budget, self._ranking = budget, ranking
        self._triggers, self._schedule = Triggers(), Schedule(exact)
        self._sounds: deque[Sound] = deque()
        self._segments = NO_SEGMENTS
        self._bouts: dict[int, _Bout] = {}
        self._pitches: dict[int, float] = {}  # at which each species has been heard

    def listen_for(self, shares: Floats) -> None:
        self._rows = np.flatnonzero(shares)
        self._log_shares = np.log(shares[self._rows])

    def process(self, piece: Piece, wanted: Wanted) -> Iterator[Candidate]:
        schedule = self._schedule
        if len(piece.segments):
            oldest_ms = self._triggers.known_ms - WINDOW_MS - 2 * MAX_GAP_MS  # neighbours included
            first = int(self._segments.records["closed"].searchsorted(oldest_ms))
            self._segments = Segments.join(
                [self._segments.between(first, len(self._segments)), piece.segments]
            )
        for sound in self._triggers.process(piece):
            while schedule.due_ms is not None and schedule.due_ms < sound.known_ms:
                yield from self._take_look(schedule.due_ms, wanted)
            schedule.add(sound)
            self._sounds.append(sound)
            while self._sounds[0].known_ms < sound.known_ms - WINDOW_MS:
                self._sounds.popleft()
        while schedule.due_ms is not None and schedule.due_ms <= self._triggers.known_ms:
            yield from self._take_look(schedule.due_ms, wanted)
        if piece.last and (end_ms := schedule.last_look_ms(self._triggers.known_ms)):
            yield from self._take_look(end_ms, wanted)

    def _window(self, end_ms: int) -> Window | None:
        if self._schedule.promise < self._budget.least_promise:
            self._budget.skipped += 1
            return None
        start_ms = max(end_ms - WINDOW_MS, 0)
        samples = self._intake.audio(start_ms / 1000, end_ms / 1000)
        if end_ms < MIN_WINDOW_MS or not len(self._rows) or not (samples := without_noise(samples)).any():
            return None
        self._budget.looks += 1
        sounds = [one for one in self._sounds if one.end_ms > start_ms]
        return Window(self._model, start_ms, end_ms, self._look.draw(samples), sounds, self._segments)

    def _take_look(self, end_ms: int, wanted: Wanted) -> Iterator[Candidate]:
        window = self._window(end_ms)
        news = bird = doubt = False
        for candidate in self._judge(window) if window else ():
            bout = self._bouts[candidate.species]
            possible = candidate.confidence >= POSSIBLE
            bird, news = bird or possible, news or (possible and bout.confidence < SURE)
            bout.confidence = max(bout.confidence, candidate.confidence)
            doubt = doubt or (possible and bout.confidence < SURE)
            if wanted(candidate.species, candidate.bout):
                yield candidate
        self._schedule.done(end_ms, news=news, bird=bird, doubt=doubt)

    def _judge(self, window: Window) -> Iterator[Candidate]:
        (logits,) = self._look.logits([window.embeddings.mean(0)], self._rows)
        cues = np.zeros((len(logits), len(CUES)), np.float32)
        cues[:, 0], cues[:, 1], cues[:, -1] = logits, self._log_shares, 1
        listed = np.argsort(-(cues @ CUE_WEIGHTS), kind="stable")[:SHORTLIST]
        species = self._rows[listed].tolist()
        columns = self._look.logits(window.embeddings, self._rows[listed])
        cues[listed, 0] = np.log(np.exp(SHARPNESS * columns).mean(0)) / SHARPNESS
        cues[:, 2] = cues[listed, 0].max() - cues[:, 0]
        alone = cues @ CUE_WEIGHTS
        for at, row in zip(listed.tolist(), species, strict=True):
            if (confidence := confidence_of(alone[at])) >= MIN_CONFIDENCE:
                cues[at, 3] = window.element_cue(row) if confidence >= POSSIBLE / 2 else 0
                cues[at, 4] = self._follow(row, window.end_ms, confidence)
        log_odds = cues @ CUE_WEIGHTS
        if self._ranking:
            self._ranking.add(self._rows, log_odds)
        scores = t_norm(cues[:, 0]) if len(cues) > 2 else np.zeros(len(cues))
        for at, row, timing in zip(listed.tolist(), species, columns.T, strict=True):
            if confidence_of(alone[at]) >= MIN_CONFIDENCE:
                yield Candidate(
                    species=row,
                    bout=self._bouts[row].start_ms,
                    confidence=confidence_of(log_odds[at]),
                    score=float(scores[at]),
                    cues=cues[at],
                    extent=partial(window.extent, row, timing, self._pitches),
                    birdnet_confidence=confidence_of(logits[at]),
                )

    def _follow(self, species: int, now_ms: int, confidence: float) -> float:
        """Adds a look to the species' bout, or begins one. Returns the cue of the looks before it."""
        bout = self._bouts.get(species) or _Bout(now_ms, now_ms)
        earlier = bout.earlier * math.exp((bout.last_ms - now_ms) / EARLIER_MS)
        if now_ms - bout.last_ms > MAX_PAUSE_MS or now_ms - bout.start_ms > MAX_BOUT_MS:
            bout = _Bout(now_ms, now_ms)
        bout.last_ms, bout.earlier, self._bouts[species] = now_ms, earlier + confidence, bout
        return min(earlier, 1)
