"""The paper's systems, on made-up species whose answer is known."""

import numpy as np
import pytest
from scipy import special, stats

from benchmarks.papers import gmm_hmm, protocols, runs, synthetic, systems, tables, tracks
from birdwatchd.models.elements.hmms import Hmms, with_squares
from birdwatchd.training.gmm import Gmm

NOTES = 60


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("papers")
    return tracks.plain_takes(synthetic.write(folder, NOTES), folder)


@pytest.fixture(scope="module")
def trial(takes):
    size = runs.SIZES["small"]._replace(frame_step_ms=2, dnn_steps=100)
    return systems.Trial(*protocols.split(list(map(protocols.loudest, takes)), "paper"), size)


@pytest.mark.parametrize(
    ("protocol", "counts"),
    [("paper", (8 * 40, 8 * 20)), ("new", (4 * 60, 4 * 60)), ("development", (80, 80))],
)
def test_no_segment_both_trains_and_tests(takes, protocol, counts):
    def segments(part):
        return {(take.file, index) for take in part for index in take.foreground}

    training, testing = map(segments, protocols.split(takes, protocol))
    assert (len(training), len(testing)) == pytest.approx(counts, rel=0.1)
    assert not training & testing
    if protocol == "development":
        assert all(not testing & segments(protocols.split(takes, other)[1]) for other in runs.PROTOCOLS)


@pytest.mark.parametrize(
    ("system", "told_apart"),
    [
        ("gmm260", ["pitch"]),
        ("hmm20", ["pitch", "order"]),
        ("elements60", ["pitch", "order", "pairing"]),
        ("magnitude", ["pitch", "order", "pairing", "loudness"]),
    ],
)
def test_each_part_of_the_system_tells_one_more_pair_of_species_apart(trial, system, told_apart):
    arrays = trial.run(systems.SYSTEMS[system])
    right = arrays["scores"].argmax(axis=1) == arrays["label"]
    shares = {pair: right[arrays["label"] // 2 == n].mean() for n, pair in enumerate(synthetic.PAIRS)}
    assert [pair for pair, share in shares.items() if share >= 0.85] == told_apart


def test_durations_keep_what_the_elements_get_right(trial):
    scored = tables.Scored(trial.run(systems.SYSTEMS["durations"]), as_the_engine=False)
    assert all(scored.accuracy(1, name) >= 75 for name in systems.DURATIONS)


def test_a_state_scores_a_frame_by_the_sum_of_its_gaussians():
    weights, means, frames = np.array([0.2, 0.3, 0.5]), np.array([0, 0.5, 1]), np.array([[0.1], [0.9], [2]])
    state = Gmm(weights, means[:, None], np.ones((3, 1)))
    hmm = Hmms(state.linear()[None, None], np.log(np.full((1, 1, 2), 0.5, np.float32)))
    densities = special.logsumexp(stats.norm.logpdf(frames, means), b=weights, axis=1)
    found = gmm_hmm.mixture_viterbi(hmm, with_squares(frames), np.array([0, 3]))
    np.testing.assert_allclose(found, densities.sum() + 3 * np.log(0.5), rtol=1e-5)
