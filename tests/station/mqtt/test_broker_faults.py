"""A broker that is away, silent, old or guarded, and a daemon that is killed."""

import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from birdwatchd.outputs.mqtt.broker import connect
from birdwatchd.station.config.schema import Mqtt
from birdwatchd.store.queries import open_history
from tests.station.rig import command, wait_for

SECRET = "0123 s3cret!"


def more_are_heard(station, count=3):
    wanted = len(station.logged_ids()) + count
    wait_for(lambda: len(station.logged_ids()) >= wanted)


def all_arrive_in_order(station, subscriber):
    logged = station.logged_ids()
    assert logged
    wait_for(lambda: set(logged) <= set(subscriber.ids()))
    assert subscriber.ids()[: len(logged)] == logged


def test_a_broker_that_is_down_at_boot_and_later_restarted_gets_everything_in_order(
    singing, broker, subscriber
):
    broker.stop()
    singing.start()
    for _ in range(2):
        more_are_heard(singing, 2)
        assert singing.rows()[-1]["delivery"] == "unsent"
        broker.start()
        all_arrive_in_order(singing, subscriber)
        broker.stop()


def test_a_silent_broker_is_given_up_and_rows_leave_only_when_it_acknowledges(singing, broker, subscriber):
    singing.start(mqtt={"keepalive_s": 2})
    wait_for(subscriber.detections)
    broker.signal(signal.SIGSTOP)
    before = len(singing.logged_ids()) + 1
    wait_for(lambda: "no answer" in singing.log)
    more_are_heard(singing)
    assert {row["delivery"] for row in singing.rows()[before:]} == {"unsent"}
    broker.signal(signal.SIGCONT)
    all_arrive_in_order(singing, subscriber)
    copies = {(one["id"], one["start"]) for one in subscriber.detections()}
    assert len(copies) == len(dict(copies))


def test_what_was_unsent_at_the_end_of_a_file_goes_out_at_the_next_start(station, broker, subscriber, song):
    broker.stop()
    assert (
        station.start(sources=[{"file": song.write(station.folder / "a.wav", 5), "speed": 1000}]).wait() == 0
    )
    assert "still unsent" in station.log
    broker.start()
    station.start(sources=[{"file": str(song.once), "speed": 1000}]).wait()
    all_arrive_in_order(station, subscriber)
    assert subscriber.health(lambda one: one["outbox_depth"] == 0)


# Forking after the imports spares a minute of starting Python. Half of the moments count from the start
# and half from the first detection, so that a slow machine is also killed in the midst of its work.
KILLER = """
import os, random, signal, sys, time
from pathlib import Path
import birdwatchd.station.daemon, birdwatchd.outputs.mqtt.publisher, soundfile
from birdwatchd.cli.main import main
config, log = sys.argv[1], Path(sys.argv[2])
moments = random.Random(1)
for count in range(100):
    heard = log.read_text().count("heard")
    if not (pid := os.fork()):
        os._exit(main(["run", "--config", config]))
    while count % 2 and log.read_text().count("heard") == heard:
        assert os.waitpid(pid, os.WNOHANG) == (0, 0)
        time.sleep(0.005)
    time.sleep(moments.uniform(0, 0.1))
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
"""


def test_every_logged_detection_survives_100_kills(station, subscriber, song):
    station.configure(sources=[{"file": str(song.often), "speed": 1000}], targets=[song.name])
    with station.log_path.open("a") as log:
        killer = [sys.executable, "-c", KILLER, station.config_path, station.log_path]
        subprocess.run(killer, stderr=log, env=station.env | {"OPENBLAS_NUM_THREADS": "1"}, check=True)
    station.start(sources=[{"file": str(song.once), "speed": 1000}]).wait()
    logged = station.logged_ids()
    assert len(logged) >= 50
    wait_for(lambda: set(logged) <= set(subscriber.ids()))
    with open_history(station.state_dir) as history:
        assert history.db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
    assert not list(station.state_dir.glob("damaged*"))


def test_a_broker_of_mqtt_3_is_spoken_to_in_mqtt_3():
    """Mosquitto cannot be made to refuse version 5, so this answers as section 3.1.2.2 of MQTT 3.1.1 says."""
    versions = []

    def answer(server):
        for _ in range(2):
            with server.accept()[0] as client:
                versions.append(client.recv(200).partition(b"MQTT")[2][0])
                client.sendall(bytes([0x20, 2, 0, versions[-1] != 4]))
                client.recv(200)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, args=[server], daemon=True).start()
        connect(Mqtt(port=server.getsockname()[1]), "test").close()
    assert versions == [5, 4]


@pytest.fixture
def guarded(singing, broker, keys):
    """A broker that wants TLS, a client certificate and a password, and a station that has them."""
    subprocess.run(["mosquitto_passwd", "-b", "-c", keys / "passwords", "bird", SECRET], check=True)
    broker.stop()
    broker.start(
        *(f"cafile {keys}/ca.crt", f"certfile {keys}/server.crt", f"keyfile {keys}/server.key"),
        *("require_certificate true", f"password_file {keys}/passwords"),
    )
    (singing.folder / "password").write_text(SECRET + "\r\n")
    tls = {"ca_file": f"{keys}/ca.crt", "cert_file": f"{keys}/client.crt", "key_file": f"{keys}/client.key"}
    return singing.configure(
        mqtt={"port": broker.guarded_port, "tls": tls, "username": "bird", "password_file": "password"}
    )


@pytest.mark.parametrize("password", [{}, {"password_file": None, "password_credential": "password"}])
def test_tls_a_client_certificate_and_a_password_work_and_nothing_private_shows(
    guarded, subscriber, password
):
    guarded.env["CREDENTIALS_DIRECTORY"] = str(guarded.folder)
    integrations = {"home_assistant": True, "birdnet_go": True}
    guarded.start(mqtt=password | integrations, location={"latitude": 47.123456, "longitude": 5.654321})
    more_are_heard(guarded)
    all_arrive_in_order(guarded, subscriber)
    public = guarded.log + str(subscriber.received) + Path(f"/proc/{guarded.process.pid}/cmdline").read_text()
    assert not [private for private in ("s3cret", "47.1234", "5.6543") if private in public]


def test_check_names_what_is_wrong_with_a_guarded_broker(guarded, keys):
    good = dict(guarded.config["mqtt"])
    for change, status, why in [
        ({}, 0, "a test message got through"),
        ({"tls": good["tls"] | {"ca_file": f"{keys}/stranger.crt"}}, 1, "certificate verify failed"),
        ({"tls": True}, 1, "certificate verify failed"),
        ({"host": "localhost"}, 1, "Hostname mismatch"),
        ({"tls": {"ca_file": f"{keys}/ca.crt"}}, 1, "client certificate"),
        ({"password_file": None, "password": "wrong-s3cret"}, 1, "Not authorized"),
        ({"password_file": "absent"}, 2, "cannot read the password"),
    ]:
        result = command(
            "check", "--config", guarded.configure(mqtt=good | {"password": None} | change).config_path
        )
        assert (result.returncode, why in result.stdout + result.stderr) == (status, True), result
        assert "s3cret" not in result.stdout + result.stderr


def test_a_message_that_the_broker_refuses_stays_in_the_outbox(singing, broker, subscriber, tmp_path):
    rules = tmp_path / "acl"
    rules.write_text("topic birdwatchd/garden/status\ntopic birdwatchd/garden/health\n")
    broker.stop()
    broker.start("allow_anonymous true", f"acl_file {rules}")
    singing.start(mqtt={"port": broker.guarded_port})
    wait_for(lambda: "Not authorized" in singing.log)
    assert {row["delivery"] for row in singing.rows()} == {"unsent"}
    rules.write_text("topic birdwatchd/garden/#\n")
    refused = set(wait_for(singing.logged_ids))
    broker.signal(signal.SIGHUP)
    wait_for(lambda: refused <= set(subscriber.ids()))
