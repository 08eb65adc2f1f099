"""How fast a station's backlog drains, and whether kills and outages lose anything.

    python benchmarks/delivery.py backlog
    python benchmarks/delivery.py kills --model birdnet.model

Both run the real daemon and Mosquitto, and exit with 1 if anything is lost.
"""

import argparse
import random
import re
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
from birdwatchd.station import scene  # noqa: E402
from birdwatchd.store.queries import open_history  # noqa: E402
from birdwatchd.store.writing import open_store  # noqa: E402
from tests.station.mqtt.parts import Link  # noqa: E402
from tests.station.rig import Broker, Station, Subscriber, seconds, wait_for  # noqa: E402
from tests.station.servers import TOKEN, Receiver  # noqa: E402
from tests.store.release_0_1 import write_database  # noqa: E402

NOTES = 20  # in each waiting alert, which makes about 2 KB
JURA = {"latitude": 46.5, "longitude": 6.0}


def write_chorus(path, corpus):
    """The first seconds of a recording of each species, three times over."""
    firsts = [min(folder.iterdir()) for folder in sorted((corpus / "targets").iterdir())]
    songs = [read_audio(one, scene.RATE)[: 6 * scene.RATE] for one in firsts]
    soundfile.write(path, np.concatenate(3 * songs), scene.RATE)
    return str(path)


def drain(args, count, round_trip_s, home_assistant):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        backlog = [one["id"] for one in write_database(folder / "state", count, notes=NOTES)]
        with open_store(folder / "state"):
            pass  # so that its migration is not timed
        broker = stack.enter_context(Broker(folder)).start()
        subscriber = stack.enter_context(Subscriber(broker))
        port = stack.enter_context(Link(broker.port, round_trip_s / 2)).port if round_trip_s else broker.port
        station = stack.enter_context(Station(folder, port))
        sources = [{"file": write_chorus(folder / "chorus.wav", args.corpus), "speed": 4}]
        station.start(sources=sources, mqtt={"home_assistant": home_assistant})
        while len(subscriber.received) < count:
            time.sleep(0.5)
        subscriber.health(lambda one: not one["outbox_depth"])
        station.stop()
        subscriber.catch_up()
        arrivals = {}
        for one, payload in zip(
            (one for one in subscriber.received if "/detection/" in one.topic),
            subscriber.detections(),
            strict=True,
        ):
            arrivals.setdefault(payload["id"], (one.time, payload))
        live, events = station.logged_ids(), {one["id"] for one in subscriber.objects("/event")}
    old = set(backlog)
    began, ended = arrivals[backlog[0]][0], arrivals[backlog[-1]][0]
    delays = [arrivals[one][0] - seconds(arrivals[one][1]["end"]) for one in live if arrivals[one][0] < ended]
    in_order = [one for one in arrivals if one in old] == backlog
    print(
        f"{count:,} waiting, {1000 * round_trip_s:.0f} ms round trip: {count / (ended - began):,.0f} a second, "
        f"in order: {in_order}. {len(delays)} live alerts overtook them, at most {max(delays, default=0):.2f} s "
        f"after their last note."
        + f" Home Assistant had {len(events)} of {len(live)} events."
        * home_assistant
    )
    return in_order and (not home_assistant or events == set(live))


def backlog(args):
    return all([drain(args, 30_000, 0, False), drain(args, 2000, 0.05, True)])


def hear(station, count):
    for wanted in len(station.logged_ids()) + 1 + np.arange(count):
        wait_for(lambda wanted=wanted: len(station.logged_ids()) >= wanted)


def kills(args):
    """Every output is on. Between the kills the broker restarts, and the web servers fail for a while."""
    chance, restarts, failing = random.Random(0), 0, False
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Broker(folder)).start()
        subscriber = stack.enter_context(Subscriber(broker))
        web, phone = stack.enter_context(Receiver()), stack.enter_context(Receiver())
        web.interfere = phone.interfere = lambda _: (503, "") if failing else None
        station = stack.enter_context(Station(folder, broker.port)).configure(
            model=str(args.model.absolute()),
            location=JURA,
            sources=[{"file": write_chorus(folder / "chorus.wav", args.corpus), "speed": 20}],
            clips=True,
            mqtt={"home_assistant": True, "birdnet_go": True},
            notify={"url": phone.webhook["url"].replace("http", "json"), "events": "target"},
            webhook=web.webhook | {"events": ["detection", "bout"]},
            birdweather=web.birdweather,
        )
        for _ in range(args.kills):
            failing, restart = chance.random() < 0.3, chance.random() < 0.4
            station.start()
            hear(station, chance.randrange(10))
            if restart:
                broker.stop()
            hear(station, chance.randrange(10))
            time.sleep(chance.uniform(0, 0.2))
            station.kill()
            if restart:
                restarts += bool(broker.start())
        failing = False
        soundfile.write(folder / "quiet.wav", np.zeros(8000 * 600, np.int16), 8000)
        station.start(sources=[{"file": "quiet.wav"}])
        with open_history(station.state_dir) as history:
            wait_for(lambda: not history.db.execute("SELECT count(*) FROM outbox").fetchone()[0])
            is_sound = history.db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        station.stop()
        subscriber.catch_up()
        rows, logged, log = station.rows(), station.logged_ids(), station.log
    stored = {row["id"] for row in rows}
    hooked = {one.headers["Idempotency-Key"] for one in web.requests("hook")}
    mapped = {(one["scientificName"], seconds(one["timestamp"])) for one in web.objects("detections")}
    lost = {
        "the store": set(logged) - {row["id"] for row in rows if row["finished"]},
        "MQTT alerts": stored - set(subscriber.ids()),
        "MQTT bouts": stored - {one["id"] for one in subscriber.bouts()},
        "the webhook": {f"{one}-{kind}" for one in stored for kind in ("detection", "bout")} - hooked,
        "BirdWeather": {(row["scientific_name"], row["start"].timestamp()) for row in rows} - mapped,
    }
    interrupted = sum("interrupted" in row["payload"] for row in rows)
    print(
        f"{args.kills} kills, {restarts} restarts of the broker: {len(rows)} detections, {interrupted} cut short"
    )
    print("Lost:", ", ".join(f"{name} {len(missing)}" for name, missing in lost.items()))
    print(f"{len(phone.taken)} notifications, and every outbox is empty")
    return is_sound and not any(lost.values()) and not re.search(f"{TOKEN}|Traceback|damaged", log)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trial", choices=["backlog", "kills"])
    parser.add_argument("--model", type=Path, help="the BirdNET bundle, which BirdWeather needs")
    parser.add_argument("--kills", type=int, default=60)
    parser.add_argument("--corpus", type=Path, default=ROOT.parent / "shared" / "corpus")
    args = parser.parse_args()
    if args.trial == "kills" and not args.model:
        parser.error("kills needs --model")
    return int(not {"backlog": backlog, "kills": kills}[args.trial](args))


if __name__ == "__main__":
    sys.exit(main())
