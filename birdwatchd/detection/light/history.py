"""The last phrases, and what they say about whose each note was."""

import math
from collections import deque

import numpy as np

from birdwatchd.detection.candidates import Evidence
from birdwatchd.detection.light.phrases import Phrase
from birdwatchd.detection.sounds import CONTEXT_MS, join_sounds
from birdwatchd.tracks.binding import Ints

EVEN_POSTERIOR, MOST_VOTE = 0.08, 3  # a note at the first has no vote from its track
# The looks that follow a note within LOOK_MS vote too, the sooner ones more.
LOOK_MS, LOOK_VOTE, EVEN_LOOK = 2500, 0.5, 0.15
# A bird may be poorly known to the model. So all votes rise if this quantile of them is under a clear one.
OWN_QUANTILE, CLEAR_VOTE, RISE = 0.7, 2, 0.5
SLIGHT = 0.05  # keeps a note that no look covers, or that one denies, from counting without bounds


class History:
    def __init__(self) -> None:
        self.phrases: deque[Phrase] = deque()

    def forget(self, now_ms: int) -> None:
        while self.phrases and self.phrases[0].end_ms < now_ms - CONTEXT_MS:
            self.phrases.popleft()

    def evidence(self, bird: int, now_ms: int) -> Evidence:
        """`bird` is a class of the element model."""
        phrases = [one for one in self.phrases if now_ms - CONTEXT_MS <= one.end_ms <= now_ms]
        sounds = join_sounds([one.sounds for one in phrases])
        tracks = np.concatenate([one.tracks for one in phrases])
        own = tracks[:, bird].copy()
        tracks[:, bird] = -np.inf
        after_ms = [one.end_ms for one in phrases if one.look is not None] - sounds["known_ms"][:, None]
        reach = (after_ms >= 0) * np.maximum(1 - after_ms / LOOK_MS, 0)
        looks = np.exp([one.look[bird] for one in phrases if one.look is not None]) / EVEN_LOOK
        presence = (reach @ looks + SLIGHT) / (reach.sum(1) + SLIGHT)
        votes = own - math.log(EVEN_POSTERIOR) - np.exp(tracks.max(1)) + LOOK_VOTE * np.log(presence + SLIGHT)
        votes += RISE * max(CLEAR_VOTE - np.sort(votes)[int(OWN_QUANTILE * len(votes))], 0)

        def elements(rows: Ints) -> list[int | None]:
            return np.concatenate([one.elements[:, bird] for one in phrases])[rows].tolist()

        return Evidence(sounds, votes.clip(-MOST_VOTE, MOST_VOTE).astype(np.float32), elements)
