"""The memory limit that holds without a cgroup."""

import subprocess
import sys

STATION = """
import subprocess, sys, threading
from birdwatchd.station.memory import enforce_limit

def start(megabytes):
    hold = f"held = b'x' * {megabytes}_000_000; print(flush=True); input()"
    children.append(subprocess.Popen([sys.executable, "-c", hold], stdin=-1, stdout=-1, stderr=-3))
    children[-1].stdout.readline()

children = []
start(1)
thread = threading.Thread(target=start, args=[100])
thread.start(), thread.join()
enforce_limit(400e6)
print([child.poll() for child in children])
enforce_limit(100e6)
print([children[1].wait(30), children[0].poll()])
held = b"x" * 100_000_000
enforce_limit(100e6)
"""


def test_over_the_limit_the_largest_process_is_ended_and_no_other():
    done = subprocess.run([sys.executable, "-c", STATION], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[None, None]", "[-9, None]"]
    assert "limit of 100 MB, and stops" in done.stderr.splitlines()[-1]
