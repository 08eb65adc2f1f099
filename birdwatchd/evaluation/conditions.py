"""What distance and a cheap recorder do to a recording."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import soxr

from birdwatchd.audio.files import read_audio
from birdwatchd.corpus.manifest import Recording
from birdwatchd.errors import InputError, UsageError
from birdwatchd.models.species import slug

Condition = Literal["clean", "quiet", "22050", "distant"]

MIX_DBFS = -30
QUIET_DB = -40
LOW_RATE = 22_050
DISTANT_DBFS = -60
REVERBERATION_S = 0.5  # to fall by 60 dB
DISTANT_SNR_DB = 5
SNR_BAND_HZ = (1_000, 10_000)
PCM16_STEPS = 2**15


def degrade(
    samples: np.ndarray, rate: int, condition: Condition, weather: Sequence[Recording], seed: int
) -> tuple[np.ndarray, int]:
    """The samples and their rate under a condition, rounded to 16 bits as a recorder would store them."""
    if condition == "clean" or not samples.size:
        return samples, rate
    if condition == "quiet":
        return _pcm16(samples * gain(QUIET_DB)), rate
    if condition == "distant":
        rng = np.random.default_rng(seed)
        noise = read_audio(weather[int(rng.integers(len(weather)))].path, rate)
        samples = distant(samples, noise, rate, rng)
    return _pcm16(soxr.resample(samples, rate, LOW_RATE)), LOW_RATE


def weather_by_fold(
    birds: Sequence[Recording], background: Sequence[Recording]
) -> dict[int | None, list[Recording]]:
    """The rain and wind for each fold of the birds. A recording without a fold goes with every fold."""
    weather = [one for one in background if {"rain", "wind"} & set(slug(one.label).split("_"))]
    by_fold = {
        fold: [one for one in weather if fold is None or one.fold in (fold, None)]
        for fold in {bird.fold for bird in birds}
    }
    for fold, clips in by_fold.items():
        if not clips:
            place = "" if fold is None else f" in fold {fold}"
            raise UsageError(f"the distant condition needs a --background with the label rain or wind{place}")
    return by_fold


def distant(samples: np.ndarray, noise: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """The recording with reverberation, at DISTANT_DBFS, in the looped noise at DISTANT_SNR_DB."""
    if not noise.any():
        raise InputError("the rain or wind drawn for it is silent")
    song = at_level(reverberate(samples, rate, rng), DISTANT_DBFS)
    noise = np.resize(np.roll(noise, rng.integers(len(noise))), len(song))
    ratio = band_power(song, rate) / max(band_power(noise, rate), float(np.finfo(np.float32).tiny))
    return (song + noise * np.sqrt(ratio) * gain(-DISTANT_SNR_DB)).astype(np.float32)


def reverberate(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Adds a diffuse tail that holds as much energy as the direct sound."""
    length = round(REVERBERATION_S * rate)
    response = rng.standard_normal(length) * gain(-60) ** (np.arange(length) / length)
    response[0] = np.linalg.norm(response[1:])
    size = _fft_size(len(samples) + length)
    spectrum = np.fft.rfft(samples, size) * np.fft.rfft(response.astype(np.float32), size)
    return np.fft.irfft(spectrum, size)[: len(samples)]


def band_power(samples: np.ndarray, rate: int) -> float:
    """The mean square within SNR_BAND_HZ."""
    size = _fft_size(len(samples))
    low, high = (round(hz * size / rate) for hz in SNR_BAND_HZ)
    band = np.abs(np.fft.rfft(samples, size)[low:high]).astype(np.float64)
    return float(2 * (band @ band) / size / len(samples))


def at_level(samples: np.ndarray, dbfs: float) -> np.ndarray:
    """Scaled to this RMS level. Silence stays silence."""
    rms = float(np.sqrt(np.mean(np.square(samples, dtype=np.float64))))
    return (samples * (gain(dbfs) / rms if rms else 0.0)).astype(np.float32)


def ready_to_mix(parts: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Cut to the shortest, and brought to one level."""
    parts = list(parts)
    length = min(map(len, parts))
    return [at_level(part[:length], MIX_DBFS) for part in parts]


def gain(db: float) -> float:
    return 10 ** (db / 20)


def _fft_size(length: int) -> int:
    return 1 << length.bit_length()


def _pcm16(samples: np.ndarray) -> np.ndarray:
    return (np.clip(np.round(samples * PCM16_STEPS), -PCM16_STEPS, PCM16_STEPS - 1) / PCM16_STEPS).astype(
        "f4"
    )
