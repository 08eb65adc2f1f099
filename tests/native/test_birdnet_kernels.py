"""The kernels of the BirdNET look, in every build, against numpy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal

from birdwatchd.tracks.onsets import BLOCK, ONSET, OnsetDetector
from tests.tracks.signals import chorus, hostile


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(("window", "hop", "bins", "frames"), [(2048, 278, 128, 11), (1024, 280, 384, 1)])
def test_a_picture_is_a_root_of_the_real_part_of_the_spectrum(build, window, hop, bins, frames):
    rng = np.random.default_rng(0)
    samples = rng.standard_normal((frames - 1) * hop + window, np.float32)
    first = np.arange(0, bins, 4)
    mel = rng.random((len(first), bins), np.float32) * (np.arange(bins) // 4 == first[:, None] // 4)
    arrays = first, first + 4, mel, floats(0.2, 3, -1), samples
    found = build.call(
        "mel_picture", [window, hop, bins, len(mel), frames], *arrays, shape=(len(mel), frames)
    )
    spectrum = np.fft.rfft(sliding_window_view(samples, window)[::hop] * signal.get_window("hann", window))
    np.testing.assert_allclose(found, 3 * ((mel @ spectrum.real.T[:bins]) ** 2) ** 0.2 - 1, atol=2e-3)


def subtract(build, samples, strength, least_gain, low_bins=0, low_gain=1):
    gains = floats(strength, least_gain, low_gain)
    return build.call("denoise", [len(samples), low_bins], gains, samples, shape=len(samples))


@pytest.mark.parametrize("length", [1, 127, 128, 1000, 48_001])
def test_subtracting_nothing_gives_the_samples_back(build, length):
    samples = np.random.default_rng(length).standard_normal(length, np.float32)
    np.testing.assert_allclose(subtract(build, samples, 0, 0), samples, atol=1e-5)


def test_subtraction_is_that_of_a_slow_reference(build):
    time = np.arange(48_000)
    samples = np.random.default_rng(0).normal(0, 0.01, len(time)) + 0.1 * np.sin(time / 2) * (
        time % 9000 < 2000
    )
    stft = signal.ShortTimeFFT(np.sin(np.pi * np.arange(256) / 256), 128, 48_000)
    spectrum = stft.stft(samples)
    power = abs(spectrum) ** 2
    gain = 1 - 1.4 * np.median(power, axis=1, keepdims=True) / ndimage.uniform_filter1d(
        power, 5, mode="constant"
    )
    gain = np.where(np.arange(129)[:, None] % 128 < 7, 0.5, np.maximum(gain, 0.4))
    expected = stft.istft(spectrum * gain, k1=len(samples))
    found = subtract(build, samples.astype(np.float32), 1.4, 0.4, 7, 0.5)
    assert np.std(found - expected) < 0.01 * expected.std()


def test_subtraction_makes_broken_samples_finite(build):
    for samples in hostile().values():
        assert np.isfinite(subtract(build, samples[:6000], 1.4, 0.4)).all()


def test_chosen_rows_of_whole_numbers_are_multiplied(build):
    rng = np.random.default_rng(0)
    matrix, vector = rng.integers(-32767, 32768, (9, 1024), np.int16), rng.standard_normal(1024, np.float32)
    rows = np.array([8, 0, 3, 3])
    found = build.call("dot_rows", [1024, len(rows)], matrix, rows, vector, shape=len(rows))
    np.testing.assert_allclose(found, matrix[rows] @ vector.astype(float), atol=1)


def test_every_build_finds_the_same_onsets_and_survives_broken_samples(build):
    song = chorus()[: len(chorus()) // BLOCK * BLOCK]
    (data,) = build.run("onsets", np.concatenate([song, *(part[:12_000] for part in hostile().values())]))
    found, expected = np.frombuffer(data, ONSET), OnsetDetector().process(song)
    assert len(expected) > 10
    same = set(found[["start", "run"]].tolist()) & set(expected[["start", "run"]].tolist())
    assert len(same) >= 0.95 * len(set(expected[["start", "run"]].tolist()))
    assert np.isfinite(found["clarity"]).all()
