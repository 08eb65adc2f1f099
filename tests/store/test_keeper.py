"""The outbox and the history, through a disk's faults."""

import random
import shutil
import sqlite3
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from birdwatchd.store.files import DATABASE_NAME
from birdwatchd.store.keeping import changes, disk, outbox, upkeep
from birdwatchd.store.keeping import keeper as keeper_module
from birdwatchd.store.queries import open_history
from birdwatchd.store.writing import open_store
from tests.station.rig import wait_for
from tests.store.kept import CLOCK, cut_off, drain, flip_a_bit, ids_of, keeping, listed, sing
from tests.store.stored import DAWN, ROBIN, WREN, payload_of, store_backlog, store_detections

STEPS = ["sing"] * 4 + ["take", "settle", "fail", "refuse", "lock", "unlock", "wait"]


@pytest.fixture(scope="module", autouse=True)
def hasty():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CHORES_S", "RETRY_S", "ACKNOWLEDGE_S"):
            patch.setattr(keeper_module, name, 0.005)
        patch.setattr(disk, "BUSY_TIMEOUT_S", 0)
        patch.setattr(outbox, "FIRST_RETRY_S", 0)
        patch.setattr(outbox, "READ_WAIT_S", 60)
        yield


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backlog")
    return folder, ids_of(store_backlog(folder, 1000))


@pytest.fixture
def backlog(original, tmp_path):
    shutil.copytree(original[0], tmp_path, dirs_exist_ok=True)
    return original[1]


def drain_all(box):
    """With what has been put off."""
    sent = []
    wait_for(lambda: box.retry(0) or sent.extend(ids_of(drain(box))) or not box.depth())
    return sent


def blob(folder, query):
    with open_history(folder) as history:
        return history.db.execute(query).fetchone()[0]


@settings(max_examples=15)
@given(st.lists(st.sampled_from(STEPS), min_size=10, max_size=60))
def test_each_event_leaves_once_and_in_order_whenever_the_disk_or_the_far_end_fails(steps):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name, pytest.MonkeyPatch.context() as patch:
        patch.setattr(outbox, "MAX_RECENT", 2)
        patch.setattr(upkeep, "PAGE_BYTES", 400)
        with keeping(Path(name)) as keeper:
            box, stranger = keeper.outbox("mqtt"), sqlite3.connect(Path(name, DATABASE_NAME))
            added, taken, sent, refused = [], [], [], set()
            for step in [*steps, "unlock", "settle"]:
                if step == "sing":
                    added.append(sing(keeper))
                elif step == "take":
                    box.retry(0)
                    taken = taken or box.take(2)
                elif step in ("settle", "fail", "refuse"):
                    {"settle": box.settle, "fail": box.put_back, "refuse": box.postpone}[step](taken)
                    sent += [one.event.id for one in taken if step == "settle"]
                    refused |= {one.event.id for one in taken if step == "refuse"}
                    taken = []
                elif step == "wait":
                    box.clear_wake()
                    box.sleep(0.01)
                else:
                    stranger.rollback()
                    stranger.execute("BEGIN IMMEDIATE" if step == "lock" else "SELECT 1")
            sent += drain_all(box)
            stranger.close()
        assert sorted(sent) == sorted(added)
        assert [one for one in sent if one not in refused] == [one for one in added if one not in refused]
        assert [(row.id, row.delivery) for row in listed(Path(name))] == [(one, "sent") for one in added]
        assert (blob(Path(name), "SELECT count(*) FROM outbox"), keeper.status) == (0, "ok")


def test_a_fresh_alert_goes_before_a_long_backlog_but_not_before_a_short_one(backlog, tmp_path):
    with keeping(tmp_path) as keeper:
        box, fresh = keeper.outbox("mqtt"), sing(keeper)
        wait_for(lambda: not box.unsaved)
        assert (box.depth(), ids_of(drain(box))) == (1001, [fresh, *backlog])
    short = ids_of(store_backlog(tmp_path, 5))
    with keeping(tmp_path) as keeper:
        fresh = sing(keeper)
        assert ids_of(drain(keeper.outbox("mqtt"))) == [*short, fresh]


def test_an_alert_does_not_wait_for_a_database_that_is_slow_to_open(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "READ_WAIT_S", 0.01)
    keeper = keeper_module.Keeper(tmp_path, CLOCK)
    keeper.route({"mqtt": lambda _: True})
    fresh = sing(keeper)
    assert [one.event.id for one in wait_for(lambda: keeper.outbox("mqtt").take(5))] == [fresh]


def test_an_unsent_row_with_a_flipped_bit_is_set_aside_and_all_else_arrives(backlog, tmp_path):
    flip_a_bit(tmp_path, blob(tmp_path, "SELECT event FROM outbox WHERE seq = 210"))
    with keeping(tmp_path) as keeper:
        assert ids_of(drain(keeper.outbox("mqtt"))) == backlog[:209] + backlog[210:]
        assert (keeper.damaged_rows, keeper.outbox("mqtt").dropped) == (1, 1)
    assert ids_of(listed(tmp_path)) == backlog
    assert [row.id for row in listed(tmp_path) if row.delivery != "sent"] == [backlog[209]]


def test_damaged_notes_in_the_history_are_found_and_counted(backlog, tmp_path):
    flip_a_bit(tmp_path, blob(tmp_path, "SELECT payload FROM details WHERE seq = 7"))
    with keeping(tmp_path) as keeper:
        wait_for(lambda: keeper.damaged_rows == 1)
    assert ids_of(listed(tmp_path)) == backlog


@pytest.mark.parametrize("size", [100, 4096, 40_000])
def test_all_that_is_left_of_a_file_that_was_cut_short_is_carried_over(backlog, tmp_path, size):
    cut_off(tmp_path, size)
    before = ids_of(listed(tmp_path))
    with keeping(tmp_path) as keeper:
        sent = drain_all(keeper.outbox("mqtt"))
        wait_for(lambda: keeper.damaged_rows or "was damaged" in keeper.status)
    for found in (before, sent, ids_of(listed(tmp_path))):
        assert len(found) == len(set(found) & set(backlog))
        assert len(found) >= len(backlog) - 1 - size // 400  # a row takes more than twice that


def test_whichever_page_is_overwritten_the_station_goes_on_and_loses_at_most_its_rows(original, tmp_path):
    content, backlog = (original[0] / DATABASE_NAME).read_bytes(), original[1]
    for page in random.Random(0).sample(range(20, len(content) // 4096), 4):
        (folder := tmp_path / str(page)).mkdir()
        (folder / DATABASE_NAME).write_bytes(
            content[: page * 4096] + bytes(4096) + content[(page + 1) * 4096 :]
        )
        with keeping(folder) as keeper:
            new, sent = sing(keeper), set(drain_all(keeper.outbox("mqtt")))
        assert len({*backlog, new} - sent) <= 15, page
        assert len({*backlog, new} - set(ids_of(listed(folder)))) <= 15, page


@pytest.mark.parametrize("delete", [shutil.rmtree, lambda folder: (folder / DATABASE_NAME).unlink()])
def test_a_database_that_is_deleted_is_made_anew_with_what_was_unsent(backlog, tmp_path, delete):
    with keeping(tmp_path) as keeper:
        with keeper._changed:  # or the keeper would make its files while they are being deleted
            delete(tmp_path)
        wait_for(lambda: "was deleted" in keeper.status)
        new = sing(keeper)
        assert sorted(ids_of(drain(keeper.outbox("mqtt")))) == sorted([new, *backlog])
    assert ids_of(listed(tmp_path)) == [new]


def test_with_no_disk_memory_is_bounded_and_what_is_lost_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "MAX_ENTRIES", 3)
    monkeypatch.setattr(outbox, "MAX_UNSAVED", 3)
    (tmp_path / DATABASE_NAME).mkdir()
    with keeping(tmp_path) as keeper:
        ids = [sing(keeper, kind=kind) for kind in ["alert", "bout", "alert", "bout", "alert", "alert"]]
        box = keeper.outbox("mqtt")
        assert (ids_of(drain(box)), box.dropped) == ([ids[2], ids[4], ids[5]], 3)
    assert "3 detections could not be stored" in keeper.status


def test_an_outbox_beyond_its_limit_loses_its_oldest(backlog, tmp_path, monkeypatch):
    monkeypatch.setattr(upkeep, "OUTBOX_LIMIT", 990)
    with keeping(tmp_path) as keeper:
        wait_for(lambda: keeper.outbox("mqtt").dropped == 10)
    assert [row.delivery for row in listed(tmp_path)] == ["dropped"] * 10 + ["unsent"] * 990


def test_a_limit_keeps_the_newest_and_all_that_are_unsent_or_judged(tmp_path):
    (wren,) = store_detections(tmp_path, [(WREN, DAWN, 0.9)])
    unsent = ids_of(store_backlog(tmp_path, 2))
    judged, _ = ids_of(store_detections(tmp_path, [(ROBIN, DAWN, 0.9)] * 2))
    with open_store(tmp_path) as store:
        store.judge(judged, "right")
    newest = [payload_of() for _ in range(3)]
    with keeping(tmp_path, outputs=()) as keeper:
        keeper.keep = 3
        for payload in (one for one in newest for _ in range(2)):  # its alert, then its whole bout
            sing(keeper, payload, delivery="local")
            wait_for(lambda: not keeper._changes.entries)
        wait_for(lambda: set(ids_of(listed(tmp_path))) == {*unsent, judged, *ids_of(newest)})
    with keeping(tmp_path) as keeper:
        assert keeper.heard(wren["scientific_name"], 1), "a bird whose rows are gone is not new again"


def test_by_default_the_oldest_go_only_when_the_disk_is_short(tmp_path, monkeypatch):
    monkeypatch.setattr(upkeep, "ALWAYS_KEPT", 10)
    old = store_detections(tmp_path, [(ROBIN, DAWN + timedelta(seconds=at), 0.9) for at in range(20)])
    with keeping(tmp_path, outputs=()) as keeper:
        sing(keeper, payload_of(start=DAWN + timedelta(hours=1)), delivery="local")
        wait_for(lambda: len(listed(tmp_path)) == 21 and not keeper._may_be_too_many)
        monkeypatch.setattr(upkeep, "SHORT_OF_BYTES", 1e18)
        sing(keeper, payload_of(start=DAWN + timedelta(hours=1)), delivery="local")
        wait_for(lambda: "the disk is nearly full" in keeper.status)
    assert ids_of(listed(tmp_path))[:-2] == ids_of(old[12:])


def test_history_is_dated_anew_when_the_clock_is_set_but_not_that_of_another_boot(tmp_path, monkeypatch):
    monkeypatch.setattr(CLOCK, "synced", lambda: True)
    (earlier,) = store_backlog(tmp_path, 1, clock_synced=False)
    with keeping(tmp_path) as keeper:
        now = sing(keeper, payload_of(clock_synced=False), uptime_s=5)
        (row,) = wait_for(lambda: [row for row in listed(tmp_path) if row.clock_synced])
        old, new = map(keeper.dated, drain(keeper.outbox("mqtt")))
    booted = next(int(line[6:]) for line in Path("/proc/stat").read_text().splitlines() if "btime" in line)
    for start in (row.start, datetime.fromisoformat(new.payload["start"])):
        assert abs(start - datetime.fromtimestamp(booted + 5, UTC)) < timedelta(seconds=2)
    assert (row.id, old.payload) == (now, earlier)
