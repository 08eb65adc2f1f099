"""Which names are a known bird's."""

import pickle
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdwatchd.errors import UsageError
from birdwatchd.models import names
from birdwatchd.models.model import load_model


def refusal(model, *typed):
    with pytest.raises(UsageError) as caught:
        model.rows_of(typed)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "bird"),
    [
        ("Parus palustris", "Poecile palustris"),
        ("parus_caeruleus", "Cyanistes caeruleus"),
        ("Poecile atricapilla", "Poecile atricapillus"),
        ("Parus atricapillus", "Poecile atricapillus"),
        ("Hirundo daurica", "Cecropis daurica"),
        ("Cecropis rufula", "Cecropis daurica"),
        ("Eurasian Chaffinch", "Fringilla coelebs"),
        ("Common Blackbird", "Turdus merula"),
        ("Common Rock Thrush", "Monticola saxatilis"),
        ("European Crested Tit", "Lophophanes cristatus"),
        ("Hedge Sparrow", "Prunella modularis"),
        ("blue tit", "Cyanistes caeruleus"),
        ("Tit, Great", "Parus major"),
        ("Erithacus rubecula melophilus", "Erithacus rubecula"),
        ("Parus major Linnaeus, 1758", "Parus major"),
        ("Periparus ater (Linnaeus, 1758)", "Periparus ater"),
        ("Parus major_Great Tit", "Parus major"),
        ("Marsh Tit (Parus palustris)", "Poecile palustris"),
    ],
)
def test_other_names_find_the_same_bird_in_both_models(model, birdnet, name, bird):
    assert model.find(name).scientific_name == birdnet.find(name).scientific_name == bird


@pytest.mark.parametrize(
    ("name", "bird"),
    [
        ("Sylvia communis", "Curruca communis"),
        ("Carduelis chloris", "Chloris chloris"),
        ("Dendroica fusca", "Setophaga fusca"),
        ("Astur gentilis", "Accipiter gentilis"),
        ("Delichon urbica", "Delichon urbicum"),
        ("Corvus corone cornix", "Corvus cornix"),
        ("Great Northern Diver", "Gavia immer"),
        ("Sand Martin", "Riparia riparia"),
        ("Grey Wagtail", "Motacilla cinerea"),
        ("Tengmalm's Owl", "Aegolius funereus"),
        ("Winter Wren", "Troglodytes hiemalis"),
    ],
)
def test_birdnet_knows_the_names_of_other_checklists_and_the_bundled_model_points_to_it(
    model, birdnet, name, bird
):
    assert birdnet.find(name).scientific_name == bird
    message = refusal(model, name)
    assert f"({bird})" in message and "model birdnet" in message and "Did you mean" not in message


def test_no_other_bird_is_accepted_or_suggested(model, birdnet):
    known = names.Checklist(model.species)
    for one in birdnet.species[::3]:
        if one.scientific_name not in model.index:
            assert not known.rows(one.scientific_name) and not known.rows(one.common_name), one
    for name in ("Cuckoo", "Short-toed Treecreeper", "Reed Warbler", "Marsh Wren", "Acrocephalus", "Tit"):
        assert "Did you mean" not in refusal(model, name)
    assert not known.rows("Parus major_Coal Tit") and not known.rows("Marsh Tit Babbler")


def test_a_short_or_misspelt_name_is_only_suggested(model, birdnet):
    assert "Did you mean 'European Robin'?" in refusal(model, "Robin")
    assert "Did you mean 'Erithacus rubecula'?" in refusal(model, "Erithacus rubecola")
    assert "Did you mean 'Common Chiffchaff'?" in refusal(model, "Chifchaff")
    assert "'European Robin' or 'American Robin'" in refusal(birdnet, "Robin")


def test_all_unknown_names_are_listed_at_once(model):
    message = refusal(model, "Tawny Owl", "Great Tit", "Snark", "Europaen Robin")
    assert [line.split("'")[1] for line in message.splitlines()[:3]] == [
        "Tawny Owl",
        "Snark",
        "Europaen Robin",
    ]
    assert "Great Tit" not in message


def test_the_refusal_survives_the_way_from_a_worker():
    error = names.UnknownSpecies({"a": "no a."}, "Try b.")
    assert str(pickle.loads(pickle.dumps(error))) == "no a.\nTry b."


def test_the_models_own_names_need_no_table(monkeypatch):
    monkeypatch.setattr(names, "_table", None)
    assert load_model().rows_of(["great  TIT", "Parus major"]) == [15, 15]


def test_the_table_gives_each_name_one_bird_and_is_right_about_birdnet(birdnet):
    birds = {bird.scientific[0]: bird for bird in names._table().scientific.values()}.values()
    counts = Counter(names.keys(name for bird in birds for name in {*bird.scientific, *bird.english}))
    assert counts.most_common(1)[0][1] == 1
    known = names.Checklist(birdnet.species)
    for bird in birds:
        rows = {row for name in [*bird.scientific, *bird.english] for row in known.exactly(name)}
        assert rows == ({birdnet.index[bird.scientific[0]]} if bird.in_birdnet else set()), bird


@given(st.text())
def test_any_text_is_found_or_refused(model, text):
    try:
        model.find(text)
    except UsageError as error:
        assert repr(text) in str(error)
