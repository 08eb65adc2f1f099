"""Takes up what has been learnt from verdicts. A thread of its own keeps the disk away from the engines."""

import logging
import threading
from pathlib import Path

from birdwatchd.audio.capture.wire import pause_until, uptime
from birdwatchd.models.learnt import stamp
from birdwatchd.models.model import Model, with_learnt

log = logging.getLogger(__name__)

LOOK_S = 3.0


class LessonWatcher:
    """`model` is the configured one, with what the state folder's verdicts have taught it."""

    def __init__(self, configured: Model, state_dir: Path) -> None:
        self.model = self._configured = configured
        self._state_dir = state_dir
        self._lock = threading.Lock()
        self._stamp: object = None
        self._look()
        threading.Thread(target=self._work, name="lessons", daemon=True).start()

    def configure(self, configured: Model) -> None:
        if configured is not self._configured:
            with self._lock:
                self.model, self._configured, self._stamp = configured, configured, None
            self._look()

    def _work(self) -> None:
        while True:
            pause_until(uptime() + LOOK_S)
            self._look()

    def _look(self) -> None:
        with self._lock:
            if (found := stamp(self._state_dir)) != self._stamp:
                self.model, self._stamp = with_learnt(self._configured, self._state_dir), found
                if found is None or self.model is not self._configured:
                    log.info("with what is now learnt from verdicts, the model is %s", self.model.id)
