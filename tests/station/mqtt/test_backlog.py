"""A backlog, and brokers that take less than the station would send."""

import json
from datetime import timedelta

import pytest

from birdwatchd.cli.main import main
from birdwatchd.outputs.mqtt import publisher
from birdwatchd.station.config.schema import BirdnetGo, HomeAssistant
from tests.station.mqtt.parts import Link, dispatching, guard_as_documented
from tests.station.rig import Station, wait_for
from tests.store.kept import ids_of, listed, sing
from tests.store.stored import DAWN, ROBIN, WREN, payload_of, store_backlog

INTEGRATIONS = {"home_assistant": HomeAssistant(), "birdnet_go": BirdnetGo()}


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def arrive(subscriber, ids):
    wait_for(lambda: len(subscriber.texts("/detection/")) >= len(ids) and set(ids) <= set(subscriber.ids()))


def test_on_a_slow_link_a_backlog_fills_the_window_and_live_birds_overtake_it(state, broker, subscriber):
    backlog = ids_of(store_backlog(state, 400))
    with (
        Link(broker.port, delay_s=0.025) as link,
        dispatching(state, link.port, **INTEGRATIONS) as (keeper, _),
    ):
        live = [sing(keeper, payload_of(start=DAWN + timedelta(days=day))) for day in (1, 2, 3)]
        arrive(subscriber, backlog + live)
    assert [one for one in subscriber.ids() if one not in live] == backlog
    assert subscriber.ids()[-1] not in live
    assert ids_of(subscriber.objects("/event")) == live
    assert 10 < max(link.bursts) <= 20  # Mosquitto's Receive Maximum
    assert json.loads(broker.retained(f"birdwatchd/garden/last_heard/{ROBIN.slug}"))["id"] == live[-1]
    assert {row.delivery for row in listed(state)} == {"sent"}


def test_a_receive_maximum_of_10_is_kept_to(state, broker, subscriber):
    def of_hivemq(connack):
        return connack.replace(b"\x21\x00\x14", b"\x21\x00\x0a")

    backlog = ids_of(store_backlog(state, 60))
    with Link(broker.port, delay_s=0.02, rewrite=of_hivemq) as link, dispatching(state, link.port):
        arrive(subscriber, backlog)
    assert 1 < max(link.bursts) <= 10


@pytest.mark.parametrize(
    ("limit", "warning"),
    [
        ("retain_available false", "it retains nothing"),
        ("max_qos 0", "it has only QoS 0"),
        ("max_packet_size 8192", "it takes 8192 bytes at most"),
    ],
)
def test_a_brokers_limits_are_kept_to_and_check_names_them(
    state, broker, subscriber, model, song, capsys, limit, warning
):
    broker.stop()
    broker.start("allow_anonymous true", limit)
    subscriber.catch_up()
    backlog, long = ids_of(store_backlog(state, 50)), payload_of()
    long["elements"] *= 100
    with dispatching(state, broker.guarded_port, entities=model.species, **INTEGRATIONS) as (
        keeper,
        dispatcher,
    ):
        sing(keeper, long)
        wait_for(lambda: not keeper.outbox("mqtt").depth())
        assert dispatcher.health()["outputs"]["mqtt"]["state"] == "ok"
    subscriber.catch_up()
    (arrived,) = [one for one in subscriber.detections() if one["id"] == long["id"]]
    assert sorted(subscriber.ids()) == sorted([long["id"], *backlog])
    assert arrived["elements"] == long["elements"][: len(arrived["elements"])]
    assert (arrived == long) == ("8192" not in limit) and len(arrived["elements"]) > 80
    assert "detection" in subscriber.objects("/config")[0]["components"]
    with Station(state.parent, broker.guarded_port) as station:
        station.configure(sources=[{"file": str(song.once)}], mqtt={"home_assistant": True})
        assert main(["check", "--config", str(station.config_path)]) == 0
    assert warning in capsys.readouterr().out.partition("warn  broker")[2]


@pytest.mark.parametrize("way", ["says so", "hangs up"])
def test_a_message_that_is_always_refused_holds_up_no_other(state, broker, subscriber, monkeypatch, way):
    monkeypatch.setattr(publisher, "FIRST_RETRY_S", 0.01)
    first, _, last = (ids_of(store_backlog(state, *part)) for part in [(5, ROBIN), (1, WREN), (30, ROBIN)])
    rules = broker.folder / "acl"
    rules.write_text(f"topic deny birdwatchd/garden/detection/{WREN.slug}\ntopic birdwatchd/#\n")
    broker.stop()
    broker.start("allow_anonymous true", f"acl_file {rules}")
    link = Link(broker.guarded_port, poison=WREN.slug.encode() if way == "hangs up" else None)
    with link, dispatching(state, link.port) as (keeper, dispatcher):
        arrive(subscriber, first + last)
        arrive(subscriber, [sing(keeper)])
        wait_for(lambda: WREN.slug in dispatcher.health()["outputs"]["mqtt"]["state"])
        wait_for(lambda: dispatcher.health()["outbox_depth"] == 1)
    assert subscriber.ids()[:-1] == first + last
    assert [row.common_name for row in listed(state) if row.delivery == "unsent"] == [WREN.common_name]


def test_under_the_manuals_acl_a_renamed_station_sends_all_and_appears_in_home_assistant(
    state, broker, subscriber, song, capsys
):
    backlog, login = (
        ids_of(store_backlog(state, 3, station="garden")),
        guard_as_documented(broker, "back-garden"),
    )
    with dispatching(state, station="back-garden", entities=[ROBIN], **login, **INTEGRATIONS) as (keeper, _):
        live = sing(keeper)
        arrive(subscriber, [*backlog, live])
    topics = {"homeassistant/device/birdwatchd_back-garden/config", "birdnet", "birdwatchd/back-garden/event"}
    wait_for(lambda: topics <= {one.topic for one in subscriber.received})
    assert ids_of(subscriber.objects("birdwatchd/back-garden/detection/")) == [*backlog, live]
    with Station(state.parent, broker.port) as station:
        station.configure(station="back-garden", sources=[{"file": str(song.once)}])
        for integrations, status, said in [
            ({"home_assistant": True, "birdnet_go": True}, 0, "ok    broker"),
            ({"birdnet_go": {"topic": "other"}}, 1, "refused other: Not authorized"),
            ({"birdnet_go": False, "home_assistant": {"discovery_prefix": "ha"}}, 1, "refused ha/device"),
        ]:
            station.configure(mqtt=login | integrations)
            assert main(["check", "--config", str(station.config_path)]) == status
            assert said in capsys.readouterr().out


def test_a_device_that_release_0_1_announced_moves_to_its_new_topic(state, broker, subscriber):
    old, new = (
        f"homeassistant/device/birdwatchd_{name}/config" for name in ("back-2d-garden", "back-garden")
    )
    broker.publish(old, "{}", "-r")
    with dispatching(state, broker.port, "back-garden", [ROBIN], home_assistant=HomeAssistant()):
        wait_for(lambda: subscriber.texts(old) == ["{}", '{"migrate_discovery": true}', ""])
    assert json.loads(broker.retained(new))["device"]["identifiers"] == ["birdwatchd_back-2d-garden"]
