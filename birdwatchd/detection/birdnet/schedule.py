"""Decides when BirdNET looks. One look costs as much as twenty seconds of listening, so each must be worth it.

Looks are saved up at a steady rate, which bounds the load. The fewer there are in hand, the more sound it takes
to get one. And sound counts for less at a pitch at which the last looks told nothing new.
"""

import math
from collections import deque
from dataclasses import dataclass

from birdwatchd.detection.sounds import Sound

WINDOW_MS = 3000
DELAY_MS = 1500  # from the first sound to the look, which then has a short call in its middle
SPACING_MS = 3000  # between looks while the sound goes on
DOUBT_SPACING_MS = 1000  # ...or while a bird is in doubt
EDGE_MS = 300  # a sound so near the end of a window has not been seen well

SAVING_MS, MOST_SAVED = 7500, 10
LEAST_PRICE = 0.5  # the weight of sound, within DELAY_MS, that gets a look when most are saved...
PRICE_STEP = 1.7  # ...and how many times more it takes for each one less
PAUSE_MS, NEW_FACTOR = 1200, 4  # sound that ends such a pause counts so many times
SAVED_FOR_DOUBT = 8

LOWEST_HZ, BANDS_PER_OCTAVE, BANDS = 80, 2, 15
# A band's sound counts half for each step of habit.
NO_BIRD_HABIT, KNOWN_BIRD_HABIT, NEIGHBOUR_SHARE = 2.5, 0.5, 0.5
MOST_HABIT, MOST_KNOWN_HABIT = 9, 2
FADING_MS = 60_000  # for each step
LONGEST_WAIT_MS, LASTING_WEIGHT = 20_000, 3  # after this, so much sound gets a look whatever the habit
WAKING_DB = 6  # a sound so much clearer than those that were looked at counts in full


@dataclass
class LookBudget:
    """How a station that falls behind economises."""

    least_promise: float = 0  # looks that promise less are skipped; from 0 to 1
    looks: int = 0
    skipped: int = 0


class Schedule:
    """Times are those of the audio. `exact` looks every second, at sound or none."""

    def __init__(self, exact: bool = False) -> None:
        self._exact = exact
        self._habit, self._habit_db = [0.0] * BANDS, [0.0] * BANDS  # at the last look
        self._unseen: deque[tuple[Sound, int, float]] = deque()  # each with its band, and what it counts for
        self._weight = self._whole_weight = 0.0  # of those: as they count, and without habit
        self._last_ms = 0
        self._saved = float(MOST_SAVED)  # just after the last look
        self._sound_ms = self._new_ms = (
            0  # the end of the last sound, and the start of the last after a pause
        )
        self.due_ms: int | None = WINDOW_MS  # the triggers take some seconds to learn the noise

    def _saved_at(self, now_ms: int) -> float:
        return min(self._saved + (now_ms - self._last_ms) / SAVING_MS, MOST_SAVED)

    def add(self, sound: Sound) -> None:
        now_ms = sound.known_ms
        if sound.end_ms < self._last_ms - EDGE_MS:
            return
        band = min(max(int(math.log2(sound.hz / LOWEST_HZ) * BANDS_PER_OCTAVE), 0), BANDS - 1)
        habit = self._habit[band] - (now_ms - self._last_ms) / FADING_MS
        usual = habit > 0 and sound.snr_db < self._habit_db[band] + WAKING_DB
        weight = sound.weight * 0.5**habit if usual else sound.weight
        if sound.start_ms > self._sound_ms + PAUSE_MS:
            self._new_ms = sound.start_ms
        self._sound_ms = max(self._sound_ms, sound.end_ms)
        self._unseen.append((sound, band, weight))
        self._weight, self._whole_weight = self._weight + weight, self._whole_weight + sound.weight
        if self.due_ms is not None:
            return
        while self._unseen[0][0].known_ms < now_ms - DELAY_MS:
            old, _, counted = self._unseen.popleft()
            self._weight, self._whole_weight = self._weight - counted, self._whole_weight - old.weight
        new = self._new_ms > max(self._last_ms - EDGE_MS, now_ms - DELAY_MS)
        saved = self._saved_at(now_ms)
        price = max(
            LEAST_PRICE * PRICE_STEP ** (MOST_SAVED - saved) / (NEW_FACTOR if new else 1), LEAST_PRICE
        )
        overdue = now_ms - self._last_ms > LONGEST_WAIT_MS and self._whole_weight >= LASTING_WEIGHT
        if saved >= 1 and (self._weight >= price or overdue):
            earliest_ms = self._last_ms + (DELAY_MS if new else SPACING_MS)
            self.due_ms = max(self._unseen[0][0].start_ms + DELAY_MS, earliest_ms, now_ms)

    def last_look_ms(self, end_ms: int) -> int | None:
        """When the audio ends, a look that is due comes at once."""
        return end_ms if self.due_ms is not None and end_ms > self._last_ms + EDGE_MS else None

    @property
    def promise(self) -> float:
        """Of the look that is due, from 0 to under 1."""
        return max(self._weight, 0) / (max(self._weight, 0) + 5)

    def skip(self) -> None:
        """Gives up the look that is due. It has cost nothing, and taught nothing."""
        self._unseen, self._weight, self._whole_weight, self.due_ms = deque(), 0, 0, None

    def done(self, end_ms: int, *, bird: bool, news: bool, doubt: bool) -> None:
        """`bird`: one is surely there. `news`: one is likelier than it was. `doubt`: that one is not sure yet."""
        self._habituate(end_ms, bird, news)
        self._saved = self._saved_at(end_ms) - 1
        late = [sound for sound, _, _ in self._unseen if sound.end_ms >= end_ms - EDGE_MS]
        self.skip()
        self._last_ms = end_ms
        again = self._exact or (doubt and self._saved >= SAVED_FOR_DOUBT)
        self.due_ms = end_ms + DOUBT_SPACING_MS if again else None
        for sound in late:
            self.add(sound._replace(known_ms=end_ms))

    def _habituate(self, end_ms: int, bird: bool, news: bool) -> None:
        clearest: dict[int, float] = {}
        for sound, band, _ in self._unseen:
            clearest[band] = max(clearest.get(band, 0), sound.snr_db)
        faded = (end_ms - self._last_ms) / FADING_MS
        for band in range(BANDS):
            habit = max(self._habit[band] - faded, 0)
            near = [clearest[other] for other in (band - 1, band, band + 1) if other in clearest]
            if band in clearest and news:
                habit = 0
            elif near and not news:
                self._habit_db[band] = max(*near, self._habit_db[band] if habit else 0)
                share = 1 if band in clearest else NEIGHBOUR_SHARE
                if bird:
                    habit = max(habit, min(habit + share * KNOWN_BIRD_HABIT, MOST_KNOWN_HABIT))
                else:
                    habit = min(habit + share * NO_BIRD_HABIT, MOST_HABIT)
            self._habit[band] = habit
