"""Databases that release 0.1.0 wrote."""

import itertools
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from birdwatchd.store import files, migration, writing
from birdwatchd.store.queries import open_history
from birdwatchd.store.writing import open_store
from tests.station.rig import wait_for
from tests.store.kept import cut_off, drain, flip_a_bit, ids_of, keeping, listed, sing
from tests.store.release_0_1 import write_database

DELIVERIES = ("sent", "unsent", "held", "local", "dropped")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    return folder, write_database(folder, 2500, DELIVERIES)


@pytest.fixture
def old(original, tmp_path):
    shutil.copytree(original[0], tmp_path, dirs_exist_ok=True)
    return original[1]


def contents(folder):
    with open_history(folder) as history:
        return [(history.details(row).payload, row.delivery) for row in history.detections()]


def test_reading_gives_all_of_it_and_changes_nothing(old, tmp_path):
    before = (tmp_path / "detections.db").read_bytes()
    assert contents(tmp_path) == list(zip(old, itertools.cycle(DELIVERIES)))
    with open_history(tmp_path) as history:
        assert [one.bouts for one in history.species()] == [1250, 1250]
    assert (tmp_path / "detections.db").read_bytes() == before


def test_a_station_keeps_its_history_and_sends_what_was_unsent_in_order(old, tmp_path):
    with keeping(tmp_path) as keeper:
        assert [one.payload for one in drain(keeper.outbox("mqtt"))] == old[1::5]
        assert wait_for(keeper.species_heard) and keeper.heard("Erithacus rubecula", 1)
        new = sing(keeper)
    now = itertools.cycle(("sent", "sent", *DELIVERIES[2:]))
    assert contents(tmp_path)[:-1] == list(zip(old, now, strict=False))
    assert (listed(tmp_path)[-1].id, keeper.status) == (new, "ok")


def test_a_migration_that_is_killed_anywhere_loses_nothing(tmp_path, monkeypatch):
    """The process dies at every 13th statement in turn, in a database whose own station had been killed."""
    payloads = write_database(tmp_path / "old", 10, DELIVERIES, killed=True)
    monkeypatch.setattr(migration, "BATCH", 4)

    def migrate_and_die(folder, after):
        def connect(*arguments):
            db, count = files.connect(*arguments), itertools.count()
            db.set_trace_callback(lambda _: next(count) == after and os._exit(9))
            return db

        writing.connect = connect
        with open_store(folder, synced=False):
            os._exit(0)

    for after in itertools.count(0, 13):
        folder = shutil.copytree(tmp_path / "old", tmp_path / str(after))
        if not (pid := os.fork()):
            try:
                migrate_and_die(folder, after)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert contents(folder) == list(zip(payloads, itertools.cycle(DELIVERIES)))
        with keeping(folder) as keeper:
            assert [one.payload for one in drain(keeper.outbox("mqtt"))] == payloads[1::5]
        assert ids_of(listed(folder)) == ids_of(payloads)
        if status != 9:
            break
    assert (status, after > 100) == (0, True)


def test_a_row_with_a_flipped_bit_is_set_aside_and_counted(old, tmp_path):
    flip_a_bit(tmp_path, b'{"id":"%s"' % old[6]["id"].encode())
    whole = ids_of(old[:6] + old[7:])
    assert ids_of(listed(tmp_path)) == whole
    with keeping(tmp_path) as keeper:
        assert ids_of(drain(keeper.outbox("mqtt"))) == ids_of([old[1], *old[11::5]])
        wait_for(lambda: keeper.damaged_rows == 1)
    assert ids_of(listed(tmp_path)) == whole


def test_all_that_is_left_of_a_file_that_was_cut_short_is_carried_over(old, tmp_path):
    cut_off(tmp_path, 4096)
    before = ids_of(listed(tmp_path))
    with keeping(tmp_path) as keeper:
        sent = ids_of(drain(keeper.outbox("mqtt")))
    kept = ids_of(listed(tmp_path))
    assert before == kept == ids_of(old[: len(kept)]) and len(kept) >= len(old) - 6  # a page holds 6
    assert sent == kept[1::5]
    assert f"the {len(kept):,} detections that could be read have been carried over" in keeper.status


def test_a_missing_column_is_not_taken_for_damage(old, tmp_path):
    with closing(sqlite3.connect(tmp_path / "detections.db")) as db:
        db.execute("ALTER TABLE detections RENAME COLUMN uptime_s TO other")
    before = (tmp_path / "detections.db").read_bytes()
    with keeping(tmp_path) as keeper:
        assert [sing(keeper)] == ids_of(drain(keeper.outbox("mqtt")))
    assert "no such column" in keeper.status
    assert (tmp_path / "detections.db").read_bytes() == before
    assert not list(tmp_path.glob("damaged*"))
