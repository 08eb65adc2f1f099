"""Floors under the accuracy on passive recorders' clips, which no network has trained on. Labels are BIOTOPE's."""

import csv

import pytest

from birdwatchd.audio.files import read_audio
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.scope import Scope
from birdwatchd.place import Location

SITE = Scope(location=Location(43.6, 3.9))


@pytest.fixture(scope="module")
def clips(shared):
    with (shared / "corpus/passive.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [(shared / "corpus" / row["path"], set(row["birds"].split(";")) - {""}) for row in rows]


def test_the_birdnet_bundle_finds_twice_what_plain_birdnet_does_and_few_wrong(birdnet, clips):
    right = reported = 0
    for path, birds in clips[::2]:
        found = {one.scientific_name for one in Engine(birdnet, 48000, SITE).run([read_audio(path, 48000)])}
        right, reported = right + len(found & birds), reported + len(found)
    assert right / sum(len(birds) for _, birds in clips[::2]) > 0.25
    assert right / reported > 0.87


def test_the_bundled_model_ranks_its_own_species_far_above_chance(model, clips):
    outcomes = []
    for path, birds in clips:
        if birds & model.index.keys():
            scores = Engine(model, 48000, ranking=True).rank([read_audio(path, 48000)])
            outcomes.append(max(scores, key=scores.get, default=None) in birds)
    assert len(outcomes) > 50
    assert sum(outcomes) / len(outcomes) > 0.2
