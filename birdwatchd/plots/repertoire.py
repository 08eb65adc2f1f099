"""A species' elements and how often each is used (Jancovic and Kokuer 2019, figures 4 and 7)."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from birdwatchd.models.elements.scoring import Element

_COLUMNS = 6
_COLOUR, _GENERAL_COLOUR = "#1d6b4f", "#999999"


def draw_repertoire(figure: Figure, elements: Sequence[Element], title: str) -> None:
    """Elements keep the numbers that detections give them, and are drawn from the most used to the least."""
    ranked = sorted(range(len(elements)), key=lambda number: (number == 0, -elements[number].share))
    colours = [_COLOUR if number else _GENERAL_COLOUR for number in ranked]
    rows = math.ceil(len(ranked) / _COLUMNS)
    figure.set_size_inches(11, 2.6 + 1.6 * rows)
    figure.suptitle(title)
    shapes, shares = figure.subfigures(2, height_ratios=[0.3 + 1.6 * rows, 2], squeeze=False).ravel()

    panels = shapes.subplots(rows, _COLUMNS, sharey=True, squeeze=False).ravel()
    for axes, number, colour in zip(panels, ranked, colours, strict=False):
        element = elements[number]
        ends_ms = np.cumsum(element.state_ms)
        middles_ms = ends_ms - np.array(element.state_ms) / 2
        axes.plot(middles_ms, np.array(element.hz) / 1000, "o-", color=colour, markersize=3)
        axes.set_title(f"{number or '0, any other note'}: {element.share:.0%}", size=9)
        axes.set_xlim(0, max(1, ends_ms[-1]))
        axes.locator_params(nbins=4)
        axes.grid(axis="y", alpha=0.3)
    for axes in panels[len(ranked) :]:
        axes.remove()
    shapes.supxlabel("milliseconds", size=9)
    shapes.supylabel("kHz", size=9)

    bars = shares.subplots()
    bars.bar(list(map(str, ranked)), [100 * elements[number].share for number in ranked], color=colours)
    bars.set(xlabel="element", ylabel="% of training notes")
