from contextlib import closing

import numpy as np

from birdwatchd.store import clips
from birdwatchd.store.clips import Clip, ClipWriter
from birdwatchd.store.files import clip_path, clips_dir
from birdwatchd.store.writing import open_store
from tests.station.rig import DEADLINE_S
from tests.store.kept import ids_of
from tests.store.stored import DAWN, ROBIN, WREN, store_detections

SOUND = np.random.default_rng(0).normal(size=5000).astype(np.float32)
CLIP_MB = 0.0101


def write(writer, detection_id, voice=False):
    writer.expect(detection_id)
    writer.add(detection_id, Clip(SOUND, 7.0, 24000, 1500, is_private=lambda _: voice))
    writer.wait_for(detection_id, DEADLINE_S)


def test_the_quota_spares_each_species_best_and_all_with_a_verdict_across_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(clips, "BEST_FEW", 2)
    heard = [(WREN, 0.5), (ROBIN, 0.99), (ROBIN, 0.6), (ROBIN, 0.7), (ROBIN, 0.98), *[(ROBIN, 0.8)] * 9]
    ids = ids_of(store_detections(tmp_path, [(species, DAWN, confidence) for species, confidence in heard]))
    with open_store(tmp_path) as store:
        store.judge(ids[2], "wrong")
    clips_dir(tmp_path).mkdir()
    (mine := clips_dir(tmp_path) / "mine.wav").write_bytes(bytes(200_000))
    for part in (ids[:5], ids[5:]):
        with closing(ClipWriter(tmp_path, 6 * CLIP_MB, lambda *_: None)) as writer:
            for one in part:
                write(writer, one)
    kept = [index for index, one in enumerate(ids) if clip_path(tmp_path, one).exists()]
    assert (kept, mine.exists()) == ([0, 1, 2, 4, 12, 13], True)


def test_it_tells_what_became_of_each_clip(tmp_path):
    blocked, private, kept = ids_of(store_detections(tmp_path, [(ROBIN, DAWN, 0.9)] * 3))
    clips_dir(tmp_path).write_text("in the way")
    told = {}
    with closing(ClipWriter(tmp_path, 1, told.__setitem__)) as writer:
        write(writer, blocked)
        assert writer.problem == "File exists"
        clips_dir(tmp_path).unlink()
        write(writer, private, voice=True)
        write(writer, kept)
        assert (writer.problem, told) == (None, {private: None, kept: 7.0})
    assert list(clips_dir(tmp_path).iterdir()) == [clip_path(tmp_path, kept)]
