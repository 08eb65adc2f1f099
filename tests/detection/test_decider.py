"""Limits and the ends of bouts, on made-up candidates."""

import numpy as np
import pytest

from birdwatchd.detection.bouts.decider import Decider
from birdwatchd.detection.candidates import Candidate, Evidence, Extent
from birdwatchd.detection.records import Alert, Bout
from birdwatchd.detection.scope import EVERYWHERE, Scope
from birdwatchd.detection.sounds import CONTEXT_MS, SOUND, Sound
from birdwatchd.models.species import Target

TIT = "Parus major"
NOTE_MS = 200


class Whistler:
    """A recogniser that has heard a clear note end at each of some times."""

    def __init__(self, ends_ms):
        notes = [
            Sound(end, end - NOTE_MS, end, 4000, 3900, 4100, 30, 3, -30, 0, n)
            for n, end in enumerate(ends_ms)
        ]
        self.sounds, self.known_ms = np.array(notes, SOUND), max(ends_ms) + 60_000

    def evidence(self, species, now_ms, anchor):
        known_ms = self.sounds["known_ms"]
        sounds = self.sounds[(known_ms <= now_ms) & (known_ms >= now_ms - CONTEXT_MS)]
        return Evidence(sounds, np.full(len(sounds), 3, np.float32), lambda rows: [1] * len(rows))


def decide(model, confidences, scope=EVERYWHERE, notes_ms=None, score=3.0):
    """`confidences` are by the time in ms. Each candidate has a note."""

    def candidate(at_ms, confidence):
        extent, nothing = Extent(at_ms - NOTE_MS, at_ms, 3900, 4100), np.zeros(1, np.float32)
        return Candidate(model.index[TIT], at_ms, confidence, score, nothing, lambda _: extent, nothing)

    decider = Decider(model, scope)
    decider.start(Whistler(notes_ms or list(confidences)))
    return decider.decide([candidate(*pair) for pair in confidences.items()])


def test_the_alert_is_of_the_first_candidate_to_pass_and_the_bout_of_them_all(model):
    alert, bout = decide(model, {1000: 0.8, 2000: 0.86, 3000: 0.97, 4000: 0.8})
    assert (type(alert), alert.confidence, alert.start_s, alert.end_s) == (Alert, 0.86, 1.8, 2)
    assert (type(bout), bout.confidence, bout.start_s, bout.end_s) == (Bout, 0.97, 0.8, 4)
    assert [song.offset_s for song in bout.songs] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("scope", "passes"),
    [
        (EVERYWHERE, False),
        (Scope(min_confidence=0.7), True),
        (Scope(min_confidence=0.701), False),
        (Scope((Target(TIT, min_confidence=0.7),)), True),
        (Scope((Target(TIT, min_confidence=0.7),), min_confidence=0.8), False),
        (Scope((Target(TIT, threshold=3),)), True),
        (Scope((Target(TIT, threshold=3.01),)), False),
        (Scope((Target(TIT, min_confidence=0.8, threshold=3),)), False),
    ],
)
def test_a_target_sets_its_limits_unless_one_is_given_for_all(model, scope, passes):
    assert len(decide(model, {1000: 0.7}, scope)) == 2 * passes


@pytest.mark.parametrize(("pause_ms", "bouts"), [(7500, 1), (8500, 2)])
def test_eight_seconds_of_silence_end_a_bout(model, pause_ms, bouts):
    assert len(decide(model, {1000: 0.9, 1000 + pause_ms: 0.9})) == 2 * bouts


def test_singing_that_goes_on_is_cut_after_ten_minutes_and_loses_no_note(model):
    times_ms = range(1000, 700_000, 2000)
    first_alert, first, second_alert, second = decide(model, dict.fromkeys(times_ms, 0.9))
    assert (first_alert.continued, second_alert.continued) == (False, True)
    assert first.end_s == pytest.approx(610, abs=15) and first.end_s < second.start_s
    assert len(first.notes) + len(second.notes) == len(times_ms)


def test_sounds_in_which_no_look_finds_the_bird_do_not_keep_its_bout_open(model):
    _, bout = decide(model, {1000: 0.9}, notes_ms=range(1000, 200_000, 2000))
    assert bout.end_s < 45
