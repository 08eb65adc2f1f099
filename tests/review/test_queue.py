from datetime import timedelta

import numpy as np

from birdwatchd.models.species import Species
from birdwatchd.review.queue import Pool, offers
from birdwatchd.store.queries import EVERYTHING
from birdwatchd.store.writing import open_store
from tests.store.stored import DAWN, ROBIN, WREN, store_detections

OWL = Species("Strix aluco", "Tawny Owl")


def reviewed(folder, count, is_right, ids=None):
    """The rows that are offered, each judged as it comes."""
    rows = []
    with open_store(folder, synced=False) as store:
        while len(rows) < count and (offer := next(offers(Pool(store, EVERYTHING, ids)), None)):
            store.judge(offer.row.id, "right" if is_right(offer.row) else "wrong")
            rows.append(offer.row)
    return rows


def many(species):
    return [(species, DAWN + timedelta(minutes=at), 0.75 + at / 400) for at in range(100)]


def test_each_species_is_checked_once_and_then_the_doubtful_one_most_and_near_its_limit(tmp_path):
    store_detections(tmp_path, [*many(ROBIN), *many(WREN)[:99], (OWL, DAWN, 0.8)])
    rows = reviewed(tmp_path, 43, lambda row: row.heard_as == ROBIN.scientific_name or row.confidence > 0.9)
    assert [(row.common_name, round(row.confidence, 4)) for row in rows[:3]] == [
        ("Tawny Owl", 0.8),
        ("Eurasian Wren", 0.995),
        ("European Robin", 0.9975),
    ]
    wrens = np.array([row.confidence for row in rows if row.heard_as == WREN.scientific_name])
    assert len(wrens) > 22 and np.median(abs(wrens - 0.9)) < 0.04  # at random, it would be 0.06


def test_all_that_can_be_heard_is_offered_once(tmp_path):
    ids = [one["id"] for one in store_detections(tmp_path, many(ROBIN))][::10]
    assert sorted(row.id for row in reviewed(tmp_path, 100, lambda _: True, ids)) == sorted(ids)
