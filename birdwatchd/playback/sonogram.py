"""A detection's spectrogram, with the notes that it rests on traced over it."""

import base64
import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from birdwatchd.detection.records import Bout
from birdwatchd.playback.sounds import Sound
from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats
from birdwatchd.tracks.segments import KHZ
from birdwatchd.tracks.tracker import TrackerSettings, find_segments

TOPS_HZ = (4_000, 11_000, 22_000)  # few scales, so that the eye learns them; the first is for owls and doves
HEADROOM = 2  # of the lowest scale, over the bird
ROWS, MOST_COLUMNS, COLUMNS_PER_S = 256, 2000, 250
WINDOW = 256  # samples, at twice the top frequency
NOISE_DB = 1  # over its frequency's median, where a sound begins to show
LEAST_RANGE_DB, MOST_RANGE_DB = 18, 50
CONTRAST = 1.3  # keeps the noise pale
JPEG_QUALITY = 70
HZ_PER_UNIT = 10  # of the traces; across, a unit is a millisecond
TRACE_STEP_MS = 4
SLACK_MS, SLACK_HZ = 4, 150  # by which a track that is found again may differ from its stored note
MIN_TRACE_MS = 6
WARM_UP_S = 1.0  # for the tracker's noise floor


class Sonogram(NamedTuple):
    image: bytes  # a grey JPEG, dark on white, from 0 Hz to top_hz
    seconds: float
    top_hz: int
    traces: str  # an SVG path in `view_box`; empty for a sound with no tonal notes
    songs: list[tuple[float, float]]  # the start and end of each, in seconds of the picture

    @property
    def image_url(self) -> str:
        return "data:image/jpeg;base64," + base64.b64encode(self.image).decode()

    @property
    def view_box(self) -> str:
        return f"0 0 {round(self.seconds * 1000)} {self.top_hz // HZ_PER_UNIT}"

    def svg(self, colour: str = "#d9480f") -> str:
        """A whole element, which needs no other file and stretches to the size that CSS gives it."""
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{self.view_box}" preserveAspectRatio="none">'
            f'<image href="{self.image_url}" width="100%" height="100%" preserveAspectRatio="none"/>'
            f'<path d="{self.traces}" fill="none" stroke="{colour}" stroke-width="1.5" stroke-linecap="round"'
            ' stroke-linejoin="round" vector-effect="non-scaling-stroke"/></svg>'
        )


def top_hz_of(bout: Bout) -> int:
    low, usual, high = TOPS_HZ
    return low if bout.high_hz * HEADROOM <= low else usual if bout.low_hz < usual * 0.8 else high


def draw(sound: Sound, bout: Bout) -> Sonogram:
    samples, top_hz = sound.pcm.astype(np.float32) / 32768, top_hz_of(bout)
    image = io.BytesIO()
    greys = _greys(soxr.resample(samples, sound.rate, 2 * top_hz), top_hz, bout)
    Image.fromarray(greys).save(image, "JPEG", quality=JPEG_QUALITY)
    traces = "".join(_path(start_ms, hz, top_hz) for start_ms, hz in contours(sound, bout))
    spans = ((song.offset_s - sound.offset_s, song.duration_s) for song in bout.songs)
    songs = [(max(0, at), min(sound.seconds, at + length)) for at, length in spans]
    return Sonogram(
        image.getvalue(), sound.seconds, top_hz, traces, [one for one in songs if one[0] < one[1]]
    )


def _greys(samples: Floats, top_hz: int, bout: Bout) -> np.ndarray:
    """[ROWS, columns], the highest frequency first. The bird's own band sets the darkest grey."""
    columns = int(np.clip(len(samples) / (2 * top_hz) * COLUMNS_PER_S, 1, MOST_COLUMNS))
    frames = sliding_window_view(np.pad(samples, WINDOW // 2), WINDOW)
    chosen = frames[((np.arange(columns) + 0.5) * len(samples) / columns).astype(int)]
    spectrum = np.fft.rfft(chosen * np.hanning(WINDOW).astype(np.float32), 2 * ROWS)[:, 1:]
    decibels = 20 * np.log10(abs(spectrum).T + 1e-7)
    usual = np.median(decibels, axis=1, keepdims=True)
    low, high = (min(ROWS - 1, hz * ROWS // top_hz) for hz in (bout.low_hz, bout.high_hz))
    # A band that was filtered out must stay white, and a bird that never pauses must not become the noise.
    middle = np.median(usual[max(0, low - ROWS // 8) : high + ROWS // 8])
    floor = np.maximum(usual, middle)
    floor[low : high + 1] = np.minimum(floor[low : high + 1], middle + LEAST_RANGE_DB)
    decibels -= floor + NOISE_DB
    darkest = np.clip(np.quantile(decibels[low : high + 1], 0.999), LEAST_RANGE_DB, MOST_RANGE_DB)
    return (255 - 255 * (decibels[::-1] / darkest).clip(0, 1) ** CONTRAST).astype(np.uint8)


def contours(sound: Sound, bout: Bout) -> Iterator[tuple[int, Floats]]:
    """The start in ms and the pitch in Hz, for each ms, of the bout's notes in this sound.

    The store has only each note's times and band. So the tracker runs again, and what it finds there is kept.
    """
    if not bout.notes:
        return
    samples = soxr.resample(sound.pcm.astype(np.float32) / 32768, sound.rate, RATE)
    warmed = np.pad(samples, (round(WARM_UP_S * RATE), 0), "reflect")
    segments = find_segments(warmed, TrackerSettings())
    offset_s, length_s, low_hz, high_hz = np.array(
        [(note.offset_s, note.duration_s, note.low_hz, note.high_hz) for note in bout.notes]
    ).T[:, :, None]
    first_ms = (offset_s - sound.offset_s) * 1000 - SLACK_MS
    last_ms = first_ms + length_s * 1000 + 2 * SLACK_MS
    for index, start in enumerate(segments.records["start"] - round(WARM_UP_S * 1000)):
        hz = segments.track(index)[:, KHZ] * 1000
        ms = start + np.arange(len(hz))
        near = ((first_ms <= ms[-1]) & (last_ms >= start))[:, 0]
        inside = (first_ms[near] <= ms) & (ms <= last_ms[near]) & (ms >= 0)
        inside &= (low_hz[near] - SLACK_HZ <= hz) & (hz <= high_hz[near] + SLACK_HZ)
        for first, end in np.flatnonzero(np.diff(inside.any(0), prepend=0, append=0)).reshape(-1, 2):
            if end - first >= MIN_TRACE_MS:
                yield int(ms[first]), hz[first:end]


def _path(start_ms: int, hz: Floats, top_hz: int) -> str:
    kept = np.append(np.arange(0, len(hz) - 1, TRACE_STEP_MS), len(hz) - 1)
    points = np.column_stack([start_ms + kept, np.rint((top_hz - hz[kept]) / HZ_PER_UNIT)]).astype(int)
    return "M{} {}l".format(*points[0]) + " ".join(map(str, np.diff(points, axis=0).flat))
