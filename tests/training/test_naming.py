from pathlib import Path

import pytest

from birdwatchd.corpus.manifest import Recording
from birdwatchd.errors import UsageError
from birdwatchd.models.species import Species
from birdwatchd.training.data.naming import Names

KNOWN = [Species("Cecropis daurica", "Red-rumped Swallow"), Species("Erithacus rubecula", "European Robin")]


def add(names, species, common_name=""):
    return names.birds.index(names.add(Recording(Path("a.wav"), species, common_name or species)))


@pytest.mark.parametrize(
    ("species", "common_name", "label"),
    [
        ("Erithacus rubecula", "", 1),
        ("European robin", "", 1),
        ("Erithacus rubecula melophilus", "", 1),
        ("Hirundo daurica", "Red-rumped Swallow", 0),
        ("Hirundo daurica", "", 0),
        ("Cecropis rufula", "European Red-rumped Swallow", 0),
    ],
)
def test_another_name_for_a_known_bird_adds_no_species(species, common_name, label):
    names = Names(KNOWN, {})
    assert add(names, species, common_name) == label
    assert names.birds == KNOWN


def test_a_rejected_bird_is_recognised_by_its_common_name():
    names = Names(KNOWN, {"Emberiza cirlus": "Cirl Bunting"})
    assert add(names, "Cirl bunting") == add(names, "Emberiza cirlus") == 2
    assert names.birds[2:] == [Species("Emberiza cirlus", "Cirl Bunting")]


@pytest.mark.parametrize("name", ["Robin", "Erithacus rubecola", "Europian Robin", "Motacilla rubecula"])
def test_a_name_that_may_be_a_known_birds_is_refused(name):
    with pytest.raises(UsageError, match="may be the model's European Robin"):
        add(Names(KNOWN, {}), name)


def test_a_similar_name_with_a_common_name_of_its_own_is_a_new_bird():
    assert add(Names(KNOWN, {}), "Muscicapa daurica", "Asian Brown Flycatcher") == 2
    assert add(Names(KNOWN, {}), "Erithacus akahige") == 2


def test_a_background_folder_named_for_a_known_bird_is_of_that_bird():
    assert Names(KNOWN, {}).find(Recording(Path("a.wav"), label="Erithacus_rubecula")) == KNOWN[1]
    assert Names(KNOWN, {}).find(Recording(Path("a.wav"), label="gate")) is None


def test_two_names_of_a_new_bird_add_it_once():
    names = Names(KNOWN, {})
    assert (
        add(names, "Miliaria calandra") == add(names, "Emberiza calandra") == add(names, "Corn bunting") == 2
    )
    assert names.birds[2].common_name == "Corn Bunting"


def test_a_frog_is_not_taken_for_a_bird_with_its_epithet():
    assert add(Names([Species("Lullula arborea", "Woodlark")], {}), "Hyla arborea") == 1


@pytest.mark.parametrize("species", ["Cecropis daurica", "Parus major"])
def test_names_of_two_birds_are_refused(species):
    with pytest.raises(UsageError, match="are two birds"):
        add(Names(KNOWN, {}), species, "European Robin")
