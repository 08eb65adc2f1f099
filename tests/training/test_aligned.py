import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from birdwatchd.models.elements.frames import FrameSettings
from birdwatchd.training.elements.aligned import TAKE_SPACING_MS, Aligned

LOW, HIGH, NOTES = -1.0, 1.0, 40
PRESENT, PITCH = 0, 7  # columns of a neighbourhood


def two_singers():
    """A take of low notes and a take of high ones, ten a second."""
    take, place = np.divmod(np.arange(2 * NOTES), NOTES)
    outline = np.zeros((2 * NOTES, 14), np.float32)
    outline[:, 1] = np.where(take, HIGH, LOW)
    zeros, rows = np.zeros(2 * NOTES, np.float32), np.arange(2 * NOTES)
    starts = take * TAKE_SPACING_MS + 100 * place
    return Aligned(FrameSettings(), zeros, take, zeros, take, take, rows, outline, starts, zeros)


def pitches(neighbourhood):
    return set(neighbourhood[neighbourhood[:, PRESENT] == 1, PITCH])


def test_neighbours_come_from_the_segments_own_take():
    _, outlines, around = two_singers().inputs(np.arange(2 * NOTES))
    assert [pitches(one) for one in around] == [{own} for own in outlines[:, 1]]
    assert around[..., PRESENT].sum(1).tolist() == [min(place + 1, 20) for place in range(NOTES)] * 2


@given(st.integers(0, 2**32))
def test_a_duet_adds_another_singer_and_keeps_the_segment_first(seed):
    data, chosen = two_singers(), np.tile(np.arange(2 * NOTES), 4)
    alone, mixed = data.inputs(chosen)[2], data.inputs(chosen, np.random.default_rng(seed))[2]
    np.testing.assert_array_equal(mixed[:, 0], alone[:, 0])
    assert 0.05 < np.mean([pitches(one) == {LOW, HIGH} for one in mixed]) < 0.3
