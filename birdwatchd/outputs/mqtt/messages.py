"""The station's topics, and the messages that each detection becomes. docs/mqtt.md describes them."""

import functools
import math
import uuid
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

import msgspec

from birdwatchd.models.species import slug
from birdwatchd.station.config.schema import Config
from birdwatchd.store.events import Event

_EXACT_IN_JAVASCRIPT = (1 << 53) - 1


class Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = False


def topic(station: str, *levels: str) -> str:
    return "/".join(("birdwatchd", station, *levels))


def status(station: str, online: bool) -> Message:
    return Message(topic(station, "status"), b"online" if online else b"offline", retain=True)


def health(station: str, report: dict[str, Any]) -> Message:
    return Message(topic(station, "health"), msgspec.json.encode(report), retain=True)


class Heading(msgspec.Struct):
    scientific_name: str
    common_name: str
    start: str


read_heading = msgspec.json.Decoder(Heading).decode
_slug = functools.lru_cache(maxsize=1024)(slug)


def topic_of(event: Event, heading: Heading, station: str) -> str:
    """Under the station's present name, which is all that an ACL may allow."""
    return topic(station, "detection" if event.kind == "alert" else "bout", _slug(heading.scientific_name))


def shortened(json: bytes, room: int) -> bytes:
    """The published object, without as many of its last notes, and then songs, as do not fit."""
    if len(json) <= room:
        return json
    payload = msgspec.json.decode(json) | {"shortened": True}
    for key in ("elements", "songs"):
        while (excess := len(json := msgspec.json.encode(payload)) - room) > 0 and payload.get(key):
            each = len(msgspec.json.encode(payload[key])) / len(payload[key])
            del payload[key][-math.ceil(excess / each) :]
    return json


def _summary(alert: Event) -> dict[str, Any]:
    return {key: value for key, value in alert.payload.items() if key not in ("elements", "songs")}


def last_heard(alert: Event, station: str) -> Message:
    summary = _summary(alert)
    name = _slug(summary["scientific_name"])
    return Message(topic(station, "last_heard", name), msgspec.json.encode(summary), retain=True)


def companions(alert: Event, config: Config) -> list[Message]:
    """What the opt-in integrations receive after a fresh alert. Backlog must not fire automations."""
    assert config.mqtt
    messages = []
    if config.mqtt.home_assistant:
        summary = _summary(alert)
        event = {"event_type": _slug(summary["scientific_name"])} | summary
        messages.append(last_heard(alert, config.station))
        messages.append(Message(topic(config.station, "event"), msgspec.json.encode(event)))
    if config.mqtt.birdnet_go:
        fields = birdnet_go_fields(_summary(alert), config.zone, has_clip=config.clips is not None)
        messages.append(Message(config.mqtt.birdnet_go.topic, msgspec.json.encode(fields)))
    return messages


def birdnet_go_fields(payload: dict[str, Any], zone: tzinfo | None, *, has_clip: bool) -> dict[str, Any]:
    start, end = (datetime.fromisoformat(payload[key]).astimezone(zone) for key in ("start", "end"))
    return {
        "SourceNode": payload["station"],
        "Date": start.strftime("%Y-%m-%d"),
        "Time": start.strftime("%H:%M:%S"),
        "BeginTime": start.isoformat(timespec="milliseconds"),
        "EndTime": end.isoformat(timespec="milliseconds"),
        "SpeciesCode": "",
        "ScientificName": payload["scientific_name"],
        "CommonName": payload["common_name"],
        "Confidence": payload["confidence"],
        "ClipName": f"{payload['id']}.wav" if has_clip else "",
        "detectionId": uuid.UUID(payload["id"]).int & _EXACT_IN_JAVASCRIPT,
        "sourceId": payload["source"],
        "sourceName": payload["source"],
    }
