"""The station's topics, and the messages that each detection becomes. docs/mqtt.md describes them."""

import uuid
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

import msgspec

from birdwatchd.models.species import slug
from birdwatchd.station.config.schema import Config

FRESH_S = 60.0  # an older detection is backlog, and must not fire automations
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


def detection(payload: dict[str, Any]) -> Message:
    species = slug(payload["scientific_name"])
    return Message(topic(payload["station"], "detection", species), msgspec.json.encode(payload))


def companions(payload: dict[str, Any], config: Config, fresh: bool) -> list[Message]:
    """What the opt-in integrations receive after a detection."""
    assert config.mqtt
    messages = []
    if config.mqtt.home_assistant:
        species = slug(payload["scientific_name"])
        summary = {key: value for key, value in payload.items() if key != "elements"}
        messages.append(
            Message(topic(config.station, "last_heard", species), msgspec.json.encode(summary), True)
        )
        if fresh:
            event = {"event_type": species} | summary
            messages.append(Message(topic(config.station, "event"), msgspec.json.encode(event)))
    if config.mqtt.birdnet_go and fresh:
        fields = birdnet_go_fields(payload, config.zone, has_clip=config.clips is not None)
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
