"""An example of each of a singer's song types, and the order in which they were sung."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from birdwatchd.audio.files import read_span
from birdwatchd.cells import plural
from birdwatchd.plots.recording import COLOURS, draw_spectrogram, spectrogram
from birdwatchd.repertoire.types import SongType
from birdwatchd.tracks import RATE
from birdwatchd.tracks.segments import KHZ

MOST_DRAWN = 24
_COLUMNS, _PIXELS = 3, 600
_MARGIN_S, _LONGEST_S = 0.15, 8
_OTHER = "#888888"


def draw_song_types(
    figure: Figure, types: Sequence[SongType], title: str, channel: int | None = None
) -> None:
    """Of many types, those that were sung most."""
    most = {one.name for one in sorted(types, key=lambda one: -len(one.places))[:MOST_DRAWN]}
    drawn = [one for one in types if one.name in most]
    colours = dict(zip((one.name for one in drawn), itertools.cycle(COLOURS)))
    columns = min(_COLUMNS, len(drawn))
    rows, order_inches = math.ceil(len(drawn) / columns), 0.9 + 0.17 * len(drawn)
    figure.set_size_inches(11, 0.5 + 2 * rows + order_inches)
    figure.suptitle(title)
    examples, order = figure.subfigures(2, height_ratios=[2 * rows, order_inches], squeeze=False).ravel()

    panels = examples.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, one in zip(panels, drawn, strict=False):
        _draw_example(axes, one, colours[one.name], channel)
    for axes in panels[len(drawn) :]:
        axes.remove()
    for axes in panels[len(drawn) - columns : len(drawn)]:
        axes.tick_params(labelbottom=True)
    notes = np.concatenate([one.example.notes.records for one in drawn])
    longest_s = min(_LONGEST_S, max(one.example.end_s - one.example.start_s for one in drawn))
    band = max(0, notes["low_hz"].min() / 1000 - 0.8), notes["high_hz"].max() / 1000 + 0.8
    panels[0].set(xlim=(-_MARGIN_S, longest_s + _MARGIN_S), ylim=band)
    examples.supxlabel("seconds", size=9)
    examples.supylabel("kHz", size=9)
    _draw_order(order.subplots(), types, colours)


def _draw_example(axes: Axes, kind: SongType, colour: str, channel: int | None) -> None:
    song = kind.example
    lead_s = min(_MARGIN_S, song.start_s)
    end_s = min(song.end_s, song.start_s + _LONGEST_S) + _MARGIN_S
    samples = read_span(song.file, song.start_s - lead_s, end_s, RATE, channel)
    decibels = spectrogram(samples, _PIXELS)
    draw_spectrogram(axes, decibels, decibels, -lead_s, len(samples) / RATE - lead_s)
    tracks = (song.notes.track(index)[:, KHZ] for index in range(len(song.notes)))
    lines = [
        np.column_stack([(start + np.arange(len(khz))) / 1000 - song.start_s, khz])
        for start, khz in zip(song.notes.records["start"], tracks, strict=True)
    ]
    axes.add_collection(LineCollection(lines, colors=colour, linewidths=1))
    singer = f", {kind.species.common_name}" if kind.species else ""
    label = f"{kind.name}: {plural(len(kind.places), 'song')}{singer}"
    axes.set_title(label, loc="left", color=colour, weight="bold", size=9)


def _draw_order(axes: Axes, types: Sequence[SongType], colours: dict[str, str]) -> None:
    names = [*colours, *(["others"] if len(types) > len(colours) else [])]
    sung = sorted((place, one.name) for one in types for place in one.places)
    numbers = [place + 1 for place, _ in sung]
    levels = [names.index(name if name in colours else "others") for _, name in sung]
    axes.plot(numbers, levels, color="#cccccc", linewidth=0.8, zorder=1)
    axes.scatter(numbers, levels, s=22 if len(sung) < 150 else 6, c=[colours.get(n, _OTHER) for _, n in sung])
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel="songs, in the order sung", ylabel="type")
    axes.locator_params(axis="x", integer=True)
