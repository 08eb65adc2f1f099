from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

from birdwatchd.corpus.manifest import Recording
from birdwatchd.errors import UsageError
from birdwatchd.evaluation.conditions import degrade, distant, reverberate, weather_by_fold

RATE = 48_000
TONE = (0.3 * np.sin(2 * np.pi * 4000 * np.arange(3 * RATE) / RATE)).astype(np.float32)


def db(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float)))


def test_quiet_is_40_db_down_in_16_bit_steps():
    quiet, rate = degrade(TONE, RATE, "quiet", (), 0)
    assert rate == RATE
    assert db(TONE) - db(quiet) == pytest.approx(40, abs=0.05)
    np.testing.assert_array_equal(quiet * 32768 % 1, 0)


def test_reverberation_falls_by_60_db_in_half_a_second():
    click = np.r_[1, np.zeros(RATE)].astype(np.float32)
    tail = reverberate(click, RATE, np.random.default_rng(0))[1:]
    assert db(tail[:2400]) - db(tail[12_000:14_400]) == pytest.approx(30, abs=1)


def test_distant_song_is_at_minus_60_dbfs_and_5_db_above_the_noise_in_its_band():
    rumble = signal.lfilter([1], [1, -0.95], np.random.default_rng(0).standard_normal(RATE))
    mixed = distant(TONE, rumble.astype(np.float32), RATE, np.random.default_rng(1))
    hz, density = signal.welch(mixed, RATE, nperseg=4800)
    song, band = abs(hz - 4000) <= 30, (hz >= 1000) & (hz < 10_000)
    assert 10 * np.log10(density[song].sum() * hz[1]) == pytest.approx(-60, abs=0.3)
    assert 10 * np.log10(density[song].sum() / density[band & ~song].sum()) == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize("samples", [TONE, np.zeros(RATE, np.float32), TONE[:1]])
def test_distant_is_repeatable_and_at_22050_hz(samples, tmp_path):
    soundfile.write(tmp_path / "rain.wav", np.random.default_rng(0).uniform(-0.1, 0.1, 16_000), 16_000)
    weather = [Recording(tmp_path / "rain.wav")]
    (first, rate), (second, _) = (degrade(samples, RATE, "distant", weather, 7) for _ in range(2))
    assert rate == 22_050
    assert len(first) == pytest.approx(len(samples) * rate / RATE, abs=1)
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(first, second)


def test_weather_comes_from_the_same_fold_and_a_train_is_no_rain():
    labels = [("Heavy rain", 1), ("wind", 2), ("train", 1), ("train", 3)]
    noises = [Recording(Path(label), label=label, fold=fold) for label, fold in labels]
    assert weather_by_fold([Recording(Path("bird"), fold=1)], noises) == {1: noises[:1]}
    with pytest.raises(UsageError, match="rain or wind in fold 3"):
        weather_by_fold([Recording(Path("bird"), fold=3)], noises)
