import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdwatchd.audio.capture.clock import Clock
from birdwatchd.store import database as store_module
from birdwatchd.store import outbox as outbox_module
from birdwatchd.store.clips import Clip, ClipWriter
from birdwatchd.store.database import DATABASE_NAME, OUTBOX_LIMIT, Record, Store, clip_path, open_for_reading
from birdwatchd.store.outbox import Outbox
from tests.station.rig import wait_for

STAMP = "2027-05-01T04:00:00.000Z"


def record(number, delivery="unsent", boot_id="an earlier boot", **changes):
    names = dict.fromkeys(("scientific_name", "common_name", "source"), "a")
    payload = {"id": str(number), "start": STAMP, "end": STAMP, "confidence": 1, "clock_synced": True}
    return Record(payload | names | changes, delivery, boot_id, 5.0)


def stored(folder, column):
    with closing(open_for_reading(folder)) as database:
        return [row[0] for row in database.execute(f"SELECT {column} FROM detections ORDER BY seq")]


@given(
    st.lists(
        st.sampled_from(["add", "add", "take", "acknowledge", "lock", "unlock", "maintain"]), max_size=40
    )
)
def test_each_detection_leaves_once_and_in_order_whenever_the_disk_fails(steps):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name, pytest.MonkeyPatch.context() as patch:
        patch.setattr(store_module, "BUSY_TIMEOUT_S", 0)
        outbox = Outbox(Path(name), Clock())
        stranger = sqlite3.connect(Path(name, DATABASE_NAME))
        added, taken, sent = [], [], []
        for step in [*steps, "unlock", "acknowledge", *["take", "acknowledge"] * 20, "maintain"]:
            if step == "add":
                added.append(str(len(added)))
                outbox.add(record(added[-1]))
            elif step == "take":
                taken = outbox.oldest(2)
            elif step == "acknowledge":
                outbox.acknowledge(taken)
                sent, taken = sent + [one.id for one in taken], []
            elif step == "maintain":
                outbox.maintain(keep=100)
            else:
                stranger.rollback()
                stranger.execute("BEGIN IMMEDIATE" if step == "lock" else "SELECT 1")
        assert sent == added == stored(Path(name), "id")
        assert set(stored(Path(name), "delivery")) <= {"sent"}
        assert (outbox.depth(), outbox.problem) == (0, None)
        stranger.close()
        outbox.close()


def test_retention_is_bounded_but_spares_the_outbox_up_to_its_own_limit(tmp_path):
    assert OUTBOX_LIMIT > 31 * 86400 / 15 * 2  # a month of two species alerting at every default cooldown
    with closing(Store(tmp_path / DATABASE_NAME)) as store:
        store.save(record(number, "unsent" if number < 5 else "sent") for number in range(20))
        assert store.prune(keep=2, outbox_limit=3) == 2
    assert stored(tmp_path, "id") == ["2", "3", "4", "18", "19"]


def test_with_no_disk_memory_is_bounded_and_history_goes_before_alerts(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox_module, "MEMORY_LIMIT", 3)
    (tmp_path / DATABASE_NAME).mkdir()
    outbox = Outbox(tmp_path, Clock())
    for number, delivery in enumerate(["unsent", "held", "unsent", "held", "unsent", "unsent"]):
        outbox.add(record(number, delivery))
    assert ([one.id for one in outbox.oldest(10)], outbox.dropped) == (["2", "4", "5"], 1)


def test_alerts_that_can_still_be_read_are_rescued_from_a_damaged_database(tmp_path):
    with closing(Outbox(tmp_path, Clock())) as outbox:
        for number in range(3):
            outbox.add(record(number))
    path = tmp_path / DATABASE_NAME
    path.write_bytes(path.read_bytes().replace(b'{"id":"1"', b'{"hd":"1"'))
    with closing(Outbox(tmp_path, Clock())) as outbox:
        assert [one.id for one in outbox.oldest(10)] == ["0", "2"]
    assert stored(tmp_path, "id") == ["0", "2"]
    assert len(list(tmp_path.glob(f"damaged-*/{DATABASE_NAME}"))) == 1


def test_history_is_dated_anew_but_not_what_was_sent_or_heard_in_another_boot(tmp_path):
    clock = Clock()
    with closing(Outbox(tmp_path, clock)) as outbox:
        for number, delivery in enumerate(["local", "held", "sent"]):
            outbox.add(record(number, delivery, clock.boot_id, clock_synced=False))
        outbox.add(record(3, clock_synced=False))
        outbox.maintain(keep=100)
    booted = next(int(line[6:]) for line in Path("/proc/stat").read_text().splitlines() if "btime" in line)
    starts = stored(tmp_path, "start")
    for start in starts[:2]:
        assert abs(datetime.fromisoformat(start) - datetime.fromtimestamp(booted + 5, UTC)).seconds < 2
    assert starts[2:] == [STAMP, STAMP]


def test_clips_stay_within_their_quota_across_a_restart_and_other_files_are_left_alone(tmp_path):
    ids = [f"{number:032x}" for number in range(8)]
    paths = [clip_path(tmp_path, one) for one in ids]
    paths[0].parent.mkdir()
    mine = paths[0].with_name("mine.wav")
    mine.write_bytes(bytes(2_000_000))
    for one, path in zip(ids, paths, strict=True):
        with closing(ClipWriter(tmp_path, quota_mb=1)) as writer:
            samples = np.random.default_rng(0).normal(size=150_000).astype(np.float32)
            writer.add(one, Clip(samples, 24000, 1500, is_private=lambda _: False))
            wait_for(path.exists)
    assert sorted(mine.parent.iterdir()) == [*paths[-3:], mine]
