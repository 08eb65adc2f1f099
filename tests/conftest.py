"""Fixtures for every test."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from birdwatchd.audio.files import read_audio  # importing the package sets ORT_DISABLE_TELEMETRY
from birdwatchd.cli.main import main
from birdwatchd.models.model import load_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


ROOT = Path(__file__).resolve().parents[1]


def needed(path):
    if not path.exists():
        if os.environ.get("CI"):
            pytest.fail(f"{path} is missing, and nothing may skip in CI")
        pytest.skip(f"needs {path}")
    return path


@pytest.fixture(scope="session")
def shared():
    """The folder of real recordings beside the checkout."""
    return needed(ROOT.parent / "shared" / "corpus").parent


@pytest.fixture(scope="session")
def birdnet_files():
    """BirdNET and its translated labels, as scripts/test installs them."""
    return needed(ROOT / ".venv" / "birdnet")


@pytest.fixture(scope="session")
def arm_python():
    return needed(ROOT / ".venv" / "arm" / "python")


@pytest.fixture(scope="session")
def birdnet_path(birdnet_files, tmp_path_factory):
    path = tmp_path_factory.mktemp("birdnet") / "birdnet.model"
    assert main(["model", "birdnet", "--from", str(birdnet_files), "-o", str(path)]) == 0
    return path


@pytest.fixture(scope="session")
def birdnet(birdnet_path):
    return load_model(birdnet_path)


@pytest.fixture(scope="session")
def recording(shared):
    """A file of the corpus at 48 kHz, by a pattern that fits it alone."""

    def read(pattern):
        (path,) = (shared / "corpus").glob(f"*/{pattern}*")
        return read_audio(path, 48000)

    return read


@pytest.fixture(scope="session")
def model():
    return load_model()


@pytest.fixture(scope="session")
def song(shared):
    """The first 30 s of a species' nth recording, at 48 kHz."""

    def read(species, number=0):
        files = sorted((shared / "corpus/targets" / species.replace(" ", "_")).glob("*.opus"))
        return read_audio(files[number], 48000)[: 30 * 48000]

    return read
