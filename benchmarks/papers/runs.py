"""What the comparisons of both papers share: their sizes, their protocols and their stored results."""

import sys
import time
from typing import NamedTuple

import numpy as np

PROTOCOLS = {"paper": "Paper protocol", "new": "New recordists"}
TEST_FOLD = 0


class Size(NamedTuple):
    frame_step_ms: int  # more than 1 also limits a segment to 20 frames
    segments: int  # of each species, for its GMM-HMMs
    dnn_steps: int
    ubm_components: int
    cepstral_s: int  # from the start of each recording


SIZES = {
    "small": Size(1, 3000, 4000, 256, 30),
    "full": Size(1, 20_000, 12_000, 1024, 60),
}


class Runs:
    """Each run's arrays, in a file of its own, so that a stopped command goes on where it was."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def __contains__(self, name):
        return (self.folder / f"{name}.npz").exists()

    def get(self, name):
        if name not in self:
            return None
        with np.load(self.folder / f"{name}.npz") as arrays:
            return dict(arrays)

    def save(self, name, arrays):
        unfinished = self.folder / f"{name}.part.npz"
        np.savez(unfinished, **arrays)
        unfinished.replace(self.folder / f"{name}.npz")
        print(f"{name}: done after {time.process_time():.0f} s of CPU", file=sys.stderr, flush=True)


def markdown(title, header, rows):
    """Rows are a name, the paper's figure, and ours. One in which none of ours was run is left out."""

    def cell(value):
        return "-" if value is None else value if isinstance(value, str) else f"{value:.1f}"

    lines = [" | ".join(map(cell, row)) for row in rows if any(value is not None for value in row[2:])]
    if lines:
        print(f"### {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        print(*(f"| {line} |" for line in lines), "", sep="\n")
