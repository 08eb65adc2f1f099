"""A clock that is unset, stepped or crossing midnight, and a sound card that drifts."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdwatchd.audio.capture.timeline import Timeline
from tests.station.rig import seconds, wait_for

FAKETIME = {
    "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
    "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    "FAKETIME_NO_CACHE": "1",
}
# A test cannot unset the kernel's own word on the clock, so a file stands for it.
SYNCED_BY_FILE = """
import os, sys
from birdwatchd.cli.main import main
from birdwatchd.audio.capture import clock
clock._system_is_synced = lambda: os.path.exists(os.environ["SYNCED"])
sys.exit(main())
"""


def test_times_from_before_the_clock_was_set_are_flagged_and_corrected_if_unsent(singing, broker, subscriber):
    offset, synced = singing.folder / "offset", singing.folder / "synced"
    offset.write_text("-30d")
    singing.env |= FAKETIME | {"FAKETIME_TIMESTAMP_FILE": str(offset), "SYNCED": str(synced)}
    began = time.time()
    singing.start(program=(sys.executable, "-c", SYNCED_BY_FILE))
    early = wait_for(subscriber.detections)[0]
    assert early["clock_synced"] is False
    assert seconds(early["start"]) < began - 29 * 86400
    broker.stop()
    waiting = wait_for(lambda: [row for row in singing.rows() if row["delivery"] == "unsent"][1:])[0]
    assert not waiting["clock_synced"]
    origin = waiting["start"].timestamp() - waiting["payload"]["start_s"]

    offset.with_suffix(".new").write_text("+0")
    offset.with_suffix(".new").replace(offset)
    synced.touch()
    broker.start()
    (late, *_) = wait_for(lambda: [one for one in subscriber.detections() if one["id"] == waiting["id"]])
    assert late["clock_synced"] is True
    assert seconds(late["start"]) - late["start_s"] == pytest.approx(origin + 30 * 86400, abs=0.1)
    wait_for(lambda: all(row["clock_synced"] for row in singing.rows()))
    assert all(seconds(row["payload"]["start"]) > began - 60 for row in singing.rows())


@pytest.mark.parametrize(
    ("instant", "offsets"),
    [("2027-06-30T23:00:00Z", ["+01:00", "+01:00"]), ("2027-10-31T01:00:00Z", ["+01:00", "+00:00"])],
    ids=["midnight", "daylight saving"],
)
def test_detection_runs_through_a_change_of_local_time_in_utc(singing, subscriber, instant, offsets):
    offset = singing.folder / "offset"
    offset.write_text(f"{seconds(instant) - 600 - time.time():+.0f}")
    singing.env |= FAKETIME | {"FAKETIME_TIMESTAMP_FILE": str(offset), "TZ": "Europe/London"}
    singing.start(mqtt={"birdnet_go": {"topic": "local"}}, listen="23:00 to 03:00")
    wait_for(lambda: subscriber.texts("local"))
    offset.with_suffix(".new").write_text(f"{seconds(instant) + 1 - time.time():+.0f}")
    offset.with_suffix(".new").replace(offset)
    wait_for(lambda: seconds(subscriber.objects("local")[-1]["BeginTime"]) > seconds(instant))
    local = subscriber.objects("local")
    assert [one["BeginTime"][-6:] for one in (local[0], local[-1])] == offsets
    assert all(one["start"].endswith("Z") for one in subscriber.detections())
    assert [seconds(one["BeginTime"]) for one in local] == [
        seconds(one["start"]) for one in subscriber.detections()[: len(local)]
    ]


def test_a_card_whose_clock_runs_fast_is_dated_by_the_system_clock(miked, pulse, subscriber, song):
    """3 % for seconds stands for 100 ppm for an hour. Another recorder tells when the song really came."""
    pulse.env |= {"LD_PRELOAD": FAKETIME["LD_PRELOAD"], "FAKETIME": "+0 x1.03"}
    pulse.start()
    pulse.env = dict(miked.env)
    miked.start(targets=[song.name])
    subscriber.health(lambda one: one["sources"]["mic"]["audio_s"] > 6)
    record = ["parec", "--format=float32le", "--rate=48000", "--channels=1", "--latency-msec=20"]
    with subprocess.Popen(record, stdout=subprocess.PIPE, env=pulse.env) as witness:
        os.read(witness.stdout.fileno(), 4)
        pulse.play(song.once)
        blocks, arrivals = [], []
        while not subscriber.detections() and len(blocks) < 6000:
            blocks.append(np.frombuffer(witness.stdout.read(480 * 4), np.float32))
            arrivals.append(time.time())
        witness.send_signal(signal.SIGKILL)
    heard = subscriber.detections()[0]
    first_note = round((np.flatnonzero(np.concatenate(blocks))[0] / 48000 + song.start_s) * 100)
    block = first_note + round((seconds(heard["end"]) - seconds(heard["start"])) * 100)
    truth = min(arrived - 0.01 * later for later, arrived in enumerate(arrivals[block:]))
    assert seconds(heard["end"]) == pytest.approx(truth, abs=0.1)


@pytest.mark.parametrize("ppm", [-100, 100])
def test_a_drift_of_100_ppm_over_six_hours_leaves_times_within_a_hundredth_of_a_second(ppm):
    positions = np.arange(1, 6 * 3600 * 8) / 8
    truth = 1000 + positions * (1 + ppm * 1e-6)
    lateness = np.random.default_rng(0).exponential(0.005, len(positions))
    lateness[::50] += 0.4
    timeline, errors = Timeline(memory_s=2), []
    for position, heard in zip(positions.tolist(), (truth + lateness).tolist(), strict=True):
        timeline.mark(position, heard)
        errors.append(timeline.origin + position)
    assert np.abs(errors - truth)[16:].max() < 0.01


@given(st.lists(st.floats(0, 5), min_size=1, max_size=60))
def test_a_timeline_follows_the_earliest_recent_arrival(lateness):
    timeline = Timeline(memory_s=10)
    for position, late in enumerate(lateness):
        timeline.mark(position, position + late)
    assert timeline.origin == pytest.approx(min(lateness[-11:]), abs=1e-9)
