"""What a run tells the user on standard error: a bar in a terminal, failures, and a summary."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from birdwatchd.cells import printable


class Progress:
    def __init__(self) -> None:
        self.done = self.failed = 0
        self._bar: Any = None

    @contextmanager
    def showing(self, total: int) -> Iterator[None]:
        if sys.stderr.isatty():
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # no thread, as workers are about to be forked
            layout = "{percentage:3.0f}%|{bar}| {n:.0f}/{total} files [{elapsed}<{remaining}]"
            self._bar = tqdm(total=total, bar_format=layout, leave=False, miniters=0, smoothing=0.05)
        try:
            yield
        finally:
            if self._bar is not None:
                self._bar.close()

    def within_file(self, share: float) -> None:
        if self._bar is not None:
            self._bar.update(self.done + share - self._bar.n)

    def next_file(self) -> None:
        self.done += 1
        self.within_file(0)

    def clear(self) -> None:
        """Takes the bar off the terminal until its next step, to make room for other text."""
        if self._bar is not None:
            self._bar.clear()

    def say(self, message: str) -> None:
        self.clear()
        print(printable(message), file=sys.stderr)

    def fail(self, error: object) -> None:
        self.failed += 1
        self.say(f"birdwatchd: {error}")
