"""The learn button. The work is done in a child process, so that its memory goes when it ends."""

import subprocess
import sys
import threading
from pathlib import Path
from typing import Literal

import msgspec

from birdwatchd.errors import BirdwatchError

LONGEST_S = 900

Task = Literal["learn", "undo"]


class Result(msgspec.Struct, frozen=True):
    summary: str
    changed: bool = False
    before: float | None = None  # the share of held-out verdicts that the model agrees with
    after: float | None = None


class Learning:
    def __init__(self, folder: Path, model: Path | None) -> None:
        self.result: Result | None = None  # of the last task
        self._arguments = [str(folder), str(model or "")]
        self._working = threading.Lock()

    @property
    def busy(self) -> bool:
        return self._working.locked()

    def start(self, task: Task) -> None:
        """Returns at once. While one task runs, another is ignored."""
        if self._working.acquire(blocking=False):
            threading.Thread(target=self._wait_for, args=[task], daemon=True).start()

    def _wait_for(self, task: Task) -> None:
        command = [sys.executable, "-P", "-m", __name__, task, *self._arguments]
        try:
            output = subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=LONGEST_S)
            self.result = msgspec.json.decode(output, type=Result)
        except (OSError, subprocess.SubprocessError, msgspec.DecodeError):
            self.result = Result("It stopped before it had finished. The log may say why.")
        finally:
            self._working.release()


def _work(task: str, folder: str, model: str) -> Result:
    from birdwatchd.cells import printable
    from birdwatchd.models.learnt import LEARNT_NAME
    from birdwatchd.training.verdicts import learn, undo

    try:
        if task == "undo":
            return Result(undo(Path(folder, LEARNT_NAME)), changed=True)
        outcome = learn(Path(folder), Path(model) if model else None)
        return Result(outcome.summary, outcome.accepted, outcome.before, outcome.after)
    except (BirdwatchError, OSError) as error:
        return Result(printable(str(error)))


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(_work(*sys.argv[1:])))
