"""Detections for the tests of a store, and of what reads one."""

from datetime import UTC, datetime, timedelta

import msgspec

from birdwatchd.detection.records import Bout, Note, Song
from birdwatchd.models.species import Species
from birdwatchd.store.events import Event
from birdwatchd.store.records import Entry
from birdwatchd.store.rows import put_event
from birdwatchd.store.writing import open_store

ROBIN = Species("Erithacus rubecula", "European Robin")
WREN = Species("Troglodytes troglodytes", "Eurasian Wren")
NOTES = (Note(0.0, 0.2, 6000, 8000, 1), Note(1.0, 0.4, 3000, 4000, 2))
SONGS = (Song(0.0, 1.4, 3000, 8000, 2),)
DAWN = datetime(2027, 4, 12, 4, 30, tzinfo=UTC)


def payload_of(species=ROBIN, start=DAWN, confidence=0.9, start_s=0.0, **place):
    bout = Bout(species, "m", start_s, start_s + 1.4, confidence, 3.0, 3000, 8000, NOTES, songs=SONGS)
    return bout.payload(
        **{"station": "garden", "source": "mic", "origin": start, "clock_synced": True} | place
    )


def entry_of(payload, **fields):
    return Entry(msgspec.json.encode(payload), **fields)


def store_detections(folder, heard, delivery="sent"):
    """Stores each (species, start, confidence), and returns the payloads."""
    payloads = [payload_of(*one) for one in heard]
    with open_store(folder, synced=False) as store:
        store.put(entry_of(payload, delivery=delivery) for payload in payloads)
    return payloads


def store_backlog(folder, count, species=ROBIN, start=DAWN, outputs=("mqtt",), **place):
    """Alerts of an earlier boot, a second apart, that wait for these outputs. Returns their payloads."""
    folder.mkdir(exist_ok=True)
    payloads = [payload_of(species, start + timedelta(seconds=at), **place) for at in range(count)]
    with open_store(folder, synced=False) as store, store.transaction():
        for payload in payloads:
            entry = entry_of(payload, delivery="unsent")
            store.put([entry])
            for output in outputs:
                put_event(store.db, output, Event("alert", payload["id"], entry.json, "an earlier boot"))
    return payloads
