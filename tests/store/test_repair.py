"""Damage that hides whole rows from SQLite."""

import random
import shutil
import struct

import pytest

from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.station.config.settings import claim_state
from birdwatchd.store.files import DATABASE_NAME
from birdwatchd.store.keeping.repair import rebuild
from birdwatchd.store.queries import open_history
from birdwatchd.store.records import Minute, Recording
from birdwatchd.store.rows import set_aside
from birdwatchd.store.schema import TABLES
from birdwatchd.store.writing import open_store
from tests.station.rig import wait_for
from tests.store.kept import drain, ids_of, keeping, listed
from tests.store.release_0_1 import write_database
from tests.store.stored import DAWN, WREN, entry_of, payload_of, store_backlog


def overwrite(folder, at, content):
    with (folder / DATABASE_NAME).open("r+b") as file:
        file.seek(at)
        file.write(content)


def tables_of(db):
    return {table: db.execute(f"SELECT * FROM {table} ORDER BY seq").fetchall() for table in TABLES}


@pytest.mark.parametrize(
    ("at", "content"),
    [(3, b"h"), (0, bytes(512)), (0, bytes(4096)), (47, b"\x44"), (62, b"\x04"), (63, b"\0"), (100, b"\xff")],
    ids=["magic", "sector", "page", "schema format", "format 1026", "format 0", "schema"],
)
def test_damage_to_the_first_page_loses_no_row(tmp_path, at, content):
    backlog = ids_of(store_backlog(tmp_path, 60))
    overwrite(tmp_path, at, content)
    assert ids_of(listed(tmp_path)) == backlog
    with keeping(tmp_path) as keeper:
        wait_for(lambda: "was damaged" in keeper.status)
        assert ids_of(drain(keeper.outbox("mqtt"))) == backlog
    assert ids_of(listed(tmp_path)) == backlog


def test_the_next_format_is_not_taken_for_damage(tmp_path):
    store_backlog(tmp_path, 1)
    overwrite(tmp_path, 63, b"\x03")
    with pytest.raises(UsageError, match="newer birdwatchd"):
        listed(tmp_path)


@pytest.mark.parametrize("killed", [False, True])
def test_every_table_comes_back_as_it_was_and_nothing_that_was_deleted(tmp_path, killed):
    first, copy, rng = tmp_path / "first", tmp_path / "copy", random.Random(0)
    backlog = ids_of(store_backlog(first, 300, outputs=("webhook",)))
    with open_store(first) as store:
        store.db.execute("UPDATE detections SET delivery = 'sent'")
        store.db.execute("DELETE FROM outbox WHERE seq < 250")
        store.db.execute("DELETE FROM detections WHERE seq < 200")
        store.judge(backlog[-1], "other", WREN)
        store.put_state("key", b"value")
        set_aside(store.db, "details", b"what was left")
        sizes = [0, 3000, 4000, 4100, 8200, 30_000]  # on one page, and on several
        entries = [entry_of(payload_of(), embedding=rng.randbytes(size)) for size in sizes]
        store.put_recording(Recording(b"k", "/a.wav", "wood", DAWN, 1.5), entries, [Minute(DAWN, 1.5, 7)])
        before = tables_of(store.db)
        if killed:
            shutil.copytree(first, copy)
    if killed:  # the log has the first page too
        log = copy / f"{DATABASE_NAME}-wal"
        log.write_bytes(b"bad!" + log.read_bytes()[4:])
    folder = copy if killed else first
    overwrite(folder, 0, bytes(4096))
    rebuild(folder / DATABASE_NAME, 0)
    with open_store(folder) as store:
        assert tables_of(store.db) == before
    assert all(before.values())


def test_a_database_of_release_0_1_loses_no_row_with_the_page_above_them(tmp_path):
    ids = ids_of(write_database(tmp_path, 100, deliveries=("unsent", "sent")))
    overwrite(tmp_path, 4096, bytes(4096))  # the root of its one table
    assert ids_of(listed(tmp_path)) == ids
    with keeping(tmp_path) as keeper:
        wait_for(lambda: "was damaged" in keeper.status)
        assert ids_of(drain(keeper.outbox("mqtt"))) == ids[::2]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (
            b"rubeculaEuropean Robin" + struct.pack(">d", 0.9),
            b"rubeculaEuropean Rabin" + struct.pack(">d", 0.9),
        ),
        (b"Robin" + struct.pack(">d", 0.9), b"Robin" + struct.pack(">d", 1.8)),
        (struct.pack(">d", 1.4) + b"Erithacus", struct.pack(">d", 1.4) + b"Erithacas"),
    ],
    ids=["common name", "confidence", "scientific name"],
)
def test_a_damaged_column_is_mended_from_the_published_object(tmp_path, right, wrong):
    store_backlog(tmp_path, 3)
    before = listed(tmp_path)
    overwrite(tmp_path, (tmp_path / DATABASE_NAME).read_bytes().index(right), wrong)
    assert listed(tmp_path) != before
    with keeping(tmp_path):
        wait_for(lambda: listed(tmp_path) == before)


def test_a_damaged_results_folder_is_repaired_with_its_verdicts_but_not_under_a_station(tmp_path):
    payload, recording = payload_of(), Recording(b"k", "/a.wav", "wood", DAWN, 1.5)
    with open_store(tmp_path) as store:
        store.put_recording(recording, [entry_of(payload)], [])
        store.judge(payload["id"], "right")
    overwrite(tmp_path, 0, bytes(512))
    with claim_state(tmp_path), pytest.raises(BirdwatchError, match=r"a database$"), open_store(tmp_path):
        pass
    with pytest.raises(BirdwatchError, match="has been repaired"), open_store(tmp_path):
        pass
    for opened in (open_history, open_store):
        with opened(tmp_path) as store:
            assert [row.verdict for row in store.rows_of(recording)] == ["right"]
