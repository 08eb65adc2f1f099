"""A store with detections in it, for the tests of what reads one."""

from birdwatchd.detection.records import Detection, Note
from birdwatchd.models.species import Species
from birdwatchd.store.database import DATABASE_NAME, Record, Store

ROBIN = Species("Erithacus rubecula", "European Robin")
WREN = Species("Troglodytes troglodytes", "Eurasian Wren")
NOTES = (Note(0.0, 0.2, 6000, 8000, 1), Note(1.0, 0.4, 3000, 4000, 2))


def store_detections(state_dir, heard, delivery="sent"):
    """Stores each (species, start, confidence), and returns the payloads."""
    payloads = [
        Detection(species, "m", 0.0, 1.4, confidence, 3.0, 3000, 8000, NOTES).payload(
            station="garden", source="mic", origin=start, clock_synced=True
        )
        for species, start, confidence in heard
    ]
    store = Store(state_dir / DATABASE_NAME)
    store.save(Record(payload, delivery, "boot", 0.0) for payload in payloads)
    store.close()
    return payloads
