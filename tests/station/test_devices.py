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
    ("make", "state"),
    [
        (lambda noise: noise * 0 + [0.1, -0.2], "silent"),
        (lambda noise: noise * 1e-5, "ok"),
        (lambda noise: noise.clip(-1, 1) * [1, 0], "clipping"),
        (lambda noise: (noise * np.where(np.arange(len(noise)) < 24000, 1, 0.01)[:, None]).clip(-1, 1), "ok"),
    ],
    ids=["offsets", "faint", "one channel clips", "a loud moment"],
)
def test_the_meter_tells_a_fault_from_a_quiet_or_loud_wood(make, state):
    meter, frames = LevelMeter(), make(np.random.default_rng(0).normal(size=(144_000, 2))).astype(np.float32)
    assert [meter.add(block, 0.125) for block in np.split(frames, 24)][-1].state == state
