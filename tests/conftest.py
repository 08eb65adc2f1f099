"""Fixtures for every test."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from birdwatchd.audio.files import read_audio  # importing the package sets ORT_DISABLE_TELEMETRY
from birdwatchd.models.model import load_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real recordings beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "corpus").is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"{folder} is missing, and nothing may skip in CI")
        pytest.skip("needs ../shared")
    return folder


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
