import msgspec

from birdwatchd.store.events import Event
from tests.store.stored import DAWN, ROBIN, payload_of


def event_of(species=ROBIN, start=DAWN, kind="alert", more=(), **flags):
    payload = payload_of(species, start) | dict(more)
    return Event(kind, payload["id"], msgspec.json.encode(payload), **flags)
