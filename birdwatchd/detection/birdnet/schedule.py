"""Decides when BirdNET looks. A look costs as much as half a minute of listening, so each has to be worth it."""

import math
from dataclasses import dataclass

from birdwatchd.detection.birdnet.triggers import Sound

WINDOW_MS = 3000
MIN_WEIGHT = 0.3  # of the sounds within GATHER_MS, for a look
GATHER_MS = 1500
DELAY_MS = 1500  # from the first sound to the look, which then has a short call in its middle
SPACING_MS = 3000  # between looks while the sound goes on
DOUBT_SPACING_MS = 1000  # ...or while a bird is in doubt
# Looks are saved up at one rate, which bounds the load. The less a look is worth, the more must be in hand.
SAVING_MS, MOST_SAVED = 4500, 5
FOR_NEW_SOUND, FOR_MORE_SOUND, FOR_DOUBT = 1, 2, 3
PAUSE_MS = 1200  # after which a sound is new
EDGE_MS = 300  # a sound so near the end of a window has not been seen well
# After looks that told nothing new, the bands of their sounds rest: twice as long each time.
LOWEST_HZ, BANDS_PER_OCTAVE, BANDS = 80, 2, 15
FIRST_REST_MS = 1000
LONGEST_REST_MS, LONGEST_SONG_REST_MS = 30_000, 4000  # the second, if there was a bird that is known already
FORGET_MS = 60_000  # a band without sounds for so long starts afresh
WAKING_DB = 6  # a sound so much clearer than those that were looked at ends a rest


@dataclass
class LookBudget:
    """How a station that falls behind economises."""

    least_promise: float = 0  # looks that promise less are skipped; from 0 to 1
    looks: int = 0
    skipped: int = 0


@dataclass
class _Band:
    futile: int = 0  # looks in a row
    rests_until_ms: int = 0
    snr_db: float = 0  # of the clearest sound in the last of them
    last_ms: int = 0


class Schedule:
    """Times are those of the audio. `exact` looks every second, at sound or none."""

    def __init__(self, exact: bool = False) -> None:
        self._exact = exact
        self._bands = [_Band() for _ in range(BANDS)]
        self._unseen: list[tuple[Sound, _Band]] = []
        self._weight = 0.0  # of those
        self._last_ms = -SPACING_MS
        self._saved = float(MOST_SAVED)  # just after the last look
        self._sound_ms = self._new_ms = 0  # the end of the last sound, and the start of the last new one
        self.due_ms: int | None = WINDOW_MS  # the triggers take some seconds to learn the noise

    def add(self, sound: Sound) -> None:
        band = self._bands[min(max(int(math.log2(sound.hz / LOWEST_HZ) * BANDS_PER_OCTAVE), 0), BANDS - 1)]
        if sound.known_ms - band.last_ms > FORGET_MS:
            band.futile = 0
        band.last_ms = sound.known_ms
        resting = sound.start_ms < band.rests_until_ms and sound.snr_db < band.snr_db + WAKING_DB
        if resting or sound.end_ms < self._last_ms - EDGE_MS:
            return
        if sound.start_ms > self._sound_ms + PAUSE_MS:
            self._new_ms = sound.start_ms
        self._sound_ms = max(self._sound_ms, sound.end_ms)
        self._unseen.append((sound, band))
        self._weight += sound.weight
        if self.due_ms is None:
            while self._unseen[0][0].known_ms < sound.known_ms - GATHER_MS:
                self._weight -= self._unseen.pop(0)[0].weight
            if self._weight >= MIN_WEIGHT:
                first_ms = self._unseen[0][0].start_ms
                new = self._new_ms > max(self._last_ms - EDGE_MS, sound.known_ms - WINDOW_MS)
                wait_ms = round(((FOR_NEW_SOUND if new else FOR_MORE_SOUND) - self._saved) * SAVING_MS)
                earliest_ms = self._last_ms + max(wait_ms, DELAY_MS if new else SPACING_MS)
                if earliest_ms < first_ms + WINDOW_MS - EDGE_MS or wait_ms <= SPACING_MS:
                    self.due_ms = max(first_ms + DELAY_MS, earliest_ms, sound.known_ms)

    def last_look_ms(self, end_ms: int) -> int | None:
        """When the audio ends, a look that is due comes at once."""
        return end_ms if self.due_ms is not None and end_ms > max(self._last_ms + EDGE_MS, 0) else None

    @property
    def promise(self) -> float:
        """Of the look that is due, from 0 to under 1: clear sounds in bands that have had news come first."""
        weight = sum(sound.weight / (1 + band.futile) for sound, band in self._unseen)
        return weight / (weight + 2)

    def done(self, end_ms: int, *, news: bool, bird: bool, doubt: bool) -> None:
        """`bird`: one may be there. `news`: it was not sure before. `doubt`: it still is not."""
        clearest: dict[int, tuple[float, _Band]] = {}
        for sound, band in self._unseen:
            if id(band) not in clearest or sound.snr_db > clearest[id(band)][0]:
                clearest[id(band)] = sound.snr_db, band
        for snr_db, band in clearest.values():
            band.futile = 0 if news else min(band.futile + 1, 16)
            longest_ms = LONGEST_SONG_REST_MS if bird else LONGEST_REST_MS
            rest_ms = min(FIRST_REST_MS * (2**band.futile - 2), longest_ms) if band.futile else 0
            band.rests_until_ms, band.snr_db = end_ms + rest_ms, snr_db
        self._saved = max(min(self._saved + (end_ms - self._last_ms) / SAVING_MS, MOST_SAVED) - 1, 0)
        again = doubt and self._saved >= FOR_DOUBT
        late = [sound for sound, _ in self._unseen if sound.end_ms >= end_ms - EDGE_MS]
        self._unseen, self._weight, self._last_ms = [], 0, end_ms
        self.due_ms = end_ms + DOUBT_SPACING_MS if again or self._exact else None
        for sound in late:
            self.add(sound._replace(known_ms=end_ms))
