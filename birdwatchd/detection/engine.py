"""The engine: blocks of samples in, events out. It has no clock, thread or I/O of its own."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from birdwatchd.detection.bandwidth import BandMeter
from birdwatchd.detection.birdnet.recogniser import BestLook, BirdnetRecogniser
from birdwatchd.detection.birdnet.schedule import LookBudget
from birdwatchd.detection.bouts.decider import Decider
from birdwatchd.detection.candidates import Candidate, Recogniser
from birdwatchd.detection.intake import PIECE_S, Intake, Piece
from birdwatchd.detection.light.recogniser import LightRecogniser, MeanPosterior
from birdwatchd.detection.note_counts import NoteCounter
from birdwatchd.detection.records import Bout, Event
from birdwatchd.detection.scope import EVERYWHERE, Scope
from birdwatchd.models.model import Model
from birdwatchd.tracks.binding import Floats

RING_S = 20
BIRDNET_PIECE_S, BIRDNET_RING_S = 2, 6  # the second holds a piece and a window, and a little more


def piece_s(model: Model) -> int:
    """The longest block that is of use. A light model scores many segments at once; BirdNET needs the memory."""
    return BIRDNET_PIECE_S if model.birdnet else PIECE_S


class Engine:
    """Gives the same events however its audio is cut into blocks.

    `ranking` makes it keep what `scores` needs. `exact` turns off the shortcuts, as the reference for them.
    """

    def __init__(
        self,
        model: Model,
        rate: float,
        scope: Scope = EVERYWHERE,
        *,
        ranking: bool = False,
        exact: bool = False,
    ) -> None:
        self._model, self._rate, self._exact = model, rate, exact
        self._decider = Decider(model, scope)
        self._ranking = (BestLook if model.birdnet else MeanPosterior)(model) if ranking else None
        self._samples, self._origin_s = 0, 0.0
        self._intake: Intake | None = None  # outlives its run, until the next begins
        self._recogniser: Recogniser | None = None
        self.budget = LookBudget()
        self.keeps_audio = False  # for `audio`
        self._notes, self._band = NoteCounter(), BandMeter(rate)
        # For plots and benchmarks.
        self.on_piece: Callable[[Piece], None] | None = None
        self.on_candidate: Callable[[Candidate], None] | None = None

    @property
    def position_s(self) -> float:
        return self._samples / self._rate

    @property
    def top_hz(self) -> float:
        """The highest pitch that the last seconds of audio carried, up to bandwidth.FULL_HZ."""
        return self._band.top_hz()

    def process(self, samples: Floats) -> list[Event]:
        """Takes mono samples at the engine's rate."""
        if self._recogniser is None:
            self._begin()
        assert self._intake
        self._samples += len(samples)
        self._intake.keep(RING_S if self.keeps_audio else BIRDNET_RING_S if self._model.birdnet else 0)
        return [one for piece in self._intake.process(samples) for one in self._decide(piece)]

    def flush(self) -> list[Event]:
        """Ends the audio, or marks a gap in it. Nothing that came before counts for what may follow."""
        events = self._decide(self._intake.flush()) if self._intake and self._recogniser else []
        self._recogniser = None
        return events

    def run(self, blocks: Iterable[Floats]) -> Iterator[Bout]:
        """The finished bouts of a whole recording, in the order in which they end."""
        for block in blocks:
            yield from (one for one in self.process(block) if isinstance(one, Bout))
        yield from (one for one in self.flush() if isinstance(one, Bout))

    def open_bouts(self) -> list[Bout]:
        """Those that have passed their limits and not yet ended, as they stand."""
        return self._decider.open_bouts()

    def take_note_counts(self) -> list[tuple[int, int]]:
        """The tracker's notes, whoever sang them, in each minute of the engine's audio that is over.

        After `flush`, the last minute is given as far as it went, and its rest may follow under the same number.
        """
        return self._notes.take(self.position_s, ended=self._recogniser is None)

    def rank(self, blocks: Iterable[Floats]) -> dict[str, float]:
        """The `scores` of a whole recording, with no work spent on detections."""
        self._decider.silent = True
        for _ in self.run(blocks):
            pass
        return self.scores()

    def _begin(self) -> None:
        model, ranking, self._origin_s = self._model, self._ranking, self.position_s
        self._intake, self._band = Intake(self._rate, model.tracker, piece_s(model)), BandMeter(self._rate)
        if model.birdnet:
            assert not isinstance(ranking, MeanPosterior)
            self._recogniser = BirdnetRecogniser(model, self._intake, self.budget, ranking, self._exact)
        else:
            assert not isinstance(ranking, BestLook)
            self._recogniser = LightRecogniser(model, ranking, self._exact)
        self._recogniser.listen_for(self._decider.shares)
        self._decider.start(self._recogniser, self._origin_s)

    def _decide(self, piece: Piece) -> list[Event]:
        assert self._recogniser
        if self.on_piece:
            self.on_piece(piece)
        self._band.add(piece)
        self._notes.add(piece.segments, self._origin_s)
        candidates = self._recogniser.process(piece, self._decider.wants)
        return self._decider.decide(map(self._observed, candidates), piece.last)

    def _observed(self, candidate: Candidate) -> Candidate:
        candidate = self._band.doubted(candidate)
        if self.on_candidate:
            self.on_candidate(candidate)
        return candidate

    def reconfigure(self, model: Model, scope: Scope) -> list[Event]:
        """With the same model the bouts go on. Another one ends them, and they are returned."""
        if model is self._model:
            self._decider.set_scope(scope)
            if self._recogniser:
                self._recogniser.listen_for(self._decider.shares)
            return []
        decider = Decider(model, scope)
        events = self.flush()
        decider.count = self._decider.count
        self._model, self._decider = model, decider
        return events

    def scores(self) -> dict[str, float]:
        """Each species' log odds in all the audio so far. Empty if there was nothing to score."""
        assert self._ranking
        scores = self._ranking.scores()
        return {} if scores is None else self._decider.named(scores)

    def audio(self, start_s: float, end_s: float) -> Floats:
        """As much of that span as the ring holds, and none from before the last gap, at FULL_RATE."""
        if self._intake is None:
            return np.empty(0, np.float32)
        return self._intake.audio(start_s - self._origin_s, end_s - self._origin_s)
