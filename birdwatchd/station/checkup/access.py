"""Whether the service can reach the files that its settings name. Root, who runs `check`, can reach any."""

import grp
import os
import pwd
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from birdwatchd.errors import BirdwatchError
from birdwatchd.station.config.schema import Config

UNIT = Path("/etc/systemd/system/birdwatchd.service")
SERVICE_USER = "birdwatchd"
HIDDEN_BY = {"ProtectHome": ("/home", "/root", "/run/user"), "PrivateTmp": ("/tmp", "/var/tmp")}
_OFF = ("no", "false", "off", "0", "read-only")

Unit = dict[str, list[str]]  # the words of each setting


def _read_unit(unit: Path) -> Unit:
    """With what `systemctl edit` has added."""
    settings: Unit = defaultdict(list)
    for path in (unit, *sorted(unit.parent.glob(f"{unit.name}.d/*.conf"))):
        with suppress(OSError):
            for line in path.read_text(errors="replace").splitlines():
                key, _, words = line.partition("=")
                settings[key.strip()] = settings[key.strip()] + words.split() if words.strip() else []
    return settings


def _paths_in(setting: object) -> Iterator[Path]:
    if isinstance(setting, Path):
        yield setting
    elif isinstance(setting, msgspec.Struct | tuple):
        for part in setting if isinstance(setting, tuple) else msgspec.structs.astuple(setting):
            yield from _paths_in(part)


def _may(user: pwd.struct_passwd, access: str, path: Path) -> bool:
    groups = os.getgrouplist(user.pw_name, user.pw_gid)
    test = subprocess.run(["test", access, path], user=user.pw_uid, group=user.pw_gid, extra_groups=groups)
    return test.returncode == 0


def _is_under(path: Path, folders: list[str]) -> bool:
    """`folders` are as a unit lists them: `-/a` may be missing, and `/a:/b` appears at `/b`."""
    places = ([part for part in one.strip('"').lstrip("-+").split(":") if part[:1] == "/"] for one in folders)
    return any(path.resolve().is_relative_to(Path(place[-1]).resolve()) for place in places if place)


def _sandbox_faults(unit: Unit, files: list[Path], state_dir: Path) -> Iterator[str]:
    for key, folders in HIDDEN_BY.items():
        if unit[key] and unit[key][-1].lower() not in _OFF:
            for path in (*files, state_dir):
                if _is_under(path, [*folders]) and not _is_under(
                    path, unit["BindPaths"] + unit["BindReadOnlyPaths"]
                ):
                    yield f"the unit's {key} hides {path}: move it out of there"
    writable = (
        [f"/var/lib/{name}" for name in unit["StateDirectory"]] + unit["ReadWritePaths"] + unit["BindPaths"]
    )
    if unit["ProtectSystem"][-1:] == ["strict"] and not _is_under(state_dir, writable):
        yield f"the unit may not write to {state_dir}: give it ReadWritePaths= with `systemctl edit birdwatchd`"


def _user_faults(user: pwd.struct_passwd, files: list[Path], state_dir: Path) -> Iterator[str]:
    name, group = user.pw_name, grp.getgrgid(user.pw_gid).gr_name
    for path in files:
        if not _may(user, "-r", path):
            closed = [folder for folder in reversed(path.resolve().parents) if not _may(user, "-x", folder)]
            where, mode = (closed[0], "g+x") if closed else (path, "g+r")
            yield f"the user {name} cannot read {path}: run `chgrp {group} {where}; chmod {mode} {where}`"
    if state_dir.is_dir():
        kept = [path for path in state_dir.iterdir() if path.name != "lost+found"]
        if locked := next((path for path in (state_dir, *kept) if not _may(user, "-w", path)), None):
            yield f"the user {name} cannot write to {locked}: run `chown -R {name}: {state_dir}`"


def check_access(config_path: Path, config: Config, unit_path: Path = UNIT) -> str:
    if os.geteuid():
        return f"tried as the user {pwd.getpwuid(os.geteuid()).pw_name}"
    config_path, unit = config_path.absolute(), _read_unit(unit_path)
    installed = any(
        Path(word.rpartition("=")[2]).resolve() == config_path.resolve() for word in unit["ExecStart"]
    )
    owner = config.state_dir.stat().st_uid if config.state_dir.exists() else 0
    try:
        name = [SERVICE_USER, *unit["User"]][-1]
        user = pwd.getpwuid(owner) if owner and not installed else pwd.getpwnam(name)
    except KeyError:
        return "tried as root, since the service has no user here"
    if not (installed or owner or _may(user, "-r", config_path)):
        return "tried as root, since these settings are not the service's"
    files = [config_path, *(path for path in _paths_in(config) if path != config.state_dir)]
    faults = list(_sandbox_faults(unit, files, config.state_dir)) if installed else []
    if faults := faults or list(_user_faults(user, files, config.state_dir)):
        raise BirdwatchError("; ".join(faults))
    return f"the user {user.pw_name} can read every file that the settings name"
