"""Databases as the code of release 0.1.0 writes them.

The archive beside this file is `git archive 29d0f51` of its store, so that the tests need no history.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ARCHIVE = Path(__file__).with_suffix(".tar.gz")

_WRITER = """
import json, os, sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from birdwatchd.recognition.detection import Detection, Note
from birdwatchd.recognition.species import Species
from birdwatchd.station.store import Record, Store
folder, count, deliveries = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3].split()
birds = Species("Erithacus rubecula", "European Robin"), Species("Troglodytes troglodytes", "Eurasian Wren")
notes = tuple(Note(at / 10, 0.08, 3000 + 37 * at, 8000 - 53 * at, at % 7) for at in range(int(sys.argv[4])))
def records():
    for at in range(count):
        origin = datetime(2026, 4, 1, tzinfo=UTC) + timedelta(seconds=30 * at)
        detection = Detection(birds[at % 2], "m", 0, 1.4, 0.9, 3.1, 3000, 8000, notes)
        payload = detection.payload(station="garden", source="mic", origin=origin, clock_synced=True)
        print(json.dumps(payload))
        yield Record(payload, deliveries[at % len(deliveries)], "an earlier boot", at)
store = Store(folder / "detections.db")
store.save(records())
if sys.argv[5] == "True":
    sys.stdout.flush()
    os._exit(0)
store.close()
"""


def write_database(folder, count, deliveries=("unsent",), notes=3, killed=False):
    """Returns the payloads. If the station was `killed`, the rows are still in the log beside the file."""
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as code:
        subprocess.run(["tar", "-xzf", ARCHIVE, "-C", code], check=True)
        arguments = map(str, [folder.absolute(), count, " ".join(deliveries), notes, killed])
        printed = subprocess.check_output([sys.executable, "-E", "-c", _WRITER, *arguments], cwd=code)
    return [json.loads(line) for line in printed.splitlines()]
