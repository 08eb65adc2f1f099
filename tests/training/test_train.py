"""`birdwatchd train`, as users call it."""

import csv
import shutil
import zipfile

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from birdwatchd.cli.main import main
from birdwatchd.detection.engine import Engine
from birdwatchd.models.model import BUNDLED, load_model
from birdwatchd.tracks import RATE

# Each note's pitch at its start, middle and end.
SONGS = {
    "Avis ascendens": [(2200, 3000, 6500), (7500, 7000, 7600)],
    "Avis descendens": [(8500, 5000, 4200)],
    "Avis arcuata": [(3000, 5200, 3000), (2000, 2000, 2100), (6000, 4000, 6000)],
    "Avis aliena": [(5000, 5000, 9000), (1800, 2600, 2600)],
    "Avis ignota": [(4000, 2000, 2000)],
}
GATE = [(8500, 5600, 5200)]  # much like Avis descendens


def sing(notes, seed, seconds=6):
    rng = np.random.default_rng(seed)
    samples, pitch = rng.normal(0, 0.002, seconds * RATE), rng.uniform(0.96, 1.04)
    for index, at in enumerate(np.arange(0.4, seconds - 0.3, 0.19)):
        length = int(rng.uniform(0.08, 0.1) * RATE)
        hz = pitch * np.polyval(
            np.polyfit([0, 0.5, 1], notes[index % len(notes)], 2), np.linspace(0, 1, length)
        )
        samples[int(at * RATE) :][:length] += (
            0.2 * np.hanning(length) ** 0.5 * np.sin(2 * np.pi * np.cumsum(hz) / RATE)
        )
    return samples.astype(np.float32)


def record(folder, species, count=6):
    """A folder for each species, and a manifest of the same files."""
    rows = [("path", "species")]
    for name in species:
        (folder / name).mkdir(parents=True)
        for seed in range(count):
            soundfile.write(folder / name / f"{seed}.flac", sing(SONGS[name], seed), RATE)
            rows.append((f"{name}/{seed}.flac", name))
    with (folder / "list.csv").open("w") as file:
        csv.writer(file).writerows(rows)
    return folder


def train(folder, *arguments):
    return main(
        ["train", *map(str, arguments), "-o", str(folder / "out.model"), "--cache", str(folder / "cache")]
    )


def named(model, samples):
    return {d.species.scientific_name for d in Engine(model, RATE).run([samples])}


@pytest.fixture(scope="module")
def from_nothing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nothing")
    birds, others = record(folder / "birds", list(SONGS)[:3]), record(folder / "others", list(SONGS)[3:])
    assert train(folder, birds, "--background", others / "list.csv", "--from-nothing", "--effort", 0.6) == 0
    return folder


def test_a_model_from_nothing_names_new_singers_and_rejects_the_background(from_nothing):
    model = load_model(from_nothing / "out.model")
    assert [named(model, sing(notes, 99)) for notes in SONGS.values()] == [
        *({n} for n in list(SONGS)[:3]),
        set(),
        set(),
    ]


def test_a_stranger_can_become_a_species(from_nothing, tmp_path, capsys):
    source = record(tmp_path / "new", ["Avis aliena"])
    assert train(tmp_path, source, "--extend", "--model", from_nothing / "out.model") == 0
    assert "Avis aliena" in capsys.readouterr().out
    model = load_model(tmp_path / "out.model")
    assert [named(model, sing(notes, 99)) for notes in SONGS.values()] == [
        *({n} for n in list(SONGS)[:4]),
        set(),
    ]


def test_one_species_gets_the_bundled_cohort_and_the_same_bytes_each_time(tmp_path, caplog):
    source = record(tmp_path / "new", ["Avis arcuata"], count=4)
    assert train(tmp_path, source) == 0
    first = (tmp_path / "out.model").read_bytes()
    model = load_model(tmp_path / "out.model")
    assert [one.scientific_name for one in model.species] == ["Avis arcuata"]
    assert len(model.birds) == 31
    assert named(model, sing(SONGS["Avis arcuata"], 99)) == {"Avis arcuata"}
    assert list(Engine(model, RATE, ranking=True).rank([sing(SONGS["Avis arcuata"], 99)])) == ["Avis arcuata"]
    assert "CC BY-NC-SA" in zipfile.ZipFile(tmp_path / "out.model").read("CARD.md").decode()

    (source / "Avis arcuata/broken.wav").write_bytes(b"not audio")
    assert train(tmp_path, source) == 1
    assert "broken.wav" in caplog.text
    assert (tmp_path / "out.model").read_bytes() == first


def test_a_local_sound_can_be_ignored(from_nothing, tmp_path):
    (tmp_path / "gate").mkdir()
    for seed in range(3):
        soundfile.write(tmp_path / f"gate/{seed}.wav", sing(GATE, seed), RATE)
    assert (
        train(tmp_path, "--extend", "--model", from_nothing / "out.model", "--background", tmp_path / "gate")
        == 0
    )
    assert named(load_model(from_nothing / "out.model"), sing(GATE, 99)) == {"Avis descendens"}
    assert named(load_model(tmp_path / "out.model"), sing(GATE, 99)) == set()


def test_a_species_without_tonal_notes_is_refused_and_nothing_is_written(tmp_path, capsys):
    (tmp_path / "new/Bubo bubo").mkdir(parents=True)
    soundfile.write(tmp_path / "new/Bubo bubo/hoot.wav", sing([(350, 400, 300)], 0), RATE)
    assert train(tmp_path, tmp_path / "new", "--extend") == 2
    assert "hardly a tonal note" in capsys.readouterr().err
    assert not (tmp_path / "out.model").exists()


def test_a_background_without_tonal_sound_gets_a_message(tmp_path, capsys):
    (tmp_path / "synthetic").mkdir()
    soundfile.write(tmp_path / "synthetic/wind.wav", np.zeros(RATE), RATE)
    assert train(tmp_path, "--extend", "--background", tmp_path / "synthetic") == 2
    assert "nothing to learn" in capsys.readouterr().err


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """The bundled model, with one species more."""
    folder = tmp_path_factory.mktemp("extended")
    assert train(folder, record(folder / "new", ["Avis arcuata"], count=4), "--extend") == 0
    return folder


def rows(model, samples):
    return [replace(one, model="", embedding=b"") for one in Engine(model, 48000).run([samples])]


def test_the_birds_that_were_not_taught_keep_their_rows(extended, model, recording):
    dawn = np.concatenate(
        [recording(f"*_0{hour}{minute}00") for hour in "567" for minute in ("00", "15", "30")]
    )
    assert rows(load_model(extended / "out.model"), dawn) == rows(model, dawn) != []


def test_a_second_species_joins_the_first_whose_rows_stay(extended, tmp_path):
    shutil.copy(extended / "out.model", tmp_path)
    assert train(tmp_path, record(tmp_path / "new", ["Avis aliena"], count=4), "--extend") == 0
    first, second = (load_model(folder / "out.model") for folder in (extended, tmp_path))
    assert named(second, sing(SONGS["Avis aliena"], 99)) == {"Avis aliena"}
    song = sing(SONGS["Avis arcuata"], 99).repeat(48000 // RATE)
    assert rows(second, song) == rows(first, song) != []
    # The bundled model takes the second for a cardinal, and sooner than the new bird passes its limit.
    blocks = np.array_split(sing(SONGS["Avis aliena"], 99), 41)
    assert list(Engine(second, RATE).run(blocks)) == list(Engine(second, RATE).run([np.concatenate(blocks)]))


@pytest.mark.parametrize("options", [[], ["--extend", "--model", BUNDLED]])
def test_a_model_is_not_replaced_by_one_that_lacks_its_species(extended, tmp_path, capsys, options):
    shutil.copy(extended / "out.model", tmp_path)
    assert train(tmp_path, record(tmp_path / "new", ["Avis aliena"], count=2), *options) == 2
    assert "would lose Avis arcuata" in capsys.readouterr().err
    assert (tmp_path / "out.model").read_bytes() == (extended / "out.model").read_bytes()


def test_recordings_that_the_base_knows_count_once_by_any_name(shared, model, song, tmp_path, capsys):
    files = sorted((shared / "corpus/targets/Cecropis_daurica").iterdir())
    (folder := tmp_path / "new/Cecropis rufula_European Red-rumped Swallow").mkdir(parents=True)
    shutil.copy(files[0], folder / "renamed.opus")
    soundfile.write(folder / f"{files[1].stem} - swallow.wav", song("Cecropis daurica", 1), 48000)
    assert train(tmp_path, folder.parent, "--extend") == 0
    assert capsys.readouterr().out.splitlines()[1].split()[:3] == ["Red-rumped", "Swallow", str(len(files))]
    assert load_model(tmp_path / "out.model").species == model.species


def test_a_voice_under_the_band_is_not_learnt_from_the_birds_behind_it(shared, tmp_path, capsys):
    (folder := tmp_path / "new/Cuculus canorus_Cuckoo").mkdir(parents=True)
    for path in (shared / "corpus/other-birds").glob("Cuculus_canorus*"):
        shutil.copy(path, folder)
    assert train(tmp_path, folder.parent, "--extend") == 2
    assert "lies under the band" in capsys.readouterr().err


def test_a_negative_folder_silences_that_species_there_and_no_other(from_nothing, tmp_path):
    (folder := tmp_path / "new/-Avis descendens_Faller").mkdir(parents=True)
    for seed, notes in enumerate([GATE, GATE, SONGS["Avis arcuata"]]):
        soundfile.write(folder / f"{seed}.wav", sing(notes, seed), RATE)
    assert train(tmp_path, folder.parent, "--extend", "--model", from_nothing / "out.model") == 0
    model = load_model(tmp_path / "out.model")
    heard = [
        named(model, sing(notes, 99)) for notes in (GATE, SONGS["Avis descendens"], SONGS["Avis arcuata"])
    ]
    assert heard == [set(), {"Avis descendens"}, {"Avis arcuata"}]


def test_a_location_leaves_the_birds_of_other_continents_unreported(extended, tmp_path):
    shutil.copy(extended / "out.model", tmp_path)
    assert train(tmp_path, extended / "new", "--extend", "--location", "-33.9,151.2") == 0
    listed = {one.common_name for one in load_model(tmp_path / "out.model").species}
    assert {"Avis arcuata", "Eurasian Blackbird", "House Sparrow"} <= listed
    assert not {"European Robin", "Baltimore Oriole"} & listed


def test_a_file_that_is_no_model_is_not_replaced(tmp_path):
    (tmp_path / "out.model").write_text("path,species\n")
    assert train(tmp_path, tmp_path, "--extend") == 2
    assert (tmp_path / "out.model").read_text() == "path,species\n"
