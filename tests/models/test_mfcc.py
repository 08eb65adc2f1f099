import numpy as np
import pytest
from scipy import fft, stats

from birdwatchd.models.looks import mfcc
from birdwatchd.models.looks.mfcc import FrontEnd

RATE = 48_000


def song():
    """Two seconds of hiss, with a sweep from 0.5 to 1 s and a click at 1.5 s."""
    t = np.arange(2 * RATE) / RATE
    samples = np.random.default_rng(0).normal(0, 0.001, len(t))
    samples += 0.1 * np.sin(2 * np.pi * 2500 * t**2) * ((t > 0.5) & (t < 1))
    samples[round(1.5 * RATE)] += 1
    return samples.astype(np.float32)


@pytest.mark.parametrize("frame_ms", [10, 25, 40])
def test_only_the_song_is_kept_and_it_is_normalised(frame_ms):
    features = mfcc.features(song(), RATE, FrontEnd(frame_ms=frame_ms))
    assert features.shape[1] == 39
    assert 46 <= len(features) <= 56
    np.testing.assert_allclose(features.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(features.std(axis=0), 1, atol=0.02)


def test_the_level_does_not_matter():
    loud, faint = (mfcc.features(song() * gain, RATE, FrontEnd()) for gain in (1, 0.001))
    np.testing.assert_allclose(faint, loud, atol=1e-3)


def test_the_cepstra_are_the_cosine_transform_of_the_log_energies():
    spectra = mfcc.power_spectra(song(), RATE, 25)
    bank, centres = mfcc.filter_bank(FrontEnd(), RATE, spectra.shape[1])
    energies = spectra @ bank + 1e-8 * (spectra @ bank).max()
    expected = stats.zscore(fft.dct(np.log(energies))[mfcc.active(energies[:, centres >= 1000]), :13])
    np.testing.assert_allclose(mfcc.features(song(), RATE, FrontEnd())[:, :13], expected, atol=0.01)


def test_filters_are_evenly_spaced_on_their_scale():
    mel = 2595 * np.log10(1 + np.r_[100, mfcc.filter_bank(FrontEnd(), RATE, 1025)[1], 13_000] / 700)
    np.testing.assert_allclose(np.diff(mel), (mel[-1] - mel[0]) / 42)
    bank, centres = mfcc.filter_bank(FrontEnd(scale="linear"), 24_000, 513)
    np.testing.assert_allclose(np.diff(centres), (12_000 - 100) / 42)
    np.testing.assert_allclose(bank.argmax(axis=0) * 12_000 / 512, centres, atol=12)


def test_the_delta_of_a_ramp_is_its_slope():
    np.testing.assert_allclose(mfcc.deltas(3 * np.arange(10.0)[:, None])[2:-2], 3, rtol=1e-6)


@pytest.mark.parametrize("samples", [song()[:0], song()[:1300], song()[:20_000], np.zeros(RATE, "f4")])
def test_nothing_is_active_in_hiss_or_silence(samples):
    assert mfcc.features(samples, RATE, FrontEnd()).shape == (0, 39)
