"""A running keeper, and what the tests do with one."""

import os
from contextlib import contextmanager

import msgspec

from birdwatchd.audio.capture.clock import Clock
from birdwatchd.audio.capture.wire import uptime
from birdwatchd.store.events import Event
from birdwatchd.store.files import DATABASE_NAME
from birdwatchd.store.keeping.keeper import Keeper
from birdwatchd.store.queries import open_history
from birdwatchd.store.records import Entry
from tests.station.rig import DEADLINE_S, wait_for
from tests.store.stored import payload_of

CLOCK = Clock()


@contextmanager
def keeping(folder, outputs=("mqtt",)):
    keeper = Keeper(folder, CLOCK)
    keeper.route(dict.fromkeys(outputs, lambda event: True))
    keeper.start()
    try:
        yield keeper
    finally:
        keeper.stop(DEADLINE_S)


def sing(keeper, payload=None, kind="alert", delivery="unsent", uptime_s=0):
    """A bird sings now. Returns its id."""
    payload = payload or payload_of()
    json = msgspec.json.encode(payload)
    event = Event(kind, payload["id"], json, CLOCK.boot_id, uptime_s, uptime(), payload["clock_synced"])
    keeper.add(Entry(json, delivery=delivery, boot_id=CLOCK.boot_id, uptime_s=uptime_s), event)
    return event.id


def drain(outbox):
    """Delivers all that the outbox gives, and returns the events."""
    events = []

    def step():
        while letters := outbox.take(500):
            events.extend(one.event for one in letters)
            outbox.settle(letters)
        return outbox.is_drained

    wait_for(step)
    return events


def ids_of(things):
    return [one["id"] if isinstance(one, dict) else one.id for one in things]


def listed(folder):
    with open_history(folder) as history:
        return list(history.detections())


def flip_a_bit(folder, within):
    """In the middle of each place where the database holds these bytes."""
    path = folder / DATABASE_NAME
    flipped = bytearray(within)
    flipped[len(within) // 2] ^= 1
    path.write_bytes(path.read_bytes().replace(within, flipped))


def cut_off(folder, size):
    path = folder / DATABASE_NAME
    os.truncate(path, path.stat().st_size - size)
