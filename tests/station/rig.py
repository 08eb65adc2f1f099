"""Real parts on loopback for the station's tests and benchmarks. Each is a context manager."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
import yaml

from birdwatchd.models.bundle import write_bundle
from birdwatchd.models.model import load_model
from birdwatchd.station.demo import LOOPBACK, find_mosquitto, free_port
from birdwatchd.store.queries import open_history

DEADLINE_S = 60
BIRDWATCHD = (sys.executable, "-m", "birdwatchd")


def wait_for(condition):
    """Returns the condition's first true value."""
    end = time.monotonic() + DEADLINE_S
    while not (value := condition()):
        assert time.monotonic() < end, f"still false after {DEADLINE_S} s"
        time.sleep(0.02)
    return value


def command(*arguments, env=None):
    return subprocess.run(
        [*BIRDWATCHD, *map(str, arguments)], capture_output=True, text=True, timeout=2 * DEADLINE_S, env=env
    )


def copy_bundled_model(path):
    """Under another id, which it returns."""
    write_bundle(path, {"model": msgspec.structs.replace(load_model(None), id="copy")}, card="", version=1)
    return "copy"


def seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp()


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


class Part:
    process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def signal(self, number):
        self.process.send_signal(number)

    def stop(self):
        self.process.terminate()
        return self.process.wait(DEADLINE_S)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Broker(Part):
    """Anyone may use `port`. The lines of `guarded` configure a second listener, on `guarded_port`."""

    def __init__(self, folder):
        self.folder, self.port, self.guarded_port = folder, free_port(), free_port()

    def start(self, *guarded):
        lines = ["user root", "per_listener_settings true", "max_queued_messages 0", "set_tcp_nodelay true"]
        lines += ["persistence true", f"persistence_location {self.folder}/", "log_dest none"]
        lines += [f"listener {self.guarded_port} {LOOPBACK}", *guarded] if guarded else []
        lines += [f"listener {self.port} {LOOPBACK}", "allow_anonymous true"]
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self.process = subprocess.Popen([find_mosquitto(), "-c", self.folder / "mosquitto.conf"])
        wait_for(lambda: accepts(self.port))
        return self

    def client(self, program, *arguments):
        return [program, "-h", LOOPBACK, "-p", str(self.port), "-q", "1", *arguments]

    def publish(self, topic, text, *options):
        subprocess.run(self.client("mosquitto_pub", "-t", topic, "-m", text, *options), check=True)

    def retained(self, topic):
        arguments = self.client("mosquitto_sub", "-t", topic, "-C", "1", "-W", str(DEADLINE_S))
        return subprocess.check_output(arguments, text=True).strip()


class Received(NamedTuple):
    time: float
    qos: int
    topic: str
    text: str


class Subscriber(Part):
    """mosquitto_sub, with a session that outlasts a restart of the broker."""

    def __init__(self, broker):
        self.received, self._broker = [], broker
        broker.publish("rig", "ready", "-r")
        arguments = broker.client("mosquitto_sub", "-t", "#", "-c", "-i", "rig", "-F", "%U|%q|%t|%p")
        self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True)
        threading.Thread(target=self._read, daemon=True).start()
        wait_for(lambda: self.received)

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                moment, qos, topic, text = line.rstrip("\n").split("|", 3)
                self.received.append(Received(float(moment), int(qos), topic, text))

    def catch_up(self):
        """Returns when it is connected, and has all that the broker has taken."""
        self._broker.publish("rig/mark", mark := str(len(self.received)))
        wait_for(lambda: mark in self.texts("rig/mark"))

    def texts(self, part):
        return [one.text for one in self.received if part in one.topic]

    def objects(self, part):
        return [json.loads(text) for text in self.texts(part)]

    def detections(self):
        return self.objects("/detection/")

    def bouts(self):
        return self.objects("/bout/")

    def ids(self):
        """In the order of first arrival."""
        return list(dict.fromkeys(one["id"] for one in self.detections()))

    def health(self, condition=bool):
        """Waits until the newest report meets the condition."""
        return wait_for(
            lambda: [one for one in map(json.loads, self.texts("/health")[-1:]) if condition(one)]
        )[0]

    def source(self, state, name="mic"):
        return self.health(lambda one: one["sources"].get(name, {}).get("state") == state)["sources"][name]


class Station(Part):
    """The daemon as systemd runs it."""

    def __init__(self, folder, port=None):
        self.folder, self.state_dir = folder, folder / "state"
        self.config_path, self.log_path = folder / "config.yaml", folder / "daemon.log"
        self.config = {"station": "garden", "state_dir": "state", "cooldown_s": 0, "health_interval_s": 1}
        self.config |= {"mqtt": {"host": LOOPBACK, "port": port}} if port else {}
        self.env = dict(os.environ)
        self._notices = []
        self._systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._systemd.bind("")  # the kernel picks an abstract name
        self.log_path.touch()

    def __exit__(self, failure, *_):
        self.kill()
        self._systemd.close()
        if failure:
            print(self.log)

    def configure(self, mqtt=(), **settings):
        self.config |= settings
        if mqtt:
            self.config["mqtt"] |= mqtt
        self.config_path.write_text(yaml.safe_dump(self.config))
        return self

    def start(self, program=BIRDWATCHD, **settings):
        self.configure(**settings)
        env = self.env | {"NOTIFY_SOCKET": "@" + self._systemd.getsockname()[1:].decode()}
        readied = self.notices().count("READY=1")
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                [*program, "run", "--config", self.config_path], stderr=log, env=env
            )
        wait_for(lambda: self.process.poll() is not None or self.notices().count("READY=1") > readied)
        assert self.notices().count("READY=1") > readied, self.log
        return self

    def reload(self, **settings):
        """With no settings, the file is left as it is."""
        if settings:
            self.configure(**settings)
        readied = self.notices().count("READY=1")
        self.signal(signal.SIGHUP)
        wait_for(lambda: self.notices().count("READY=1") > readied)

    def wait(self):
        return self.process.wait(2 * DEADLINE_S)

    def notices(self):
        with suppress(BlockingIOError):
            while True:
                self._notices += self._systemd.recv(4096, socket.MSG_DONTWAIT).decode().split("\n")
        return self._notices

    @property
    def log(self):
        return self.log_path.read_text()

    def logged_ids(self):
        """Of the detections that nothing held."""
        return re.findall(r"id ([0-9a-f-]{36})\n", self.log)

    def rows(self):
        """In the order of storing, each with its published object as `payload`."""
        with open_history(self.state_dir) as history:
            history.db.execute("BEGIN")
            rows = sorted(history.detections(), key=lambda row: row.seq)
            return [msgspec.structs.asdict(row) | {"payload": history.details(row).payload} for row in rows]

    def pids(self):
        children = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True, text=True)
        return [self.process.pid, *map(int, children.stdout.split())]

    def memory_mb(self, kind):
        """Rss or Pss, for each process."""
        rollups = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in self.pids()]
        return [int(re.search(rf"{kind}: +(\d+)", rollup)[1]) * 1024 / 1e6 for rollup in rollups]


class Sound(Part):
    """A private sound server, which ALSA programs with `env` see as the only sound hardware."""

    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="sound-"))  # short, for the sake of socket paths
        self.env = os.environ | dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"), str(self.home))
        self.env |= {"JACK_DEFAULT_SERVER": "birdwatchd-test", "JACK_NO_START_SERVER": "1"}
        self.env |= {"PULSE_SERVER": f"unix:{self.home}/pulse/native"}
        self._players = []

    def __exit__(self, *_):
        self.hush()
        if self.process:
            self.signal(signal.SIGCONT)
            self.stop()
        shutil.rmtree(self.home)

    def _run(self, *arguments):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(arguments, env=self.env, **quiet)

    def _player(self, *arguments):
        self._players.append(self._run(*arguments))
        return self._players[-1]

    def hush(self):
        for player in self._players:
            player.kill()
            player.wait()


class Pulse(Sound):
    """Its null sink is the microphone `pulse`."""

    def start(self, *prefix):
        sink = "module-null-sink sink_name=mic rate=48000 format=float32le norewinds=1"
        options = ("-n", "--exit-idle-time=-1", "--use-pid-file=no", "-L", "module-native-protocol-unix")
        self.process = self._run(*prefix, "pulseaudio", *options, "-L", sink)
        wait_for(lambda: self._run("pactl", "set-default-source", "mic.monitor").wait() == 0)
        return self

    def name_cards(self, *names):
        """ALSA numbers its devices in this order."""
        (self.home / ".asoundrc").write_text("".join(f"pcm.{name} {{ type pulse }}\n" for name in names))

    def play(self, path):
        return self._player("paplay", "-d", "mic", "--latency-msec=200", path)


class FussyCard(Sound):
    """JACK's dummy driver as the ALSA device `fussy`, which offers only 44.1 kHz and only stereo."""

    PLAYER = """
import sys, sounddevice, soundfile
sounddevice.play(*soundfile.read(sys.argv[1]), device="system", blocking=True)
"""

    def start(self):
        (self.home / ".asoundrc").write_text(
            "pcm.fussy { type jack capture_ports { 0 system:monitor_1 1 system:monitor_2 } }\n"
        )
        self.process = self._run("jackd", "--no-realtime", "-d", "dummy", "-r", "44100", "-p", "2048", "-m")
        assert self._run("jack_wait", "-w", "-t", str(DEADLINE_S)).wait() == 0
        return self

    def play(self, path):
        return self._player(sys.executable, "-c", self.PLAYER, path)
