"""In an extended model, a bird that was taught later takes its sound from those of earlier generations."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from birdwatchd.detection.candidates import Candidate
from birdwatchd.detection.light.singers import EVIDENCE_MS, Singer

# A bird seldom passes its limit with its first phrase. While it may yet, an older one waits for its sound.
POSSIBLE, WAIT_MS = 0.3, 3000


class _Segments:
    """Those that some singers hold."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[int, np.ndarray]] = {}  # by the phrase's end: a generation, and a mask

    def add(self, singer: Singer, generation: int) -> None:
        parts = np.split(singer.own, np.cumsum([len(one.weights) for one in singer.phrases]))
        oldest_ms = singer.phrases[-1].end_ms - EVIDENCE_MS - WAIT_MS
        self._held = {end_ms: claim for end_ms, claim in self._held.items() if end_ms > oldest_ms}
        for phrase, own in zip(singer.phrases, parts, strict=False):
            first, mask = self._held.get(phrase.end_ms, (generation, own))
            self._held[phrase.end_ms] = min(first, generation), mask | own

    def cover(self, singer: Singer, generation: int) -> bool:
        """Whether newer generations hold most of this singer's sound."""
        taken = []
        for phrase in singer.phrases:
            by, mask = self._held.get(phrase.end_ms, (generation, False))
            taken.append(phrase.weights * mask * (by < generation))
        weights = np.concatenate([phrase.weights for phrase in singer.phrases])
        return bool(2 * np.concatenate(taken) @ singer.own > weights @ singer.own)


class Claims:
    """Candidates go through it in order. They come out unchanged, if sometimes late, unless they are taken."""

    def __init__(self) -> None:
        self._sure, self._possible = _Segments(), _Segments()
        self._waiting: deque[tuple[Candidate, tuple[Singer, int] | None]] = deque()

    def claim(self, singer: Singer, generation: int, confidence: float, limit: float) -> None:
        if confidence >= limit:
            self._sure.add(singer, generation)
        if confidence >= POSSIBLE:
            self._possible.add(singer, generation)

    def is_taken(self, singer: Singer, generation: int) -> bool:
        return generation > 0 and self._sure.cover(singer, generation)

    def offer(self, candidate: Candidate, singer: Singer, generation: int) -> None:
        is_contested = generation > 0 and self._possible.cover(singer, generation)
        self._waiting.append((candidate, (singer, generation) if is_contested else None))

    def release(self, now_ms: float) -> Iterator[Candidate]:
        """Once every phrase up to that time has been judged, and none after it."""
        while self._waiting:
            candidate, contested = self._waiting[0]
            is_taken = contested and self.is_taken(*contested)
            if contested and not is_taken and now_ms < candidate.at_ms + WAIT_MS:
                return
            self._waiting.popleft()
            if not is_taken:
                yield candidate

    def settled(self, now_ms: int) -> int:
        """Up to when nothing waits."""
        return self._waiting[0][0].at_ms - 1 if self._waiting else now_ms
