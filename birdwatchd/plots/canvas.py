"""What the pictures share: their style, and saving them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from birdwatchd.errors import UsageError

SUFFIXES = (".png", ".svg", ".pdf", ".jpg")
_STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a name is not mathematics
    "font.size": 9,
    "savefig.dpi": 130,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextmanager
def new_figure() -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE):
        yield Figure(layout="constrained")


@contextmanager
def canvas(path: Path) -> Iterator[Figure]:
    """An empty figure, saved at `path` when the block ends."""
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{path}: a picture's name must end in {', '.join(SUFFIXES)}")
    with new_figure() as figure:
        yield figure
        try:
            figure.savefig(path)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from error
