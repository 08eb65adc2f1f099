"""Tries a new install with a station's settings, and prints their `state_dir`: python trial.py CONFIG

It leaves the station's microphone, network and detections alone, since the old version is still using them.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from birdwatchd.errors import BirdwatchError
from birdwatchd.station import scene
from birdwatchd.station.config.schema import load_config
from birdwatchd.station.config.settings import load_settings

# What a run on a file does not load.
LIBRARIES = ("apprise", "av", "flask", "paho.mqtt.client", "requests", "sounddevice", "waitress")
RUN_S = 600


def listen(folder: Path, **settings: object) -> str:
    """Runs the daemon over the demo's songs, and returns its log."""
    settings |= {"state_dir": tempfile.mkdtemp(dir=folder), "sources": [{"file": "songs.wav", "speed": 1000}]}
    (folder / "config.yaml").write_text(json.dumps(settings, ensure_ascii=False))
    command = [sys.executable, "-I", "-m", "birdwatchd", "run", "--config", str(folder / "config.yaml")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=RUN_S)
    if done.returncode:
        raise BirdwatchError(f"the daemon ended with status {done.returncode}:\n{done.stderr}")
    return done.stderr


def try_install(config_path: Path, folder: Path) -> Path:
    for library in LIBRARIES:
        importlib.import_module(library)
    config = load_config(config_path)
    if config.mqtt and config.mqtt.password_credential:  # only systemd knows where it is
        (folder / config.mqtt.password_credential).touch()
        os.environ["CREDENTIALS_DIRECTORY"] = str(folder)
    species = load_settings(config_path).species
    scene.write_scene(folder / "songs.wav", list(scene.SONGS))
    if " heard " not in listen(folder):
        raise BirdwatchError("the daemon heard none of the demo's birds")
    if config.model:
        listen(folder, model=str(config.model), targets=[species[0].scientific_name])
    return config.state_dir


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as temporary:
            print(try_install(Path(sys.argv[1]), Path(temporary)))
    except BirdwatchError as error:
        sys.exit(f"The new version does not work here: {error}")
