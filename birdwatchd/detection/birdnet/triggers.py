"""The two triggers as one stream of sounds: the tracker's segments, and the onsets of low and harsh sounds."""

import numpy as np

from birdwatchd.detection.intake import Piece
from birdwatchd.detection.sounds import Sound, sounds_of
from birdwatchd.tracks import RATE
from birdwatchd.tracks.onsets import BLOCK, STEP_MS, OnsetDetector

# A click or a raindrop gives three onsets in a row, as a level is the mean of three steps.
MIN_RUN = 4
# A shorter sound counts if it is this clear, and if it lifted the whole spectrum by no more than that.
SHORT_CLARITY, MAX_COMMON_DB = 7, 2
RUMBLE_HZ, RUMBLE_RUN = 250, 6  # under this pitch only bitterns and grouse call, and they take their time
NO_CLARITY, FULL_CLARITY, FULL_WEIGHT = 3.5, 8.5, 0.25  # of one onset, beside a segment's 1

TRACKED_HZ, LOUD_DB, MOST_FOR_LOUD = 1300, 12, 10


class Triggers:
    def __init__(self) -> None:
        self._detector = OnsetDetector()
        self._samples = np.empty(0, np.float32)  # less than a block
        self._blocks = self.segments = 0
        self._early: list[Sound] = []  # segments that closed in those samples
        self.known_ms = 0  # every sound that is known by then has been given

    def process(self, piece: Piece) -> list[Sound]:
        """In the order in which they became known."""
        samples = np.concatenate([self._samples, piece.samples])
        blocks = len(samples) // BLOCK
        self._samples, self._blocks = samples[blocks * BLOCK :].copy(), self._blocks + blocks
        self.known_ms = (self._blocks * BLOCK + piece.last * len(self._samples)) * 1000 // RATE
        sounds = self._early
        if count := len(piece.segments):
            sounds += map(Sound._make, sounds_of(piece.segments, np.arange(count), self.segments).tolist())
            self.segments += count
        for known, start, snr_db, clarity, common_db, hz, low, high, run in self._detector.process(
            samples
        ).tolist():
            lasts = run >= (MIN_RUN if hz > RUMBLE_HZ else RUMBLE_RUN)
            if lasts or (clarity >= SHORT_CLARITY and common_db < MAX_COMMON_DB and hz > RUMBLE_HZ):
                weight = FULL_WEIGHT * min((clarity - NO_CLARITY) / (FULL_CLARITY - NO_CLARITY), 1)
                if hz < TRACKED_HZ and lasts:  # a loud hoot has no segments to speak for it
                    weight *= min(max(snr_db / LOUD_DB, 1) ** 2, MOST_FOR_LOUD)
                began = start - (run - 1) * STEP_MS * (run <= RUMBLE_RUN)
                sounds.append(
                    Sound(known, max(began, 0), start + STEP_MS, hz, low, high, snr_db, weight, snr_db)
                )
        sounds.sort()
        self._early = [one for one in sounds if one.known_ms > self.known_ms]
        return sounds[: len(sounds) - len(self._early)]
