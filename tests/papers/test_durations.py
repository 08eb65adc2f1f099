import numpy as np
import pytest
from scipy import stats

from benchmarks.papers.duration_training import VARIANCE_FLOOR, log_gaussian, poisson, train_durations
from benchmarks.papers.durations import state_stays, widen
from birdwatchd.models.elements.hmms import Hmms
from birdwatchd.training.elements.repertoire import Examples, Repertoire
from birdwatchd.training.gmm import Gmm

RNG = np.random.default_rng(0)
SLOW_START, SLOW_END = (RNG.poisson(rates, (400, 3)) + 1.0 for rates in ([30, 10, 5], [5, 10, 30]))


def test_a_duration_takes_in_the_next_states():
    assert widen(np.array([[1, 2, 4, 8]]), 0).tolist() == [[1, 2, 4, 8]]
    assert widen(np.array([[1, 2, 4, 8]]), 2).tolist() == [[7, 14, 12, 8]]


def test_few_segments_give_one_distribution_with_their_moments():
    stays, first = SLOW_START[:30], np.zeros(30, int)
    found = train_durations(stays, first, 1, poisson, 0).log_likelihood(stays, first)
    np.testing.assert_allclose(found, stats.poisson.logpmf(stays, stays.mean(axis=0)).sum(axis=1))
    logs = np.log(stays)
    normal = stats.multivariate_normal(logs.mean(axis=0), np.cov(logs.T, ddof=0) + VARIANCE_FLOOR * np.eye(3))
    found = train_durations(stays, first, 1, log_gaussian, 0).log_likelihood(stays, first)
    np.testing.assert_allclose(found, normal.logpdf(logs))


@pytest.mark.parametrize("estimate", [poisson, log_gaussian])
@pytest.mark.parametrize("reach", [0, 2])
def test_a_rhythm_is_likeliest_under_its_own_element_and_an_unused_one_takes_both(estimate, reach):
    model = train_durations(np.r_[SLOW_START, SLOW_END], np.arange(800) // 400, 3, estimate, reach)
    own, other, unused = (model.log_likelihood(SLOW_START, np.full(400, element)) for element in range(3))
    assert (own > other).all()
    assert own.mean() > unused.mean() > other.mean()


def test_a_mixture_leaves_a_valley_between_two_rhythms():
    model = train_durations(np.r_[SLOW_START, SLOW_END], np.zeros(800, int), 1, poisson, 0)
    usual, between = model.log_likelihood(np.array([[31, 11, 6], [17, 11, 17]]), np.zeros(2, int))
    assert usual > between + 3


def test_stays_follow_the_path_through_the_likeliest_element():
    def low_then_high(low, high):
        gaussians = Gmm(np.ones((1, 2, 1)), np.reshape([low, high], (1, 2, 1, 1)), np.ones((1, 2, 1, 1)))
        return Hmms(gaussians.linear(), np.zeros((1, 2, 2), np.float32))

    repertoire = Repertoire(low_then_high(0, 5), low_then_high(10, 15))
    frames = np.array([10, 10, 10, 10, 15, 0, 0, 5, 5, 5], np.float32)[:, None]
    stays, elements = state_stays(repertoire, Examples(frames, np.array([0, 5, 10])), np.array([50, 100]))
    assert elements.tolist() == [1, 0]
    assert stays.tolist() == [[40, 10], [40, 60]]
