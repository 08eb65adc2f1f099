"""The engine: blocks of samples in, detections out. It has no clock, thread or I/O of its own."""

from collections.abc import Sequence

from birdwatchd.detection.decider import Decider
from birdwatchd.detection.phrases import PhraseScorer
from birdwatchd.detection.records import Detection
from birdwatchd.models.model import Model
from birdwatchd.models.species import Target
from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats


class Engine:
    """Gives the same detections however its audio is cut into blocks. No `targets` means all species."""

    def __init__(self, model: Model, rate: float, targets: Sequence[Target] | None = None) -> None:
        self._model, self._rate = model, rate
        self._scorer, self._decider = PhraseScorer(model, rate), Decider(model, targets)
        self._samples = 0

    @property
    def position_s(self) -> float:
        return self._samples / self._rate

    def process(self, samples: Floats) -> list[Detection]:
        """Takes mono samples at the engine's rate."""
        self._samples += len(samples)
        return self._decider.decide(self._scorer.process(samples))

    def flush(self) -> list[Detection]:
        """Closes the open segments and the bout, at the end of the audio or at a gap. More may follow."""
        detections = self._decider.decide(self._scorer.flush())
        self._decider.close()
        return detections

    def reconfigure(self, model: Model, targets: Sequence[Target] | None) -> list[Detection]:
        """With the same model the bout goes on. Another one ends it, and its detections are returned."""
        if model.id == self._model.id:
            self._decider.set_targets(targets)
            return []
        decider = Decider(model, targets)
        detections = self.flush()
        self._scorer.use(model)
        self._model, self._decider = model, decider
        return detections

    def audio(self, start_s: float, end_s: float) -> Floats:
        """As much of that span as the ring buffer holds, at RATE."""
        return self._scorer.ring.read(round(start_s * RATE), round(end_s * RATE))
