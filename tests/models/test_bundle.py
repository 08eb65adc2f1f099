import io
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdwatchd.errors import UsageError
from birdwatchd.models.bundle import fingerprint
from birdwatchd.models.model import BUNDLED, load_model


def rewritten(folder, change):
    with zipfile.ZipFile(BUNDLED) as source, zipfile.ZipFile(folder / "changed.model", "w") as copy:
        for name in source.namelist():
            if not name.startswith("memory"):
                copy.writestr(name, change(name, source.read(name)))
    return folder / "changed.model"


def test_the_bundled_model_is_small_and_describes_itself(model):
    assert len(model.species) == 30
    assert BUNDLED.stat().st_size < 10_000_000
    with zipfile.ZipFile(BUNDLED) as archive:
        assert {name.rpartition(".")[2] for name in archive.namelist()} == {"json", "md", "npy", "onnx"}
        assert "CC BY-NC-SA" in archive.read("CARD.md").decode()


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    newer = b'{"format": "birdwatchd model", "version": 99}'
    with pytest.raises(UsageError, match=r"format 99.*Upgrade"):
        load_model(rewritten(tmp_path, lambda name, data: newer if name == "bundle.json" else data))


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(pickled := io.BytesIO(), np.array([{}], object))
    with pytest.raises(UsageError, match="damaged"):
        load_model(rewritten(tmp_path, lambda name, data: pickled.getvalue() if ".npy" in name else data))


@pytest.mark.parametrize("length", [0, 100, 1_000_000])
def test_a_cut_off_bundle_is_called_damaged(tmp_path, length):
    (tmp_path / "cut.model").write_bytes(BUNDLED.read_bytes()[:length])
    with pytest.raises(UsageError, match="damaged"):
        load_model(tmp_path / "cut.model")


@given(st.floats(0, 0.3) | st.floats(0.9999, 0.9999999), st.integers(0, 7))
def test_a_flipped_bit_is_refused_or_harmless(model, tmp_path_factory, place, bit):
    data = bytearray(BUNDLED.read_bytes())
    data[int(place * len(data))] ^= 1 << bit
    (path := tmp_path_factory.getbasetemp() / "flipped.model").write_bytes(data)
    try:
        loaded = load_model(path)
    except UsageError as error:
        assert str(path) in str(error)
    else:
        assert fingerprint(loaded) == fingerprint(model)
