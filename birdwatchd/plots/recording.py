"""A spectrogram with its tracks, coloured by species."""

import itertools
import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.lib.stride_tricks import sliding_window_view

from birdwatchd.models.species import Species
from birdwatchd.plots.excerpt import Excerpt
from birdwatchd.tracks import RATE

ROW_S = 10
_WINDOW = 256
_COLUMNS = 2000  # of the spectrogram, in a row
_RANGE_DB = 60
_RUMBLE_HZ = 1200  # wind and traffic below this must not set the scale of greys
_TOP_KHZ = 11
COLOURS = ("#e4572e", "#0072d5", "#009e5a", "#c03fc0", "#b07a00", "#6a4bd8", "#a31545", "#5f8a00")
_UNNAMED = "#7cc4d0"


def draw_recording(figure: Figure, excerpt: Excerpt, title: str) -> None:
    length_s = excerpt.end_s - excerpt.start_s
    rows = max(1, math.ceil(length_s / ROW_S - 0.2))  # a little over stays in the row
    figure.set_size_inches(11, 1 + 2.3 * rows)
    heard = [one.species for one in excerpt.detections] + [
        one.species for one in excerpt.tracks if one.species
    ]
    colours: dict[Species | None, str] = dict(zip(dict.fromkeys(heard), itertools.cycle(COLOURS)))
    colours[None] = _UNNAMED

    decibels = spectrogram(excerpt.samples, rows * _COLUMNS)
    edges = np.linspace(excerpt.start_s, excerpt.end_s, rows + 1)
    for row, (axes,) in enumerate(figure.subplots(rows, squeeze=False)):
        image = decibels[:, row * _COLUMNS : (row + 1) * _COLUMNS]
        draw_spectrogram(axes, image, decibels, edges[row], edges[row + 1])
        axes.set(xlim=edges[row : row + 2], ylim=(0, _TOP_KHZ), ylabel="kHz")
        axes.set_xlabel("seconds" if row == rows - 1 else "")
        _draw_findings(axes, excerpt, colours)

    names = [f"{one.common_name} ({one.scientific_name})" if one else "not named" for one in colours]
    lines = [Line2D([], [], color=colour, linewidth=2) for colour in colours.values()]
    figure.legend(lines, names, loc="outside lower center", ncols=3)
    figure.suptitle(title)


def spectrogram(samples: np.ndarray, columns: int) -> np.ndarray:
    """[frequencies, columns] in dB."""
    frames = sliding_window_view(np.pad(np.nan_to_num(samples), _WINDOW // 2), _WINDOW)
    chosen = frames[np.linspace(0, len(frames) - 1, columns).astype(int)]
    return 20 * np.log10(abs(np.fft.rfft(chosen * np.hanning(_WINDOW))).T + 1e-9)


def draw_spectrogram(axes: Axes, part: np.ndarray, whole: np.ndarray, start_s: float, end_s: float) -> None:
    """The whole sets the scale. Its loudest sound is only dark grey, so that the tracks on it can be seen."""
    song = whole[_RUMBLE_HZ * _WINDOW // RATE :]
    top = song.max()
    floor, extent = max(top - _RANGE_DB, np.median(song)), (start_s, end_s, 0, RATE / 2000)
    axes.imshow(part, "Greys", vmin=floor, vmax=top + 10, origin="lower", aspect="auto", extent=extent)


def _draw_findings(axes: Axes, excerpt: Excerpt, colours: dict[Species | None, str]) -> None:
    left, right = axes.get_xlim()
    for species, colour in reversed(colours.items()):
        lines = [
            np.column_stack([track.start_s + np.arange(len(track.khz)) / 1000, track.khz])
            for track in excerpt.tracks
            if track.species == species and left - len(track.khz) / 1000 < track.start_s < right
        ]
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=1.3 if species else 0.8))
    lanes: list[float] = []  # where the last bar or name in each ends
    for one in sorted(excerpt.detections, key=lambda one: one.start_s):
        if one.end_s > left and one.start_s < right:
            start, label = max(left, one.start_s), f"{one.species.common_name} {one.confidence:.2f}"
            label_s = len(label) * (right - left) / 140
            text_start = min(start, right - label_s)
            lane = next((index for index, end in enumerate(lanes) if end < text_start), len(lanes))
            lanes[lane : lane + 1] = [max(one.end_s, text_start + label_s)]
            khz, colour = _TOP_KHZ - 0.9 * (1 + lane), colours[one.species]
            axes.plot([start, one.end_s], [khz, khz], color=colour, linewidth=2.5, solid_capstyle="butt")
            axes.text(text_start, khz + 0.2, label, color=colour, weight="bold", size=8, in_layout=False)
