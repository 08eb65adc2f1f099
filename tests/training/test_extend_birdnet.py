"""`train --extend` on the BirdNET bundle."""

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from birdwatchd.cli.main import main
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.scope import Scope
from birdwatchd.models.bundle import read_card
from birdwatchd.models.model import load_model
from birdwatchd.place import Location

RATE = 48000
JURA = Scope(location=Location(46.5, 6.0))


def croaks(seed):
    """Rasps under the tracker's band."""
    rng, seconds = np.random.default_rng(seed), np.arange(5 * RATE) / RATE
    pulses = np.exp(-(seconds % (1 / rng.uniform(38, 44))) * 300) * ((seconds + rng.random()) % 0.7 < 0.35)
    voice = np.sin(2 * np.pi * rng.uniform(650, 750) * seconds) * pulses
    return (0.2 * voice + rng.normal(0, 0.003, len(seconds))).astype(np.float32)


@pytest.fixture(scope="module")
def taught_path(birdnet_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("frog")
    (frogs := folder / "new/Rana temporaria_Common Frog").mkdir(parents=True)
    soundfile.write(frogs / "pond.wav", np.concatenate([croaks(seed) for seed in range(4)]), RATE)
    arguments = ["train", "--extend", folder / "new", "--model", birdnet_path, "-o", folder / "my.model"]
    assert main(list(map(str, arguments))) == 0
    return folder / "my.model"


def test_a_frog_is_learnt_from_one_long_recording_and_the_birds_keep_their_rows(
    taught_path, birdnet, recording
):
    model = load_model(taught_path)
    assert [one.species.common_name for one in Engine(model, RATE, JURA).run([croaks(99)])] == ["Common Frog"]
    assert model.find("Rana temporaria", "de").common_name == "Common Frog"
    assert model.birdnet.classes[model.birdnet.voice[0]] == "Human vocal"
    dawn = np.concatenate([recording(f"*_0{hour}0000") for hour in "567"])
    before, after = (
        [replace(one, model="") for one in Engine(m, RATE, JURA).run([dawn])] for m in (birdnet, model)
    )
    assert before == after != []
    card = read_card(taught_path)
    assert "Cornell Lab" in card and "Common Frog" in card and model.id in card


def test_a_fresh_birdnet_bundle_does_not_erase_it(taught_path, birdnet_files, capsys):
    assert main(["model", "birdnet", "--from", str(birdnet_files), "-o", str(taught_path)]) == 2
    assert "would lose Common Frog" in capsys.readouterr().err


def test_a_species_that_fails_its_check_is_not_taught(birdnet_path, song, tmp_path, capsys):
    (folder := tmp_path / "new/Avis varia").mkdir(parents=True)
    for name, samples in (("a", croaks(0)), ("b", song("Turdus merula")[: 5 * RATE])):  # nothing in common
        soundfile.write(folder / f"{name}.wav", samples, RATE)
    arguments = ["train", "--extend", folder.parent, "--model", birdnet_path, "-o", tmp_path / "my.model"]
    assert main(list(map(str, arguments))) == 1
    assert capsys.readouterr().out.splitlines()[1].split()[2:8] == ["2", "2", "0%", "-", "-", "NOT"]
    assert not (tmp_path / "my.model").exists()
