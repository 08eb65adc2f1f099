"""Times each view of the web page with 500,000 detections.

    python benchmarks/page.py --model birdnet.model [--work FOLDER]

There are two stores: two years of a station, and a results folder with 60 days of ten sites. Each has 120 species,
the commonest with a fifth of all detections, and 2,000 verdicts. Every detection is a copy of one real bout.
Making them takes some minutes and 1 GB; with --work they are kept for the next run.
"""

import argparse
import os
import statistics
import tempfile
import time
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import corpus
import msgspec
import numpy as np

from birdwatchd.audio.files import read_audio
from birdwatchd.audio.fingerprint import fingerprint
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.intake import FULL_RATE
from birdwatchd.models.model import load_model
from birdwatchd.playback import sounds
from birdwatchd.store.clips import as_pcm
from birdwatchd.store.files import clip_path
from birdwatchd.store.queries import TIMEZONE_KEY, open_history
from birdwatchd.store.records import Entry, Minute, Recording
from birdwatchd.store.writing import open_store
from birdwatchd.web.access import OWN_SCRIPT
from birdwatchd.web.server import create_app
from birdwatchd.web.settings import PageSettings

SPECIES, VERDICTS, CLIPS, SITES, RECORDINGS = 120, 2000, 2000, 10, 15_000
SOUND = "field/S4A03895_20190522_181500.opus"
ZONE = "Europe/Paris"
END = datetime(2026, 6, 1, tzinfo=UTC)
REPEATS = 5


def entries(bout, names, count, days, random):
    """Most are at dawn, and the others at any hour of daylight."""
    weights = 1 / np.arange(1, SPECIES + 1)
    birds = random.choice(SPECIES, count, p=weights / weights.sum())
    hours = np.where(random.random(count) < 0.4, random.normal(5, 1.5, count), random.uniform(3, 20, count))
    for hour, bird in zip(np.sort(hours + 24 * random.integers(-days, 0, count)), birds, strict=True):
        one = msgspec.structs.replace(bout, species=names[bird], confidence=round(random.uniform(0.75, 1), 3))
        place = {"station": "wood", "source": "mic", "clock_synced": True, "file": SOUND}
        name = str(uuid.UUID(bytes=random.bytes(16)))
        yield Entry(msgspec.json.encode(one.payload(origin=END + timedelta(hours=hour), id=name, **place)))


def minutes(days):
    return (Minute(END - timedelta(minutes=number), 60, 0) for number in range(days * 1440, 0, -1))


def make(folder, kind, model, path, count):
    random, samples = np.random.default_rng(0), read_audio(path, FULL_RATE)
    bout = max(Engine(model, FULL_RATE).run([samples]), key=lambda one: one.confidence)
    names = [model.species[row] for row in random.choice(len(model.species), SPECIES, replace=False)]
    (folder / "clips").mkdir(parents=True)
    with open_store(folder, synced=False) as store, store.transaction():
        store.db.execute("PRAGMA cache_size = -200000")
        store.put_state(TIMEZONE_KEY, ZONE.encode())
        if kind == "station":
            store.put(entries(bout, names, count, 730, random), minutes(730))
            (folder / "clip").write_bytes(sounds.Sound(as_pcm(samples, FULL_RATE, 60), FULL_RATE, 0).wav())
            query = "UPDATE detections SET clip_s = 0 WHERE seq > ? RETURNING id"
            for (name,) in store.db.execute(query, (count - CLIPS,)).fetchall():
                os.link(folder / "clip", clip_path(folder, name))
        else:
            for site in range(SITES):
                (copy := folder / f"site{site}.opus").symlink_to(path)
                recording = Recording(fingerprint(copy).key, str(copy), copy.stem, END, 10)
                store.put_recording(recording, entries(bout, names, count // SITES, 60, random), minutes(60))
            for number in range(RECORDINGS):
                store.update_recording(Recording(b"%d" % number, "", f"site{number % SITES}", END, 10))
        for seq in random.choice(count, VERDICTS, replace=False).tolist():
            (name,) = store.db.execute("SELECT id FROM detections WHERE seq = ?", (seq + 1,)).fetchone()
            store.judge(name, "right" if random.random() < 0.8 else "wrong")


def views(folder):
    """The requests, by name."""
    with open_history(folder) as history:
        common = history.species()[0].scientific_name
        ids = [one for (one,) in history.db.execute("SELECT id FROM detections ORDER BY seq DESC LIMIT 20")]
        site = history.row(ids[0]).site
        (oldest,) = history.db.execute("SELECT id FROM detections WHERE seq = 1000").fetchone()
    return {
        "A day": "/?date=2026-05-20",
        "7 days": "/?date=2026-05-20&days=7",
        "30 days": "/?date=2026-05-20&days=30",
        "30 days of one site": f"/?date=2026-05-20&days=30&site={site}",
        "The calendar": "/days",
        "All species": "/species",
        "The commonest species": f"/species?name={common}",
        "The same at one site": f"/species?name={common}&site={site}",
        "Detections": "/detections",
        "Detections, far back": f"/detections?before={oldest}",
        "Detections, unchecked": f"/detections?verdict=unchecked&species={common}",
        "Detections, wrong": f"/detections?verdict=wrong&species={common}",
        "One detection, with its picture": f"/detection?id={ids[0]}",
        "A card's picture": f"/figure?id={ids[1]}",
        "A sound": f"/clips/{ids[2]}.wav",
        "The review queue": "/review",
        "The queue of the commonest species": f"/review?species={common}",
        "Learning": "/learning",
        "The open page's poll": "/live",
        "A verdict": {"id": ids[3]},
    }


def cpu_s(client, request, turn):
    start = time.process_time()
    if isinstance(request, str):
        reply = client.get(request)
    else:
        verdict = ("wrong", "undo")[turn % 2]
        reply = client.post("/verdict", data=request | {"verdict": verdict}, headers={OWN_SCRIPT: "1"})
    assert reply.status_code == 200 and b"cannot be read" not in reply.data, reply.text
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--work", type=Path)
    parser.add_argument("--detections", type=int, default=500_000)
    corpus.add_argument(parser)
    args = parser.parse_args()
    columns = []
    sounds.REMEMBERED = 0  # or a sound would be cut only the first time
    with tempfile.TemporaryDirectory() as scratch:
        for kind in ("station", "results"):
            folder = (args.work or Path(scratch)).absolute() / kind
            if not folder.exists():
                make(folder, kind, load_model(args.model), args.corpus / SOUND, args.detections)
            client = create_app(PageSettings(str(folder), kind, model=str(args.model))).test_client()
            columns.append(
                {
                    name: statistics.median([cpu_s(client, request, turn) for turn in range(REPEATS + 1)][1:])
                    for name, request in views(folder).items()
                }
            )
    print("| View, in ms of CPU | Station | Results folder |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{column[name] * 1000:.0f}' for column in columns)} |")


if __name__ == "__main__":
    main()
