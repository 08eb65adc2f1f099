"""Takes BirdNET's looks, and weighs what they show."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from birdwatchd.detection.birdnet.history import History, Look
from birdwatchd.detection.birdnet.schedule import WINDOW_MS, LookBudget, Schedule
from birdwatchd.detection.birdnet.triggers import Triggers
from birdwatchd.detection.birdnet.window import Window
from birdwatchd.detection.candidates import Candidate, Evidence, Extent, Wanted, confidence_of
from birdwatchd.detection.intake import Intake, Piece
from birdwatchd.detection.scores import t_norm
from birdwatchd.detection.sounds import Sound
from birdwatchd.models.birdnet.look import without_noise
from birdwatchd.models.lessons import trace_of
from birdwatchd.models.model import BIRDNET_MIN_CONFIDENCE, Model
from birdwatchd.models.pitches import sings_low
from birdwatchd.tracks.binding import Floats

# The log odds that a species is there, from its cues, as `python benchmarks/field.py --fit` finds them on clips of
# passive recorders. Those are too short to settle `elements` and `earlier`, which near recordings helped choose.
CUES = ("logit", "share", "rival", "burst", "elements", "earlier", "constant")
LOGIT, SHARE, RIVAL, BURST, ELEMENTS, EARLIER, CONSTANT = range(len(CUES))
CUE_WEIGHTS = np.array([0.88, 0.83, -0.21, 0.91, 1.1, 1.35, 1.5], np.float32)
SHORTLIST, LEAST_LOG_ODDS = 12, -4  # the species that become candidates, with all their cues
# BirdNET averages a short call away. A burst is what a soft maximum over the columns of a window adds to that.
SHARPNESS, MOST_BURST = 0.25, 1.5
FUSED_FROM, FUSED_UNTIL = 0.25, 0.92  # confidences between which the element model is worth asking
POSSIBLE, SURE = 0.3, 0.85  # confidences between which more looks can change the answer
NEWS_STEP, NEWS_MS = 0.03, 180_000  # a look is news if it beats a species' best, which fades in this time
# The time in which an earlier look fades. If it is longer, a weak likeness that keeps coming, such as that of
# waves to a swan, adds up to a bird.
EARLIER_MS = 10_000
LATELY_SURE = 0.75  # a bird whose best is still over this was surely heard within the last minute
MIN_WINDOW_MS = 250
LOW_LEEWAY = 4  # the logits that a low singer may lose when all above its song is hidden
CLAIMING, CLAIMING_LOGIT = BIRDNET_MIN_CONFIDENCE, 3  # of a species that was added


class BestLook:
    """Each species' highest log odds."""

    def __init__(self, model: Model) -> None:
        self._best = np.full(len(model.index), -np.inf, np.float32)

    def add(self, rows: np.ndarray, log_odds: Floats) -> None:
        self._best[rows] = np.maximum(self._best[rows], log_odds)

    def scores(self) -> Floats | None:
        return self._best if np.isfinite(self._best).any() else None


@dataclass
class _Past:
    """What the looks have said of a species. It fades."""

    last_ms: int
    best: float = 0  # the highest confidence
    earlier: float = 0  # the sum of what each look gave alone


class BirdnetRecogniser:
    def __init__(
        self, model: Model, intake: Intake, budget: LookBudget, ranking: BestLook | None, exact: bool
    ) -> None:
        assert model.birdnet
        self._model, self._look, self._intake = model, model.birdnet, intake
        self._budget, self._ranking = budget, ranking
        self._triggers, self._schedule = Triggers(), Schedule(exact)
        self._sounds: deque[Sound] = deque()
        self._history = History(model)
        self._past: dict[int, _Past] = {}
        self.known_ms = 0
        self._pitches: dict[int, float] = {}  # at which each species has been heard

    def listen_for(self, shares: Floats) -> None:
        self._rows = np.flatnonzero(shares)
        self._log_shares = np.log(shares[self._rows])
        # Species that were added come last. They bear on BirdNET's own only where they claim the sound.
        self._first_added = len(shares) - self._look.added
        self._own = int(self._rows.searchsorted(self._first_added))

    def process(self, piece: Piece, wanted: Wanted) -> Iterator[Candidate]:
        schedule, sounds = self._schedule, self._triggers.process(piece)
        self._history.forget(self.known_ms)
        self._history.add(sounds, piece.segments)
        for sound in sounds:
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
        self.known_ms = self._triggers.known_ms

    def evidence(self, species: int, now_ms: int, anchor: Extent) -> Evidence:
        return self._history.evidence(species, now_ms, anchor)

    def _window(self, end_ms: int) -> Window | None:
        start_ms = max(end_ms - WINDOW_MS, 0)
        samples = self._intake.audio(start_ms / 1000, end_ms / 1000)
        if end_ms < MIN_WINDOW_MS or not len(self._rows) or not (samples := without_noise(samples)).any():
            return None
        self._budget.looks += 1
        sounds = [one for one in self._sounds if one.end_ms > start_ms]
        segments, _ = self._history.segments(start_ms)
        return Window(self._model, start_ms, end_ms, self._look.draw(samples), sounds, segments)

    def _take_look(self, end_ms: int, wanted: Wanted) -> Iterator[Candidate]:
        if self._schedule.promise < self._budget.least_promise:
            self._budget.skipped += 1
            self._schedule.skip()
            return
        window = self._window(end_ms)
        news = bird = doubt = False
        for candidate in self._judge(window) if window else ():
            past, confidence = self._past[candidate.species], candidate.confidence
            if confidence >= (POSSIBLE if candidate.species < self._first_added else CLAIMING):
                fresh = past.best < SURE and confidence > past.best + NEWS_STEP
                past.best = max(past.best, confidence)
                bird, news = bird or past.best >= SURE, news or fresh
                doubt = doubt or (fresh and confidence < SURE)
            if wanted(candidate.species):
                yield candidate
        self._schedule.done(end_ms, news=news, bird=bird, doubt=doubt)

    def _judge(self, window: Window) -> Iterator[Candidate]:
        embedding = window.embeddings.mean(0)
        (logits,) = self._look.logits([embedding], self._rows)
        cues = np.zeros((len(logits), len(CUES)), np.float32)
        own, added = logits[: self._own], logits[self._own :]
        best = max([own.max(initial=-np.inf), *added[added > CLAIMING_LOGIT]])
        cues[:, LOGIT], cues[:, SHARE], cues[:, RIVAL] = logits, self._log_shares, (best - logits).clip(min=0)
        cues[:, CONSTANT] = 1
        shifts = self._model.shifts(embedding)[self._rows] if self._model.lessons else np.zeros_like(logits)
        alone = cues @ CUE_WEIGHTS + shifts
        hopeful = np.flatnonzero(alone > LEAST_LOG_ODDS - MOST_BURST)
        hopeful = hopeful[np.argsort(-alone[hopeful], kind="stable")[:SHORTLIST]]
        columns = self._look.logits(window.embeddings, self._rows[hopeful]) - logits[hopeful]
        cues[hopeful, BURST] = np.minimum(np.log(np.exp(SHARPNESS * columns).mean(0)) / SHARPNESS, MOST_BURST)
        alone = cues @ CUE_WEIGHTS + shifts
        for at in hopeful[(alone[hopeful] > 0) & (logits[hopeful] < 0)].tolist():
            # In a chorus BirdNET hears a trace of a Cuckoo in a thrush, and only its commonness would pass it.
            if sings_low(self._look.classes[row := int(self._rows[at])]):
                cues[at, LOGIT] = min(window.low_logit(row) + LOW_LEEWAY, logits[at])
                alone[at] = cues[at] @ CUE_WEIGHTS + shifts[at]
        listed = hopeful[alone[hopeful] > LEAST_LOG_ODDS].tolist()
        for at in listed:
            row, confidence = int(self._rows[at]), confidence_of(alone[at])
            cues[at, EARLIER] = self._follow(row, window.end_ms, confidence)
            if FUSED_FROM <= confidence_of(cues[at] @ CUE_WEIGHTS + shifts[at]) < FUSED_UNTIL:
                cues[at, ELEMENTS] = window.element_cue(row)
        log_odds = cues @ CUE_WEIGHTS + shifts
        if self._ranking:
            self._ranking.add(self._rows, log_odds)
        timing = alone[hopeful, None] + columns.T
        self._history.add_look(Look(window.start_ms, window.end_ms, self._rows[hopeful].tolist(), timing))
        scores = t_norm(logits) if listed and len(logits) > 2 else np.zeros(len(logits))
        if listed and len(added) and len(own) > 2:
            scores[: self._own] = t_norm(own)
        for at in listed:
            row = int(self._rows[at])
            yield Candidate(
                species=row,
                at_ms=window.end_ms,
                confidence=confidence_of(log_odds[at]),
                score=float(scores[at]),
                cues=cues[at],
                extent=partial(window.extent, row, self._pitches),
                embedding=trace_of(embedding, log_odds[at] - shifts[at], self._model.network_mark),
                birdnet_confidence=confidence_of(logits[at]),
            )

    def _follow(self, species: int, now_ms: int, confidence: float) -> float:
        """Adds a look to the species' past. Returns the cue of the looks before it."""
        past = self._past.setdefault(species, _Past(now_ms))
        pause_ms = now_ms - past.last_ms
        earlier = past.earlier * math.exp(-pause_ms / EARLIER_MS)
        past.best *= math.exp(-pause_ms / NEWS_MS)
        past.last_ms, past.earlier = now_ms, earlier + confidence
        return min(max(earlier, past.best if past.best > LATELY_SURE else 0), 1)
