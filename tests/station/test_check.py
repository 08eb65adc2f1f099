"""`birdwatchd check` on cameras and microphones that are hard to get right, and on the service's files."""

import os
import pwd
import shutil
import ssl
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
import yaml

from birdwatchd.cli.main import main
from birdwatchd.errors import BirdwatchError
from birdwatchd.station.checkup.access import check_access
from birdwatchd.station.config.schema import load_config
from tests.conftest import ROOT
from tests.station.camera import serve_camera

NOISE = np.random.default_rng(0).normal(size=48_000)


@pytest.fixture
def camera():
    with serve_camera(NOISE * 0.01, speed=8) as camera:
        yield camera


@pytest.fixture
def check(tmp_path, capsys):
    def check(**source):
        """The exit status, and the source's line."""
        (tmp_path / "c.yaml").write_text(yaml.safe_dump({"state_dir": "state", "sources": [source]}))
        status = main(["check", "-c", str(tmp_path / "c.yaml")])
        check.printed = "".join(capsys.readouterr())
        return status, next(line for line in check.printed.splitlines() if "source mic" in line)

    return check


@pytest.mark.parametrize(("scheme", "rest"), [("rtsp", "#s3cret"), ("http", "x/s3cret?#@+")])
def test_a_password_works_as_it_is_typed(check, camera, scheme, rest):
    camera.login = camera.address + rest  # so that a misread URL reaches nothing else
    status, line = check(url=f"{scheme}://{camera.login}@{camera.address}/live")
    assert (status, "level -40 dBFS" in line, "s3cret" in check.printed) == (0, True, False)


def test_a_password_that_reads_as_a_port_and_a_path_gets_a_hint(check, camera):
    camera.login = f"{camera.address}/s3cret"
    status, line = check(url=f"rtsp://{camera.login}@{camera.address}/live")
    assert (status, "%2F" in line, "s3cret" in check.printed) == (1, True, False)
    assert check(url=f"rtsp://{camera.address}%2Fs3cret@{camera.address}/live")[0] == 0


@pytest.mark.parametrize("scheme", ["rtsps", "https"])
def test_a_cameras_own_certificate_is_named_as_the_cause_and_can_be_trusted(check, camera, keys, scheme):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys / "stranger.crt", keys / "stranger.key")  # not made out to its address
    camera.get_request = lambda: (context.wrap_socket(camera.socket.accept()[0], server_side=True), None)
    url = f"{scheme}://{camera.login}@{camera.address}/live"
    for trusted in ({}, {"ca_file": str(keys / "ca.crt")}):
        status, line = check(url=url, **trusted)
        assert (status, "self-signed" in line, "`ca_file`" in line) == (1, True, True)
    assert not camera.requests
    assert check(url=url, ca_file=str(keys / "stranger.crt"))[0] == 0


@pytest.mark.parametrize(
    ("samples", "status", "words"),
    [
        ((NOISE * 10 ** (-88 / 20) * 2**17).round() / 2**17 - 0.035, 0, "level -88 dBFS"),
        ((NOISE * 10 ** (-88 / 20) * 2**15).round() / 2**15, 1, "turn the gain up"),
        (NOISE.round().clip(-1, 1) / 2**15, 1, "flat line"),
    ],
    ids=["a quiet I2S microphone", "as quiet at 16 bits", "one bit"],
)
def test_a_quiet_microphone_is_told_from_a_low_gain_and_a_dead_input(check, camera, samples, status, words):
    camera.samples = samples
    found, line = check(url=f"http://{camera.login}@{camera.address}/live")
    assert (found, words in line) == (status, True)


def test_a_clock_that_is_not_set_is_a_warning_and_no_failure(check, camera, monkeypatch):
    monkeypatch.setattr("birdwatchd.audio.capture.clock.Clock.synced", lambda _: False)
    assert check(url=f"http://{camera.login}@{camera.address}/live")[0] == 0
    assert "warn  clock: not set" in check.printed


@pytest.fixture
def service():
    """The settings and the unit of a service that runs as `nobody`."""
    if os.geteuid():
        pytest.skip("needs root")
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    folder.chmod(0o755)
    (folder / "secrets").mkdir()
    for name in ("my.model", "password", "secrets/client.key", "client.crt"):
        (folder / name).touch()
    mqtt = {"username": "a", "password_file": "password"}
    mqtt["tls"] = {"cert_file": "client.crt", "key_file": "secrets/client.key"}
    (folder / "c.yaml").write_text(yaml.safe_dump({"state_dir": "state", "model": "my.model", "mqtt": mqtt}))
    (folder / "unit").write_text(f"User=nobody\nExecStart=birdwatchd run --config {folder}/c.yaml\n")
    (folder / "state").mkdir()
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    os.chown(folder / "state", pwd.getpwnam("nobody").pw_uid, -1)
    yield folder
    shutil.rmtree(folder)


def access(folder):
    return check_access(folder / "c.yaml", load_config(folder / "c.yaml"), folder / "unit")


@pytest.mark.parametrize("name", ["my.model", "password", "secrets", "secrets/client.key", "c.yaml"])
def test_root_is_told_of_a_file_that_the_service_cannot_read_and_the_advice_works(service, name):
    (service / name).chmod(0o700)
    with pytest.raises(BirdwatchError, match=f"nobody cannot read {service / name}") as fault:
        access(service)
    subprocess.run(str(fault.value).split("`")[1], shell=True, check=True)
    assert "can read every file" in access(service)


def test_root_is_told_of_a_database_that_root_made_and_of_what_the_unit_hides(service):
    (service / "state" / "detections.db").touch()
    with pytest.raises(BirdwatchError, match=r"cannot write to .*detections\.db"):
        access(service)
    shipped = (ROOT / "systemd" / "birdwatchd.service").read_text()
    (service / "unit").write_text(shipped + (service / "unit").read_text())
    with pytest.raises(BirdwatchError, match=r"PrivateTmp hides .*my\.model.*ReadWritePaths"):
        access(service)
