import numpy as np
import pytest
import soundfile
from scipy import special, stats

from birdwatchd.corpus.manifest import Recording
from birdwatchd.models.looks.cepstral import CepstralLook
from birdwatchd.models.looks.mfcc import DIMENSIONS, FrontEnd
from birdwatchd.tracks import RATE
from birdwatchd.tracks.tracker import TrackerSettings
from birdwatchd.training.data.takes import load_takes
from birdwatchd.training.gmm import Gmm
from birdwatchd.training.looks import gmm_ubm
from tests.tracks.signals import add_note, noise

SONGS = [[(2000, 5000)], [(8000, 6000), (3000, 3000)], [(4000, 4200), (9000, 2000)]]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def system(components, frame_ms=25):
    means = 0.3 * normal(components, DIMENSIONS)
    ubm = Gmm(special.softmax(normal(components)), means, np.exp(0.3 * means[::-1]))
    return gmm_ubm.System(FrontEnd(frame_ms), ubm, means + 0.1 * normal(3, components, DIMENSIONS))


def exact_scores(system, frames):
    def likelihood(means):
        densities = stats.norm.logpdf(frames[:, None], means, np.sqrt(system.ubm.variances)).sum(axis=2)
        return special.logsumexp(densities, axis=1, b=system.ubm.weights).mean()

    return np.array([likelihood(means) - likelihood(system.ubm.means) for means in system.means])


@pytest.mark.parametrize(("components", "tolerance"), [(1, 1e-4), (5, 1e-4), (8, 0.02)])
def test_the_graph_gives_the_mean_log_likelihood_ratio(components, tolerance):
    frames = normal(200, DIMENSIONS)
    expected = [exact_scores(system(components), frames), np.zeros(3)]
    np.testing.assert_allclose(
        gmm_ubm.score(system(components), [frames, frames[:0]]), expected, atol=tolerance
    )


def test_each_class_averages_its_own_front_ends_and_unused_ones_are_left_out():
    systems, frames = (
        [system(2, 10), system(3, 20), system(4, 30)],
        [normal(7, DIMENSIONS), normal(9, DIMENSIONS)],
    )
    look = CepstralLook(gmm_ubm.export(systems, np.array([[1, 0.5, 0], [0, 0, 0], [0, 0.5, 1]])))
    short, long = exact_scores(systems[0], frames[0]), exact_scores(systems[2], frames[1])
    assert [front.frame_ms for front in look.fronts] == [10, 30]
    np.testing.assert_allclose(
        look.score_features(frames), [short[0], (short + long)[1] / 2, long[2]], atol=1e-4
    )


def test_sixteen_frames_move_a_mean_halfway_and_none_leave_it():
    ubm = system(1).ubm
    means = gmm_ubm.adapt(ubm, [np.full((16, DIMENSIONS), 2, np.float32)], [0], 2)
    np.testing.assert_allclose(means, [(ubm.means + 2) / 2, ubm.means], atol=1e-6)


def test_the_frame_lengths_within_5_percent_of_the_range_of_eers_are_chosen():
    eers = np.array([[0.10, 0.3, np.nan], [0.109, 0.2, np.nan], [0.111, 0.1, np.nan], [0.30, 0.2, np.nan]])
    assert gmm_ubm.select(eers).T.tolist() == [[0.5, 0.5, 0, 0], [0, 0, 1, 0], [0.25] * 4]


def sing(song, seed):
    samples = noise(2000, seed)
    for number, start in enumerate(range(200, 1800, 200)):
        add_note(samples, start, 100, *song[number % len(song)], snr_db=20)
    return samples


def test_a_trained_look_names_new_renditions_at_any_level_and_is_silent_on_silence(tmp_path):
    labels, wanted = np.arange(12) % 3, []
    for seed, label in enumerate(labels):
        soundfile.write(tmp_path / f"{seed}.wav", sing(SONGS[label], seed), RATE)
        wanted.append((Recording(tmp_path / f"{seed}.wav", f"Avis {label}"), 1))
    takes, _ = load_takes(wanted, TrackerSettings(), tmp_path, 1)
    look = CepstralLook(gmm_ubm.train_look(takes, labels, 2, np.random.default_rng(0), components=8))
    assert [look.scores(sing(song, 99) / 100)[:2].argmax() for song in SONGS[:2]] == [0, 1]
    assert look.scores(sing(SONGS[2], 99))[:2].max() < 0
    assert look.scores(np.full(RATE, np.nan, np.float32)).tolist() == [0] * 4
