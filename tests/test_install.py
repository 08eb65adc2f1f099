"""The package as users get it: built from its sources, installed alone, and run away from the checkout."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(home, **programs):
    """Runs the installer under `home`, with these shell scripts in place of the system's programs."""
    (home / "bin").mkdir(exist_ok=True)
    for name, script in programs.items():
        (home / "bin" / name).write_text(f"#!/bin/bash\n{script}\n")
        (home / "bin" / name).chmod(0o755)
    env = os.environ | {"DESTDIR": str(home), "PATH": f"{home}/bin:{os.environ['PATH']}", "PYTHONPATH": ""}
    env["PIP_NO_COMPILE"] = "0"  # which to pip means no compiling
    return subprocess.run([ROOT / "scripts/install"], env=env, input="", capture_output=True, text=True)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A system on which the installer has upgraded a folder that is laid out as release 0.1.0's."""
    folder = tmp_path_factory.mktemp("install")
    (folder / "opt/birdwatchd/bin").mkdir(parents=True)
    (folder / "etc/birdwatchd").mkdir(parents=True)
    (folder / "etc/birdwatchd/config.yaml").write_text("station: wood\n")
    done = install(folder)
    assert done.returncode == 0, done.stderr
    (folder / "venv").symlink_to("opt/birdwatchd")
    run("git", "clone", "-q", ROOT, "clone", cwd=folder)
    return folder


def test_the_installer_takes_the_tested_versions_keeps_the_settings_and_clears_the_old_away(home):
    def versions(text):
        return {line.lower().replace("_", "-") for line in re.findall(r"^\S+==\S+", text, re.MULTILINE)}

    installed = versions(run("venv/bin/python", "-Im", "pip", "freeze", cwd=home))
    assert len(installed) > 20
    tested = versions((ROOT / "constraints.txt").read_text())
    assert {one for one in installed - tested if not one.startswith("birdwatchd=")} == set()
    assert run("usr/local/bin/birdwatchd", "--version", cwd=home).startswith("birdwatchd ")
    assert (home / "etc/birdwatchd/config.yaml").read_text() == "station: wood\n"
    assert list((home / "opt/birdwatchd.versions").iterdir()) == [(home / "opt/birdwatchd").resolve()]


def test_an_upgrade_whose_service_fails_leaves_the_old_program_unit_and_database(home):
    old, unit = (home / "opt/birdwatchd").resolve(), home / "etc/systemd/system/birdwatchd.service"
    database = home / "var/lib/birdwatchd/detections.db"
    (libraries,) = old.glob("lib/*/site-packages")
    (home / "run/systemd/system").mkdir(parents=True)
    unit.write_text("old")
    database.write_text("old")
    done = install(
        home,
        systemctl=f'echo "$1" >>{home}/calls; [[ $1 != restart ]] || {{ echo new >{database}; exit 1; }}',
        # For speed, the new environment borrows the old one's libraries.
        python3=f'{old}/bin/python -m venv --without-pip "$3"; cd "$3"\n'
        f"echo {libraries} >{libraries.relative_to(old)}/old.pth\n"
        f'sed "1s|.*|#!$3/bin/python|" {old}/bin/pip >bin/pip; chmod +x bin/pip',
    )
    assert (done.returncode, "The version that was installed stays" in done.stderr) == (1, True)
    calls = (home / "calls").read_text().split()
    assert (calls[0], "restart" in calls, calls[-1]) == ("stop", True, "start")
    assert (unit.read_text(), database.read_text()) == ("old", "old")
    assert (
        list((home / "opt/birdwatchd.versions").iterdir()) == [old] == [(home / "opt/birdwatchd").resolve()]
    )


def test_the_base_install_does_its_main_job(home):
    run(sys.executable, "-m", "build", "-o", home / "dist", "clone", cwd=home)  # by way of an sdist
    (source,) = (home / "dist").glob("*.whl")
    run("venv/bin/pip", "uninstall", "-y", "birdwatchd", cwd=home)
    run("venv/bin/pip", "install", "--no-compile", source, cwd=home)
    assert "scipy" not in run("venv/bin/pip", "list", cwd=home)
    printed = run("venv/bin/birdwatchd", "demo", "--speed", "4", "--json", cwd=home)
    detections = [
        json.loads(line[line.index("{") :]) for line in printed.splitlines() if "/detection/" in line
    ]
    assert detections
    assert all(0.5 < one["confidence"] <= 1 for one in detections)
    run("venv/bin/birdwatchd", "report", "clone/tests/survey/format_1", cwd=home)
    assert "By hour" in (home / "report.html").read_text()
