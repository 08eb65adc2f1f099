"""Changes to audio that leave the species the same: another singer, place, distance and recorder."""

import numpy as np
import soxr
from scipy import fft, signal

from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats

NOISE_SAMPLES = 2**17  # repeated; longer than the detector's memory and the second look's window
MAX_SPEED_CHANGE = 0.07


def _noise(count: int, rng: np.random.Generator) -> Floats:
    """Wind or rain: noise of a random colour, with gusts and drops, at unit power from 1 to 10 kHz."""
    source = rng.standard_normal(NOISE_SAMPLES, np.float32)
    gusts = np.exp(rng.normal(0, rng.uniform(0, 0.3), 12))
    source *= np.interp(np.arange(NOISE_SAMPLES), np.linspace(0, NOISE_SAMPLES, 12), gusts)
    drops = rng.integers(NOISE_SAMPLES, size=rng.choice([0, 100, 1000]))
    source[drops] *= rng.uniform(3, 15)
    hz = fft.rfftfreq(NOISE_SAMPLES, 1 / RATE)
    ripple = np.interp(hz, np.linspace(0, RATE / 2, 9), rng.normal(0, 0.3, 9))
    spectrum = fft.rfft(source) * np.maximum(hz, 500) ** rng.uniform(-1.3, 0) * np.exp(ripple)
    in_band = 2 * np.sum(np.abs(spectrum[(hz > 1000) & (hz < 10000)]) ** 2) / NOISE_SAMPLES**2
    return np.resize((fft.irfft(spectrum) / np.sqrt(in_band)).astype(np.float32), count)


def _path(decay_s: float, echo_db: float, rng: np.random.Generator) -> Floats:
    """An impulse response: the direct sound, an echo that fades by 60 dB in `decay_s`, and a tilt."""
    seconds = np.arange(int(0.7 * decay_s * RATE)) / RATE
    response = rng.standard_normal(len(seconds)) * 10 ** (-3 * seconds / decay_s)
    response *= 10 ** (echo_db / 20) / np.linalg.norm(response)
    response[0] += 1
    tilt = signal.lfilter([1], [1, -rng.uniform(-0.2, 0.6)], response)
    # Without the rumble under the band, the mean square that sets the noise level is the song's.
    return signal.sosfilt(signal.butter(4, 1000, "high", fs=RATE, output="sos"), tilt).astype(np.float32)


def vary(samples: Floats, distant: bool, rng: np.random.Generator) -> Floats:
    """Another take of the samples."""
    speed = float(np.exp(rng.uniform(-MAX_SPEED_CHANGE, MAX_SPEED_CHANGE)))
    changed = soxr.resample(samples, RATE * speed, RATE, quality="LQ")
    if distant:
        decay_s, echo_db, snr_db = rng.uniform(0.25, 1.0), rng.uniform(-6, 8), rng.uniform(0, 15)
    else:
        decay_s, echo_db, snr_db = rng.uniform(0.1, 0.6), rng.uniform(-25, -3), rng.uniform(8, 35)
    changed = signal.oaconvolve(changed, _path(decay_s, echo_db, rng))[: len(changed)]
    level = float(np.sqrt(np.mean(changed**2)) * 10 ** (-snr_db / 20))
    return changed + level * _noise(len(changed), rng)
