"""Home Assistant's discovery and entities, and the topic with BirdNET-Go's field names."""

import json
import re
from datetime import UTC, datetime

from jinja2 import Template

from tests.station.rig import wait_for
from tests.store.stored import WREN, store_backlog

DISCOVERY = "homeassistant/device/birdwatchd_garden/config"


def test_discovery_describes_entities_whose_templates_read_the_real_messages(
    station, subscriber, broker, song
):
    source = {"name": "Ann's mic", "file": str(song.often), "speed": 8}
    station.start(sources=[source], targets=[song.name], mqtt={"home_assistant": True})
    heard = wait_for(subscriber.detections)[0]
    subscriber.health(lambda one: one["sources"]["Ann's mic"]["level_dbfs"])
    wait_for(lambda: subscriber.texts("/event"))
    discovery = json.loads(broker.retained(DISCOVERY))
    assert discovery["device"]["identifiers"] and discovery["device"]["name"] and discovery["origin"]["name"]
    components = discovery["components"]
    assert all(re.fullmatch(r"[\w-]+", key, re.ASCII) for key in components)
    assert len({one["unique_id"] for one in components.values()}) == len(components)

    def state(name):
        (entity,) = [one for one in components.values() if one["name"] == name]
        retained = json.loads(broker.retained(entity["state_topic"]))
        return Template(entity["value_template"]).render(value_json=retained)

    assert datetime.fromisoformat(state(f"{song.name} last heard")) >= datetime.fromisoformat(heard["start"])
    assert state("Ann's mic state") == "ok"
    assert -60 < float(state("Ann's mic level")) < 0
    event = subscriber.objects(components["detection"]["state_topic"])[0]
    assert ([event["event_type"]], event["id"]) == (components["detection"]["event_types"], heard["id"])


def test_discovery_is_repeated_at_a_birth_and_removes_a_target_that_is_gone(singing, subscriber, broker):
    singing.start(targets=["Eurasian Wren", "Dunnock"], mqtt={"home_assistant": True})
    wait_for(lambda: subscriber.texts(DISCOVERY))
    broker.publish("homeassistant/status", "online")
    wait_for(lambda: len(subscriber.texts(DISCOVERY)) == 2)
    singing.stop()
    singing.start(targets=["Dunnock"])
    wait_for(lambda: len(subscriber.texts(DISCOVERY)) == 5)
    wrens = [one["components"].get(f"last_heard_{WREN.slug}") for one in subscriber.objects(DISCOVERY)]
    assert wrens[3:] == [{"platform": "sensor"}, None]


def test_old_backlog_is_delivered_but_fires_no_automation(station, subscriber, song, tmp_path):
    (old,) = store_backlog(station.state_dir, 1, WREN, datetime(2026, 5, 1, tzinfo=UTC))
    integrations = {"home_assistant": True, "birdnet_go": {"topic": "go"}}
    station.start(
        sources=[{"file": str(song.once), "speed": 5}], mqtt=integrations, timezone="Asia/Tokyo"
    ).wait()
    wait_for(lambda: "offline" in subscriber.texts("/status"))
    backlog, *fresh = subscriber.detections()
    assert backlog == old
    assert [one["id"] for one in subscriber.objects("/event")] == [one["id"] for one in fresh] != []
    assert subscriber.objects(f"last_heard/{WREN.slug}")[0]["start"] == "2026-05-01T00:00:00.000Z"
    go = [json.loads(one.text) for one in subscriber.received if one.topic == "go"]
    assert [(one["CommonName"], one["Confidence"], one["SourceNode"]) for one in go] == [
        (one["common_name"], one["confidence"], "garden") for one in fresh
    ]
    assert go[0]["BeginTime"].startswith(f"{go[0]['Date']}T{go[0]['Time']}")
    assert go[0]["BeginTime"].endswith("+09:00")
    assert isinstance(go[0]["detectionId"], int)
