"""Keeps the tables of a results folder in step with the verdicts that are given on the page."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from birdwatchd.errors import BirdwatchError
from birdwatchd.store.queries import open_history

PAUSE_S = 2.0
NICENESS = 15


def _stamp(folder: Path) -> object:
    with suppress(BirdwatchError), open_history(folder) as history:
        return history.db.execute("SELECT count(*), max(time) FROM verdicts").fetchone()
    return None


@contextmanager
def keeping_tables_fresh(folder: Path) -> Iterator[None]:
    """A child process writes them, as a season's take long enough to slow the page. The end waits for it."""
    ending, written = threading.Event(), _stamp(folder)

    def follow() -> None:
        nonlocal written
        is_last = False
        while not is_last:
            is_last = ending.wait(PAUSE_S)
            if (stamp := _stamp(folder)) not in (written, None):
                command = [sys.executable, "-P", "-m", __name__, str(folder)]
                subprocess.run(command, start_new_session=True, check=False)  # out of the reach of Ctrl-C
                written = stamp

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join()


if __name__ == "__main__":
    from birdwatchd.survey.results.exports import refresh_exports

    os.nice(NICENESS)
    try:
        refresh_exports(Path(sys.argv[1]))
    except (BirdwatchError, OSError) as error:
        sys.exit(f"birdwatchd: the folder's tables still lack the last verdicts: {error}")
