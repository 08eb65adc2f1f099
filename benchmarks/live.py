"""The live daemon on a PulseAudio microphone: start-up, idle cost, and the delay from a note to a subscriber.

    python benchmarks/live.py [--idle-s 60] [--song-s 240]

The sound server, the broker and the subscriber are not counted; every process of the daemon is.
"""

import argparse
import csv
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import soundfile
import soxr

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from birdwatchd.audio.files import read_audio  # noqa: E402
from birdwatchd.models.model import load_model  # noqa: E402
from birdwatchd.tracks import RATE as TRACKER_RATE  # noqa: E402
from birdwatchd.tracks.tracker import TrackerSettings, find_segments  # noqa: E402
from tests.station.rig import Broker, Pulse, Station, Subscriber, seconds  # noqa: E402

RATE = 48_000
QUIET_RMS = 10 ** (-60 / 20)
SETTLE_S = 5
STARTS = 5
EXCERPT_S, PAUSE_S = 8, 2


def cpu_and_wakeups(pids):
    """Seconds on a core, and how often a thread was put on one."""
    tasks = [task for pid in pids for task in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    nanoseconds, _, runs = np.sum([list(map(int, task.read_text().split())) for task in tasks], axis=0)
    return np.array([nanoseconds / 1e9, runs])


def start_up_s(station):
    began = time.monotonic()
    station.start()
    took = time.monotonic() - began
    station.stop()
    return took


def songs(corpus, total_s):
    """The openings of recordings spread over the corpus, each with a pause after it, and their species."""
    with (corpus / "targets.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for number in np.random.default_rng(0).permutation(len(rows))[: total_s // (EXCERPT_S + PAUSE_S)]:
        samples = read_audio(corpus / rows[number]["path"], RATE)[: EXCERPT_S * RATE]
        yield np.pad(samples, (0, (EXCERPT_S + PAUSE_S) * RATE - len(samples))), rows[number]["species"]


def first_note_s(samples):
    """Of the nearest singer: the first note within 15 dB of the loudest."""
    notes = find_segments(soxr.resample(samples, RATE, TRACKER_RATE), TrackerSettings()).records
    return notes["start"][notes["level_db"] > notes["level_db"].max() - 15].min() / 1000


def measure_idle(station, pulse, idle_s):
    quiet = station.folder / "quiet.wav"
    soundfile.write(
        quiet, np.random.default_rng(0).normal(0, QUIET_RMS, (idle_s + 2 * SETTLE_S) * RATE), RATE
    )
    pulse.play(quiet)
    time.sleep(SETTLE_S)
    pids = station.pids()
    before = [cpu_and_wakeups([pid]) for pid in pids]
    time.sleep(idle_s)
    rates = [(cpu_and_wakeups([pid]) - then) / idle_s for pid, then in zip(pids, before, strict=True)]
    pulse.hush()
    cpu, wakeups = np.transpose(rates)
    print(
        f"Idle CPU: {100 * cpu.sum():.2f} % of a core (daemon {100 * cpu[0]:.2f}, capture {100 * cpu[1]:.2f})"
    )
    print(f"Wake-ups: {wakeups.sum():.0f} a second (daemon {wakeups[0]:.0f}, capture {wakeups[1]:.0f})")


def borrowed_mb(pids):
    """What PSS charges to other programs, this one too, for sharing the files of Python and its packages."""
    resident, charged = defaultdict(Counter), 0
    for pid in pids:
        for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
            key, *values = line.split()
            if not key.endswith(":"):
                file = values[-1] if "python" in values[-1] else None
            elif file and key == "Rss:":
                resident[file][pid] += int(values[0])
            elif file and key == "Pss:":
                charged += int(values[0])
    return (sum(max(sizes.values()) for sizes in resident.values()) - charged) * 1024 / 1e6


def report_memory(station, when):
    daemon, capture = station.memory_mb("Pss")
    alone = daemon + capture + borrowed_mb(station.pids())
    print(f"Memory (PSS) {when}: {alone:.0f} MB with no other Python running; ", end="")
    print(f"{daemon + capture:.0f} MB as it is here (daemon {daemon:.0f}, capture {capture:.0f})")


def measure_delay(station, pulse, subscriber, excerpts):
    soundfile.write(station.folder / "songs.wav", np.concatenate([samples for samples, _ in excerpts]), RATE)
    began = time.time()
    pulse.play(station.folder / "songs.wav").wait()
    arrivals = [one.time for one in subscriber.received if "/detection/" in one.topic]
    pairs = list(zip(arrivals, subscriber.detections(), strict=False))
    print(f"Delay to the subscriber, over {len(pairs)} detections:")
    for key, name in (("end", "the end of the deciding note"), ("start", "the first note of the bout")):
        median, high = np.percentile([arrived - seconds(one[key]) for arrived, one in pairs], [50, 95])
        print(f"  from {name}: median {median:.2f} s, 95th percentile {high:.2f} s")
    delays = []
    for number, (samples, species) in enumerate(excerpts):
        start = began + number * (EXCERPT_S + PAUSE_S)
        own = [
            at
            for at, one in pairs
            if one["scientific_name"] == species and 0 < at - start < EXCERPT_S + PAUSE_S
        ]
        delays += [at - start - first_note_s(samples) for at in own[:1]]
    print(f"  from the first note of the recording: median {np.median(delays):.2f} s, ", end="")
    print(f"in the {len(delays)} of {len(excerpts)} whose bird is named")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--idle-s", type=int, default=60)
    parser.add_argument("--song-s", type=int, default=240, help="0 leaves the delays out")
    parser.add_argument("--corpus", type=Path, default=ROOT.parent / "shared" / "corpus")
    parser.add_argument("--model", type=Path, help="default: the bundled one")
    args = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Broker(folder)).start()
        pulse = stack.enter_context(Pulse()).start()
        subscriber = stack.enter_context(Subscriber(broker))
        station = stack.enter_context(Station(folder, broker.port))
        station.env = pulse.env
        station.configure(sources=[{"device": "pulse"}], health_interval_s=None)
        if args.model:
            station.configure(model=str(args.model.absolute()), location={"latitude": 46.5, "longitude": 6.0})
            station.configure(targets=[one.scientific_name for one in load_model().species])
        print(f"Start-up to READY=1: {statistics.median(start_up_s(station) for _ in range(STARTS)):.2f} s")
        station.start()
        measure_idle(station, pulse, args.idle_s)
        report_memory(station, "when idle")
        if args.song_s:
            measure_delay(station, pulse, subscriber, list(songs(args.corpus, args.song_s)))
            report_memory(station, "after song")
        station.stop()


if __name__ == "__main__":
    main()
