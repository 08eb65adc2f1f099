"""Days of audio at high speed, with reloads: memory, open files and threads must stay flat.

    python benchmarks/soak.py [--hours 72] [--reloads 100]

The audio is the field clips over and over. Each reload changes the model, the targets and the broker's
settings; clips, Home Assistant, a webhook and notifications are on. Exits with 1 if anything grew or any
audio, alert or bout was lost.
"""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import soundfile

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from birdwatchd.audio.files import read_audio  # noqa: E402
from birdwatchd.models.model import load_model  # noqa: E402
from tests.station.rig import Broker, Station, Subscriber, copy_bundled_model  # noqa: E402
from tests.station.servers import Receiver  # noqa: E402

RATE = 24_000
MAX_SPEED = 1_000_000
MAX_GROWTH_MB = 3
REPORTS = 10


def write_days(path, corpus, hours):
    """One unbroken file, so that one engine lives through it all. 72 hours take 12 GB."""
    day = np.concatenate([read_audio(clip, RATE) for clip in sorted((corpus / "field").iterdir())])
    day = (day.clip(-1, 1) * 32767).astype(np.int16)
    left = round(hours * 3600 * RATE)
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16", format="RF64") as file:
        while left > 0:
            file.write(day[:left])
            left -= len(day)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hours", type=float, default=72)
    parser.add_argument("--reloads", type=int, default=100)
    parser.add_argument("--corpus", type=Path, default=ROOT.parent / "shared" / "corpus")
    args = parser.parse_args()
    names = [species.scientific_name for species in load_model(None).species]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_days(folder / "days.wav", args.corpus, args.hours)
        copy_bundled_model(folder / "other.model")
        broker = stack.enter_context(Broker(folder)).start()
        subscriber = stack.enter_context(Subscriber(broker))
        station = stack.enter_context(Station(folder, broker.port))
        sources = [{"file": "days.wav", "speed": MAX_SPEED}]
        web, phone = stack.enter_context(Receiver()), stack.enter_context(Receiver())
        station.start(
            sources=sources,
            clips={"quota_mb": 20},
            keep_detections=1000,
            mqtt={"home_assistant": True},
            webhook=web.webhook,
            notify={"url": phone.webhook["url"].replace("http", "json"), "events": "new_species"},
        )
        process, samples = Path(f"/proc/{station.process.pid}"), []
        print("hours  reloads  RSS (MB)  files  threads")
        for count in range(args.reloads):
            due_s = 0.95 * args.hours * 3600 * (count + 1) / args.reloads
            while subscriber.health()["sources"]["mic"]["audio_s"] < due_s:
                assert station.process.poll() is None, "the daemon ended early"
                time.sleep(0.1)
            samples.append(
                (
                    station.memory_mb("Rss")[0],
                    *(len(list((process / one).iterdir())) for one in ("fd", "task")),
                )
            )
            if (count + 1) % max(1, args.reloads // REPORTS) == 0:
                print(
                    "{:5.1f}  {:7}  {:8.1f}  {:5}  {:7}".format(due_s / 3600, count, *samples[-1]), flush=True
                )
            odd = count % 2
            station.reload(
                model=["other.model", None][odd], targets=names[odd:], mqtt={"keepalive_s": 30 + odd}
            )
        station.process.wait()
        heard_s = subscriber.source("ended")["audio_s"]
        logged = station.logged_ids()
        subscriber.catch_up()
        for received in (subscriber.detections(), subscriber.bouts(), web.objects("hook")):
            assert set(logged) <= {one["id"] for one in received}
        reloads = station.log.count("reloaded")
    _, early, _, late = (np.median(quarter, axis=0) for quarter in np.array_split(samples, 4))
    memory, files, threads = late - early
    print(f"{heard_s / 3600:.2f} hours heard, {reloads} reloads, all {len(logged)} detections delivered")
    print(
        f"From the second quarter to the last: {memory:+.1f} MB, {files:+.0f} files, {threads:+.0f} threads"
    )
    lost = abs(heard_s - args.hours * 3600) > 0.01 or reloads != args.reloads
    return int(lost or memory > MAX_GROWTH_MB or files > 0 or threads > 0)


if __name__ == "__main__":
    sys.exit(main())
