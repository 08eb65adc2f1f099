"""A disk that is full or read-only, and a database that is damaged."""

import json
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
import soundfile

from tests.station.rig import BIRDWATCHD, Part, command, wait_for
from tests.store.kept import ids_of
from tests.store.release_0_1 import write_database
from tests.store.stored import store_backlog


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


def test_a_stop_with_the_disk_full_says_what_is_lost(singing, subscriber, broker, card):
    singing.start(program=(*card.enter, *BIRDWATCHD), clips=True)
    subscriber.health(lambda one: one["clips"] == "the disk is nearly full")
    card.shell('! cat /dev/zero > "$0/filler"')
    subscriber.health(lambda one: "full" in one["storage"])
    broker.stop()
    heard = len(singing.logged_ids())
    wait_for(lambda: len(singing.logged_ids()) > heard)
    assert singing.stop() == 0
    assert re.search(
        r"lost at this stop: [1-9]\d* detections and [1-9]\d* unsent messages.*full", singing.log
    )
    assert "wait for the next start" not in singing.log


def test_history_reads_a_read_only_mount_of_a_station_that_was_stopped_or_killed(tmp_path):
    stored = {"stopped": store_backlog(tmp_path / "stopped", 3)}
    stored["killed"] = write_database(tmp_path / "killed", 3, killed=True)
    (tmp_path / "killed" / "detections.db-shm").unlink()
    for name, payloads in stored.items():
        script = 'mount --bind -o ro "$0" "$0" && exec "$@" history --format jsonl "$0"'
        lines = subprocess.check_output(["unshare", "-rm", "sh", "-c", script, tmp_path / name, *BIRDWATCHD])
        assert list(map(json.loads, lines.splitlines())) == payloads


# Whichever thread uses the database hangs for as long as a file exists.
STALLS = """
import os, sqlite3, sys, time
from birdwatchd.cli.main import main
from birdwatchd.store.keeping import keeper
connect, keeper.STALLED_S = sqlite3.connect, 0.5
def stall(_):
    while os.path.exists(os.environ["STALL"]):
        time.sleep(0.02)
def stalling(*arguments, **options):
    db = connect(*arguments, **options)
    db.set_trace_callback(stall)
    return db
sqlite3.connect = stalling
sys.exit(main())
"""


def test_a_disk_that_stalls_holds_up_neither_the_audio_nor_an_alert(singing, subscriber, tmp_path):
    singing.env["STALL"] = str(tmp_path / "stall")
    singing.start(program=(sys.executable, "-c", STALLS))
    (tmp_path / "stall").touch()
    subscriber.health(lambda one: one["storage"] == "the disk is slow to answer")
    count = len(subscriber.bouts())
    wait_for(lambda: len(subscriber.bouts()) > count + 1)
    (tmp_path / "stall").unlink()
    assert singing.stop() == 0
    subscriber.catch_up()
    assert ids_of(singing.rows()) == ids_of(subscriber.detections()) == ids_of(subscriber.bouts())
    assert {(row["delivery"], row["finished"]) for row in singing.rows()} == {("sent", True)}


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
    subscriber.health(lambda one: "the database was damaged" in one["storage"])


def test_a_database_of_a_later_release_is_refused_and_left_alone(singing):
    singing.state_dir.mkdir()
    with closing(sqlite3.connect(singing.state_dir / "detections.db")) as database:
        database.execute("PRAGMA user_version = 3")
    result = command("run", "--config", singing.config_path)
    assert (result.returncode, "newer birdwatchd" in result.stderr) == (2, True)
    assert [path.name for path in singing.state_dir.iterdir()] == ["detections.db"]


def test_a_quiet_station_leaves_the_disk_alone(station, subscriber, tmp_path):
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
