"""Learning from verdicts, with both kinds of model."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from msgspec.structs import replace

from birdwatchd.cli.main import main
from birdwatchd.detection.engine import Engine
from birdwatchd.errors import UsageError
from birdwatchd.models import learnt
from birdwatchd.models.model import BUNDLED, load_model, with_learnt
from birdwatchd.models.species import Species
from birdwatchd.store.writing import open_store
from birdwatchd.training import verdicts
from tests.store.stored import DAWN, entry_of

WREN, CHAFFINCH = "Troglodytes troglodytes", "Fringilla coelebs"


def best_bout(model, samples, species):
    bouts = [one for one in Engine(model, 48000).run([samples]) if one.species.scientific_name == species]
    return max(bouts, key=lambda one: one.confidence, default=None)


def in_noise(samples, seed):
    rng = np.random.default_rng(seed)
    passage = samples[rng.integers(24000) :][: 8 * 48000]
    return (passage * rng.uniform(0.3, 1) + rng.normal(0, 0.03 * passage.std(), len(passage))).astype(
        np.float32
    )


def judge(folder, bouts, verdict, species=None):
    folder.mkdir(exist_ok=True)
    payloads = [one.payload(station="s", source="mic", origin=DAWN, clock_synced=True) for one in bouts]
    with open_store(folder, synced=False) as store:
        store.put(
            entry_of(payload, embedding=one.embedding) for payload, one in zip(payloads, bouts, strict=True)
        )
        for payload in payloads:
            store.judge(payload["id"], verdict, species)
    return [payload["id"] for payload in payloads]


@pytest.fixture(scope="module")
def ringtone(song):
    """One wren's song, which the user says is no wren."""
    return song(WREN, 1)


@pytest.fixture(scope="module")
def false_bouts(model, ringtone):
    return [best_bout(model, in_noise(ringtone, seed), WREN) for seed in range(3)]


@pytest.mark.parametrize("kind", ["model", "birdnet"])
def test_a_sound_marked_wrong_goes_quiet_and_other_birds_stay(
    kind, request, ringtone, song, tmp_path, capsys
):
    base, path = (
        request.getfixturevalue(kind),
        BUNDLED if kind == "model" else request.getfixturevalue("birdnet_path"),
    )
    judge(tmp_path, [best_bout(base, in_noise(ringtone, seed), WREN) for seed in range(3)], "wrong")
    assert (
        main(["train", "--verdicts", str(tmp_path), "--model", str(path), "-o", str(tmp_path / "my.model")])
        == 0
    )
    assert "0 of 3 (0%) before learning, and with 3 (100%) after" in capsys.readouterr().out
    taught, again = load_model(tmp_path / "my.model"), in_noise(ringtone, 9)
    assert best_bout(base, again, WREN) and not best_bout(taught, again, WREN)
    assert best_bout(taught, song(WREN, 3)[: 12 * 48000], WREN)
    other = song(CHAFFINCH)[: 12 * 48000]
    assert best_bout(taught, other, CHAFFINCH) == replace(best_bout(base, other, CHAFFINCH), model=taught.id)


def test_a_station_takes_up_what_was_learnt_and_undo_goes_back_step_by_step(model, false_bouts, tmp_path):
    assert with_learnt(model, tmp_path) is model and learnt.status(tmp_path) is None
    ids = []
    for bouts in (false_bouts[:2], false_bouts[2:]):
        judge(tmp_path, bouts, "wrong")
        assert verdicts.learn(tmp_path, None).accepted
        ids.append(with_learnt(model, tmp_path).id)
    assert len({model.id, *ids}) == 3 and learnt.status(tmp_path).verdicts == 3
    assert with_learnt(model, tmp_path).look is model.look
    assert with_learnt(stranger := replace(model, id="another"), tmp_path) is stranger

    path = tmp_path / learnt.LEARNT_NAME
    verdicts.undo(path)
    assert with_learnt(model, tmp_path).id == ids[0] and learnt.status(tmp_path).verdicts == 2
    verdicts.undo(path)
    assert with_learnt(model, tmp_path) is model and learnt.status(tmp_path) is None
    assert load_model(path).id == model.id
    with pytest.raises(UsageError, match="nothing to undo"):
        verdicts.undo(path)
    path.write_bytes(path.read_bytes()[:1000])
    assert with_learnt(model, tmp_path) is model
    assert verdicts.learn(tmp_path, None).accepted


def test_verdicts_that_contradict_each_other_are_refused(false_bouts, tmp_path):
    judge(tmp_path, false_bouts[:2], "right")
    judge(tmp_path, false_bouts[:1], "wrong")
    judge(tmp_path, false_bouts[1:2], "wrong")
    outcome = verdicts.learn(tmp_path, None)
    assert not outcome.accepted and outcome.after < outcome.before == 0.5
    assert not (tmp_path / learnt.LEARNT_NAME).exists()


def test_another_species_gains_what_the_first_loses(model, false_bouts, tmp_path):
    judge(tmp_path, false_bouts[:2], "other", Species("Parus palustris", "Marsh Tit"))
    assert verdicts.learn(tmp_path, None).accepted
    embedding = np.frombuffer(false_bouts[2].embedding, "<f2")[: model.embedding_size].astype(np.float32)
    shifts = dict(zip(model.index, with_learnt(model, tmp_path).shifts(embedding), strict=True))
    assert shifts.pop(WREN) < -1 and shifts.pop("Poecile palustris") > 1 and not any(shifts.values())


def bouts_in(path):
    return {key.partition("#")[0] for key in load_model(path).lessons.keys}


def test_a_second_folder_adds_to_the_first_and_a_verdict_taken_back_is_forgotten(false_bouts, tmp_path):
    first, second = (
        judge(tmp_path / "a", false_bouts[:1], "wrong"),
        judge(tmp_path / "b", false_bouts[1:], "wrong"),
    )
    output = tmp_path / "my.model"
    verdicts.learn(tmp_path / "a", None, output)
    with pytest.raises(UsageError, match="would lose its corrections"):
        verdicts.learn(tmp_path / "b", None, output)
    verdicts.learn(tmp_path / "b", output, output)
    assert bouts_in(output) == {*first, *second}
    with open_store(tmp_path / "b") as store:
        store.undo(second[0])
    verdicts.learn(tmp_path / "b", output, output)
    assert bouts_in(output) == {*first, second[1]}


def test_bouts_of_another_network_or_with_nothing_kept_teach_nothing(false_bouts, tmp_path):
    kept = false_bouts[0].embedding
    judge(tmp_path, [replace(false_bouts[0], embedding=one) for one in (b"", kept[:-2] + bytes(2))], "wrong")
    outcome = verdicts.learn(tmp_path, None)
    assert not outcome.accepted and "2 verdicts could not be used" in outcome.summary


def test_it_needs_only_the_base_install(false_bouts, tmp_path):
    judge(tmp_path, false_bouts, "wrong")
    code = (
        "import sys; sys.modules.update(jax=None, scipy=None); from birdwatchd.cli.main import main; main()"
    )
    arguments = ["train", "--verdicts", tmp_path, "-o", tmp_path / "my.model"]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    assert load_model(tmp_path / "my.model").lessons


def test_a_bundle_of_the_first_release_can_learn(false_bouts, tmp_path):
    with zipfile.ZipFile(BUNDLED) as new, zipfile.ZipFile(old := tmp_path / "old.model", "w") as archive:
        for name in new.namelist():
            data = new.read(name)
            if name.endswith(".json"):
                data = json.dumps(json.loads(data, object_pairs_hook=without_later_fields))
            archive.writestr(name, data)
    judge(tmp_path, false_bouts, "wrong")
    assert verdicts.learn(tmp_path, old).accepted


def without_later_fields(pairs):
    return {key: value for key, value in pairs if key not in ("earlier", "lessons", "met", "failed")}
