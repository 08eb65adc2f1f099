import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import soundfile

from birdwatchd.detection.engine import Engine
from birdwatchd.station import scene
from tests.station.rig import Broker, Pulse, Station, Subscriber

PAUSE_S = 9  # after a song, so that its bout ends


class Song(NamedTuple):
    name: str
    samples: np.ndarray  # at scene.RATE
    once: Path
    often: Path  # written only for the first song
    start_s: float  # of the first detection in `once`

    def write(self, path, times):
        """So many bouts."""
        pause = np.random.default_rng(0).normal(0, 0.0002, PAUSE_S * scene.RATE)
        bout = (np.concatenate([self.samples, pause]) * 32767).astype(np.int16)
        with soundfile.SoundFile(path, "w", scene.RATE, 1) as file:
            for _ in range(times):
                file.write(bout)
        return str(path)


@pytest.fixture(scope="session")
def songs(model, tmp_path_factory):
    """Two of the demo's synthetic songs."""
    folder, found = tmp_path_factory.mktemp("songs"), []
    for name in ("Coal Tit", "Northern Cardinal"):
        once = folder / f"{name}.wav"
        scene.write_scene(once, [name])
        samples, rate = soundfile.read(once, dtype="float32")
        (heard,) = Engine(model, rate).run([samples])
        assert heard.common_name == name
        found.append(Song(name, samples, once, folder / f"{name} often.wav", heard.start_s))
    found[0].write(found[0].often, 100)
    return found


@pytest.fixture(scope="session")
def song(songs):
    return songs[0]


@pytest.fixture(scope="session")
def clear_recording(shared):
    """A real recording of one bird, which sings from its first second, and its label."""
    return shared / "corpus/targets/Cisticola_juncidis/XC124995.opus", "Cisticola juncidis"


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false"
    for name, more in [
        ("ca", ""),
        ("stranger", ""),
        ("server", f"{signed} -addext subjectAltName=IP:127.0.0.1"),
        ("client", signed),
    ]:
        line = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} {more}"
        line += f" -keyout {name}.key -out {name}.crt"
        subprocess.run(["openssl", *line.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as broker:
        yield broker.start()


@pytest.fixture
def subscriber(broker):
    with Subscriber(broker) as subscriber:
        yield subscriber


@pytest.fixture
def station(tmp_path, broker, subscriber):
    with Station(tmp_path, broker.port) as station:
        yield station
        print(station.log)
        assert "Traceback" not in station.log


@pytest.fixture
def singing(station, song):
    """A station that will hear about two detections a second, for most of a minute."""
    return station.configure(sources=[{"file": str(song.often), "speed": 32}])


@pytest.fixture
def pulse():
    with Pulse() as pulse:
        yield pulse


@pytest.fixture
def miked(station, pulse):
    station.env = dict(pulse.env)
    return station.configure(sources=[{"device": "pulse"}])
