import numpy as np
import pytest

from benchmarks.papers import alternatives

TARGETS, COHORT = np.log([[8.0, 1]]), np.log([[1.0, 4, 16]])


def test_ratios_are_against_the_mean_the_best_or_the_softened_cohort():
    np.testing.assert_allclose(np.exp(alternatives.likelihood_ratio(TARGETS, COHORT)), [[8 / 7, 1 / 7]])
    np.testing.assert_allclose(np.exp(alternatives.selected_cohort(TARGETS, COHORT, 2)), [[1, 1 / 8]])
    softened = np.exp(alternatives.scaled_likelihood(TARGETS, COHORT, 0.5))
    np.testing.assert_allclose(softened, np.sqrt([[8, 1]]) / (7 / 3))


@pytest.mark.parametrize("name", ["likelihood_ratio", "selected_cohort", "scaled_likelihood"])
def test_the_constant_that_the_dnn_leaves_out_cancels(name):
    normalise = getattr(alternatives, name)
    np.testing.assert_allclose(normalise(TARGETS + 900, COHORT + 900), normalise(TARGETS, COHORT), atol=1e-9)


def test_z_norm_measures_each_model_against_its_own_impostors():
    assert alternatives.z_norm(np.array([[4, 4]]), np.array([[0, 0], [2, 8]])).tolist() == [[3, 0]]


def test_voting_by_length_lets_one_long_note_beat_two_short_ones():
    likelihoods = np.eye(4)[[1, 1, 3]]
    assert alternatives.majority(likelihoods, 1) == {1}
    assert alternatives.majority(likelihoods, 1, np.array([20, 20, 100])) == {3}
    assert alternatives.majority(likelihoods, 3) == {1, 3}
