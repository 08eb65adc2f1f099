"""The station's health report, put in words."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from birdwatchd.web.wording import plural, span

STALE_S = 20  # the daemon reports every 5 s

Level = Literal["ok", "idle", "fault"]
_SOURCE_STATES: dict[str, tuple[str, Level]] = {
    "ok": ("Listening", "ok"),
    "starting": ("Starting", "idle"),
    "resting": ("Resting", "idle"),
    "ended": ("Ended", "idle"),
    "silent": ("Silent", "fault"),
    "clipping": ("Too loud", "fault"),
    "missing": ("Missing", "fault"),
    "failed": ("Failed", "fault"),
}
_STORAGE_STATES: dict[str, tuple[str, Level]] = {"ok": ("Working", "ok"), "off": ("Off", "idle")}
_OUTPUT_NAMES = {"mqtt": "MQTT", "birdweather": "BirdWeather"}


class Report(NamedTuple):
    health: dict[str, Any]  # as the station publishes it
    age_s: float


class Fact(NamedTuple):
    group: str
    name: str
    text: str
    level: Level


class Condition(NamedTuple):
    headline: str
    level: Level
    notices: list[Fact]  # what every view shows
    facts: list[Fact]
    age_s: float


def _facts(health: dict[str, Any]) -> Iterator[Fact]:
    for name, source in health["sources"].items():
        state, level = _SOURCE_STATES.get(source["state"]) or (source["state"], "fault")
        if source["state"] == "resting" and health["resting_until"]:
            zone = ZoneInfo(health["timezone"]) if health["timezone"] else None
            state += f" until {datetime.fromisoformat(health['resting_until']).astimezone(zone):%H:%M on %A}"
        elif detail := source["detail"]:
            state += f". {detail[0].upper()}{detail[1:]}"
        elif source["state"] == "ok" and source["level_dbfs"] is not None:
            state += f", at {source['level_dbfs']:.0f} dBFS"
        yield Fact("Sources", name, state, level)
    for name, source in health["sources"].items():
        if top_hz := source["top_hz"]:
            unheard = ", ".join(source["cannot_hear"])
            text = f"Carries nothing above {top_hz / 1000:.1f} kHz" + (
                unheard and f", so it cannot hear {unheard}"
            )
            yield Fact("Sources", name, text, "fault" if unheard else "idle")
    if health["drops"]:
        yield Fact("Sources", "Gaps in the audio", f"{health['drops']:,} since the start", "idle")
    for name, output in health["outputs"].items():
        works, waiting = output["state"] == "ok", output["waiting"] and f", {output['waiting']:,} waiting"
        text = ("Working" if works else output["state"]) + (waiting or "")
        yield Fact("Outputs", _OUTPUT_NAMES.get(name, name.capitalize()), text, "ok" if works else "fault")
    for name, key in (("Database", "storage"), ("Clips", "clips")):
        text, level = _STORAGE_STATES.get(health[key]) or (health[key], "fault")
        yield Fact("Storage", name, text, level)
    if health["damaged_rows"]:
        text = f"{plural(health['damaged_rows'], 'row')} could not be read, and set aside. The rest is whole."
        yield Fact("Storage", "Damage", text, "fault")
    if health["config_error"]:
        yield Fact("System", "Configuration", f"The old settings stay: {health['config_error']}", "fault")
    if health["clock_synced"]:
        yield Fact("System", "Clock", "Set", "ok")
    else:
        yield Fact("System", "Clock", "Not set from the network, so times may be wrong", "idle")
    yield Fact("System", "Load", f"{health['load']:.1%} of a core", "ok")
    yield Fact("System", "Running for", span(health["uptime_s"]), "ok")
    yield Fact("System", "Version", f"{health['version']}, with the model {health['model']}", "ok")


def condition(report: Report) -> Condition:
    facts, age_s = list(_facts(report.health)), report.age_s
    if age_s > STALE_S:
        text = "It has stopped reporting, and is probably hearing nothing."
        old = [fact._replace(text=f"Last report: {fact.text}", level="idle") for fact in facts]
        return Condition("Not responding", "fault", [Fact("", "Station", text, "fault")], old, age_s)
    states = [source["state"] for source in report.health["sources"].values()]
    sources, faults = facts[: len(states)], [fact for fact in facts if fact.level == "fault"]
    if "ok" in states or not states:
        return Condition(
            "Needs attention" if faults else "Listening", "fault" if faults else "ok", faults, facts, age_s
        )
    if any(fact.level == "fault" for fact in sources):
        return Condition("Not hearing", "fault", faults, facts, age_s)
    resting = [fact for fact, state in zip(sources, states, strict=True) if state == "resting"]
    return Condition(
        _SOURCE_STATES[states[0]][0], "fault" if faults else "idle", faults + resting[:1], facts, age_s
    )
