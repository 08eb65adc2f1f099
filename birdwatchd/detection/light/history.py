"""The last phrases, and what they say about whose each note was."""

import math
from collections import deque

import numpy as np

from birdwatchd.detection.candidates import Evidence
from birdwatchd.detection.light.phrases import Phrase
from birdwatchd.detection.sounds import CONTEXT_MS, join_sounds
from birdwatchd.tracks.binding import Ints

LOOK_VOTE, EVEN_POSTERIOR, MOST_VOTE = 1.0, 0.15, 3


class History:
    def __init__(self) -> None:
        self.phrases: deque[Phrase] = deque()

    def forget(self, now_ms: int) -> None:
        while self.phrases and self.phrases[0].end_ms < now_ms - CONTEXT_MS:
            self.phrases.popleft()

    def evidence(self, bird: int, now_ms: int) -> Evidence:
        """`bird` is a class of the element model."""
        phrases = [one for one in self.phrases if now_ms - CONTEXT_MS <= one.end_ms <= now_ms]
        tracks = np.concatenate([one.tracks[:, bird] for one in phrases])
        looks = np.array([np.nan if one.look is None else one.look[bird] for one in phrases], np.float32)
        looks = looks.repeat([len(one.sounds) for one in phrases])
        even = math.log(EVEN_POSTERIOR)
        votes = tracks - even + LOOK_VOTE * np.nan_to_num(looks - even)

        def elements(rows: Ints) -> list[int | None]:
            return np.concatenate([one.elements[:, bird] for one in phrases])[rows].tolist()

        sounds = join_sounds([one.sounds for one in phrases])
        return Evidence(sounds, votes.clip(-MOST_VOTE, MOST_VOTE), elements)
