from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdwatchd.detection.scores import best_partition, t_norm
from birdwatchd.models.elements.hmms import Hmms

seeds = st.integers(0, 2**32).map(np.random.default_rng)


@given(seeds)
def test_t_norm_leaves_the_scored_class_out_of_its_cohort(rng):
    scores = rng.normal(-40, 5, rng.integers(4, 40))
    expected = [(s - np.delete(scores, i).mean()) / np.delete(scores, i).std() for i, s in enumerate(scores)]
    np.testing.assert_allclose(t_norm(scores), expected, rtol=1e-6, atol=1e-9)


@given(seeds)
def test_the_partition_is_the_best_under_bic(rng):
    likelihoods, lengths = rng.normal(0, 2, (9, 5)), rng.integers(14, 60, 9).astype(float)

    def value(singers):
        totals = [lengths[singers == one].sum() for one in set(singers)]
        cost = 0 if len(totals) == 1 else np.inf if min(totals) < 70 else 0.3 * np.log(totals).sum()
        return likelihoods[np.arange(9), singers].sum() - cost

    subsets = [np.array(subset) for size in (1, 2, 3) for subset in combinations(range(5), size)]
    best = max(value(subset[likelihoods[:, subset].argmax(1)]) for subset in subsets)
    found = best_partition(likelihoods, lengths, sizes=range(1, 4), penalty=0.3, min_length=70, shortlist=5)
    assert value(found) == pytest.approx(best)


@given(seeds)
def test_the_aligned_path_has_the_score_that_viterbi_gives(rng):
    states, count = rng.integers(1, 8), rng.integers(1, 40)
    hmms = Hmms(
        rng.standard_normal((count, states, 2, 4), np.float32),
        np.log(rng.dirichlet([2, 2], (count, states))).astype(np.float32),
    )
    offsets = np.cumsum([0, *rng.integers(states, 20, 3)])
    frames, chosen = rng.standard_normal((offsets[-1], 3), np.float32), rng.integers(count, size=3)
    path, scores = hmms.align(frames, offsets, chosen), hmms.viterbi(frames, offsets)
    for (first, end), hmm, row in zip(pairwise(offsets), chosen, scores, strict=True):
        own = path[first:end]
        emitted = sum(
            (hmms.emissions[hmm, s] @ [1, *x]).max() for s, x in zip(own, frames[first:end], strict=True)
        )
        moved = hmms.transitions[hmm, own, np.diff(own, append=states)].sum()
        assert emitted + moved == pytest.approx(row[hmm], abs=1e-3)


def test_a_segment_shorter_than_the_hmm_is_refused():
    hmms = Hmms(np.zeros((1, 4, 1, 2), np.float32), np.zeros((1, 4, 2), np.float32))
    with pytest.raises(ValueError, match="from 4"):
        hmms.viterbi(np.zeros((3, 1), np.float32), np.array([0, 3]))
