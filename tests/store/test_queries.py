from collections import Counter
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdwatchd.errors import UsageError
from birdwatchd.models.species import Species
from birdwatchd.store import queries
from birdwatchd.store.queries import Selection, open_history
from birdwatchd.store.records import Minute, Recording
from birdwatchd.store.writing import open_store
from tests.store.stored import DAWN, NOTES, ROBIN, SONGS, WREN, entry_of, payload_of, store_detections

KATHMANDU = ZoneInfo("Asia/Kathmandu")  # 5 h 45 min ahead
OWL = Species("Strix aluco", "Tawny Owl")


def test_a_detection_comes_back_as_it_went_in(tmp_path):
    payload = payload_of()
    with open_store(tmp_path) as store:
        store.put([entry_of(payload, embedding=b"\0\1")])
    with open_history(tmp_path) as history:
        (row,) = history.detections()
        details = history.details(row)
    assert (row.id, row.start, row.duration_s) == (payload["id"], DAWN, 1.4)
    assert (row.songs, row.site, row.source, row.finished) == (1, "garden", "mic", True)
    assert details.payload == payload
    assert (details.bout.notes, details.bout.songs, details.bout.embedding) == (NOTES, SONGS, b"\0\1")


@given(
    st.lists(st.tuples(st.sampled_from([ROBIN, WREN]), st.integers(0, 12), st.sampled_from([0.5, 0.9]))),
    st.sampled_from([None, 0, 3]),
    st.sampled_from([None, 7, 9]),
    st.sampled_from([0, 0.9]),
    st.sampled_from([None, 1, 4, 100]),
)
def test_lists_and_counts_agree_with_a_plain_filter(tmp_path_factory, heard, since, until, least, last):
    def at(step):
        return None if step is None else DAWN + step * timedelta(minutes=5)

    folder = tmp_path_factory.mktemp("store")
    payloads = store_detections(folder, [(one, at(step), confidence) for one, step, confidence in heard])
    wanted = sorted(
        (step, index)
        for index, (_, step, confidence) in enumerate(heard)
        if (since or 0) <= step < (until or 99) and confidence >= least
    )
    ids = [payloads[index]["id"] for _, index in wanted]
    selection = Selection(None, at(since), at(until), least)
    with open_history(folder) as history, pytest.MonkeyPatch.context() as patch:
        patch.setattr(queries, "_PAGE_ROWS", 2)
        assert [row.id for row in history.detections(selection, last)] == ids[-(last or 0) :]
        paged = history.newest(selection, 2)
        while paged and (more := history.newest(selection, 2, before=paged[-1])):
            paged += more
        assert [row.id for row in paged] == ids[::-1]
        totals = {one.scientific_name: one.bouts for one in history.species(selection)}
        assert totals == Counter(heard[index][0].scientific_name for _, index in wanted)
        hours = Counter(at(step).astimezone(KATHMANDU).hour for step, _ in wanted)
        assert history.total_activity(selection, "hour", KATHMANDU) == hours


def test_a_wrong_detection_leaves_the_counts_until_that_is_undone(tmp_path):
    first, second = (one["id"] for one in store_detections(tmp_path, [(ROBIN, DAWN, 0.9)] * 2))
    with open_store(tmp_path) as store:

        def counts():
            return {one.common_name: one.bouts for one in store.species()}

        store.judge(first, "wrong")
        store.judge(second, "other", OWL)
        assert counts() == {"Tawny Owl": 1}
        assert [row.id for row in store.detections(Selection(verdicts=("wrong",)))] == [first]
        corrected = store.details(store.row(second)).payload
        assert (corrected["common_name"], corrected["heard_as"]) == ("Tawny Owl", ROBIN.scientific_name)
        assert store.verdict_counts() == {ROBIN.scientific_name: {"wrong": 1, "other": 1}}
        assert [store.undo(), store.undo(), store.undo()] == [second, first, None]
        assert counts() == {"European Robin": 2}
        with pytest.raises(UsageError, match="no detection"):
            store.judge("unknown", "right")


def test_a_recording_analysed_again_replaces_its_rows_and_keeps_its_verdicts(tmp_path):
    def entries(*starts):
        return [entry_of(payload_of(start_s=start_s, file="a.wav")) for start_s in starts]

    half, whole = Recording(b"half", "/a.wav", "oak", DAWN, 60), Recording(b"all", "/b.wav", "oak", DAWN, 90)
    with open_store(tmp_path) as store:
        store.put_recording(half, entries(1, 10), [Minute(DAWN, 60, 5)])
        store.judge(store.rows_of(half)[1].id, "right")
        minutes = [Minute(DAWN, 60, 5), Minute(DAWN + timedelta(minutes=1), 30, 2)]
        store.put_recording(whole, entries(1, 10.5, 70), minutes, replaces=half.key)
        rows = list(store.detections())
        assert [(row.start_s, row.verdict) for row in rows] == [(1, None), (10.5, "right"), (70, None)]
        assert store.details(rows[0]).payload["file"] == "/b.wav"
        assert (list(store.recordings()), store.sites()) == ([whole], ["oak"])
        assert sum(one.seconds for one in store.minutes()) == 90
