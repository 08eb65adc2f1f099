"""A disk that is full or read-only, and a database that is damaged."""

import sqlite3
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest
import soundfile

from tests.station.rig import BIRDWATCHD, Part, command, wait_for


class Card(Part):
    """A small file system, in a mount namespace that needs no privileges."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        script = 'mount -t tmpfs -o size=4m card "$0" && echo mounted && exec sleep infinity'
        self.process = subprocess.Popen(
            ["unshare", "-rm", "sh", "-c", script, folder], stdout=subprocess.PIPE
        )
        with self.process.stdout as output:
            assert output.readline() == b"mounted\n"
        self.enter = ("nsenter", "-t", str(self.process.pid), "-U", "-m", "--preserve-credentials")

    def shell(self, script):
        subprocess.run([*self.enter, "sh", "-c", script, self.folder], check=True, capture_output=True)


@pytest.fixture
def card(singing):
    singing.env["WATCHDOG_USEC"] = "1000000"  # which also makes the daemon try the disk more often
    with Card(singing.state_dir) as card:
        yield card


def alerts_go_on_and_storing_resumes(station, subscriber, card, repair):
    subscriber.health(lambda one: one["storage"] != "ok")
    count = len(subscriber.ids())
    wait_for(lambda: len(subscriber.ids()) >= count + 3)
    card.shell(repair)
    subscriber.health(lambda one: one["storage"] == "ok")
    assert station.stop() == 0
    wait_for(lambda: "offline" in subscriber.texts("/status"))
    card.shell('cp -r "$0" "$0.copy"')
    station.state_dir = station.state_dir.with_suffix(".copy")
    assert [one["id"] for one in subscriber.detections()] == station.logged_ids()
    assert [(row["id"], row["delivery"]) for row in station.rows()] == [
        (one, "sent") for one in subscriber.ids()
    ]


def test_alerts_go_out_from_a_disk_that_fills_and_storing_resumes(singing, subscriber, card):
    singing.start(program=(*card.enter, *BIRDWATCHD), clips=True)
    wait_for(subscriber.detections)
    card.shell('! cat /dev/zero > "$0/filler"')
    alerts_go_on_and_storing_resumes(singing, subscriber, card, 'rm "$0/filler"')


def test_alerts_go_out_from_a_read_only_disk_and_storing_resumes(singing, subscriber, card):
    card.shell('mount -o remount,bind,ro "$0"')
    singing.start(program=(*card.enter, *BIRDWATCHD))
    alerts_go_on_and_storing_resumes(singing, subscriber, card, 'mount -o remount,bind,rw "$0"')


@pytest.mark.parametrize("intact_bytes", [0, 4096])
def test_a_damaged_database_is_set_aside_whole_and_the_station_runs_on(
    station, subscriber, song, intact_bytes
):
    station.start(sources=[{"file": str(song.once), "speed": 100}]).wait()
    before = len(station.logged_ids())
    database = station.state_dir / "detections.db"
    content = database.read_bytes()
    damaged = content[:intact_bytes].ljust(len(content), b"\x5a")
    database.write_bytes(damaged)
    assert station.start().wait() == 0
    (kept,) = station.state_dir.glob("damaged-*/detections.db")
    assert kept.read_bytes() == damaged
    assert str(kept.parent) in station.log
    assert [row["id"] for row in station.rows()] == station.logged_ids()[before:] != []
    wait_for(lambda: subscriber.ids() == station.logged_ids())


def test_a_database_of_a_later_release_is_refused_and_left_alone(singing):
    singing.state_dir.mkdir()
    with closing(sqlite3.connect(singing.state_dir / "detections.db")) as database:
        database.execute("PRAGMA user_version = 3")
    result = command("run", "--config", singing.config_path)
    assert (result.returncode, "newer birdwatchd" in result.stderr) == (2, True)
    assert [path.name for path in singing.state_dir.iterdir()] == ["detections.db"]


def test_a_quiet_station_writes_nothing(station, subscriber, tmp_path):
    def written():
        return [(path, path.stat().st_mtime_ns) for path in (station.log_path, *station.state_dir.rglob("*"))]

    soundfile.write(tmp_path / "quiet.wav", np.random.default_rng(0).normal(0, 0.001, 24000 * 120), 24000)
    station.env["WATCHDOG_USEC"] = "300000"
    station.start(sources=[{"file": "quiet.wav"}], clips=True)
    subscriber.source("ok")
    time.sleep(0.3)
    before, reports = written(), len(subscriber.texts("/health"))
    wait_for(lambda: len(subscriber.texts("/health")) >= reports + 2)
    assert written() == before
