import numpy as np
import pytest

from birdwatchd.audio.capture.devices import Input, find_input, usb_identities
from birdwatchd.audio.capture.level import LevelMeter
from birdwatchd.audio.capture.wire import SourceError


def plug_in(folder, *ports):
    """Twin microphones, as Linux shows them under /sys, numbered in this order."""
    inputs = []
    for number, port in enumerate(ports):
        interface = folder / "usb1" / port / f"{port}:1.0"
        interface.mkdir(parents=True)
        for key, value in {"idVendor": "0d8c", "idProduct": "0014", "serial": f"S{port[-1]}"}.items():
            (interface.parent / key).write_text(value + "\n")
        (folder / f"card{number}").mkdir()
        (folder / f"card{number}" / "device").symlink_to(interface)
        (folder / f"card{number}" / "id").write_text(f"Mic_{port[-1]}\n")
        name = f"USB Audio Device: - (hw:{number},0)"
        inputs.append(Input(number, name, 1, 44100, usb_identities(name, str(folder)), False))
    return inputs


@pytest.mark.parametrize("wanted", ["usb:1-1.3", "USB:0D8C:0014:s3"])
def test_twins_are_told_apart_by_port_or_serial_number_however_they_are_numbered(tmp_path, wanted):
    assert find_input(wanted, plug_in(tmp_path / "first", "1-1.2", "1-1.3")).index == 1
    assert find_input(wanted, plug_in(tmp_path / "second", "1-1.3", "1-1.2")).index == 0


@pytest.mark.parametrize("wanted", ["usb", "usb:0d8c:0014", "USB Audio Device: - (hw:7,0)"])
def test_a_name_finds_one_microphone_but_does_not_guess_between_twins(tmp_path, wanted):
    twins = plug_in(tmp_path, "1-1.2", "1-1.3")
    assert find_input(wanted, twins[1:]).index == 1
    with pytest.raises(SourceError, match="fits several"):
        find_input(wanted, twins)


@pytest.mark.parametrize(
    "wanted",
    ["plughw:1,0", "hw:1,0", "hw:1", "PLUGHW:1, 0", "plughw:CARD=Mic_3,DEV=0", "sysdefault:CARD=Mic_3"],
)
def test_alsas_own_names_find_their_card(tmp_path, wanted):
    inputs = plug_in(tmp_path, "1-1.2", "1-1.3")
    eleventh = inputs[0]._replace(index=11, name="Other (hw:11,0)")
    assert find_input(wanted, [*inputs, eleventh], str(tmp_path)).index == 1
    with pytest.raises(SourceError, match="no free input"):
        find_input(wanted, [inputs[0], eleventh], str(tmp_path))


def level_of(make, channel=None):
    meter = LevelMeter(channel)
    frames = make(np.random.default_rng(0).normal(size=(144_000, 2))).astype(np.float32)
    return [meter.add(block, 0.125) for block in np.split(frames, 24)][-1]


@pytest.mark.parametrize(
    ("make", "state"),
    [
        (lambda noise: noise * 0 + [0.1, -0.2], "silent"),
        (lambda noise: noise.round().clip(-1, 1) / 2**15, "silent"),
        (lambda noise: noise.round().clip(-1, 1) / 2**23 - 0.03, "silent"),
        (lambda noise: np.sign(noise) * 8 / 2**15, "silent"),
        (lambda noise: noise * np.nan, "silent"),
        (lambda noise: (noise * [1, 0.01]).clip(-1, 1), "ok"),
        (lambda noise: noise * 1e-5, "ok"),
        (lambda noise: noise.clip(-1, 1) * [1, 0], "clipping"),
        (lambda noise: (noise * np.where(np.arange(len(noise)) < 24000, 1, 0.01)[:, None]).clip(-1, 1), "ok"),
    ],
    ids=[
        "offsets",
        "one bit of 16",
        "one bit of 24",
        "idle A-law",
        "no numbers",
        "one of two works",
        "faint",
        "one channel clips",
        "a loud moment",
    ],
)
def test_the_meter_tells_a_fault_from_a_quiet_or_loud_wood(make, state):
    assert level_of(make).state == state


def test_the_level_is_that_of_the_working_channel_without_its_offset():
    def i2s(noise):
        return noise * [0, 1e-3] + [0, -0.035]

    level = level_of(i2s)
    assert (level.rms_dbfs, level.channels) == (pytest.approx(-60, abs=0.2), ("silent", "ok"))
    assert level.peak_dbfs < -45
    assert level_of(i2s, channel=1).state == "silent"
