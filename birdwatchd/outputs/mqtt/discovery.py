"""Home Assistant's device discovery: one retained message that describes every entity of the station."""

import json
import re
from collections.abc import Iterable
from typing import Any, get_args

import msgspec

from birdwatchd import __version__
from birdwatchd.models.species import Species
from birdwatchd.outputs.mqtt.messages import Message, topic
from birdwatchd.station.config.schema import Config
from birdwatchd.station.monitor import State


def _identifier(name: str, plain: str = "A-Za-z0-9_") -> str:
    """Within the characters that discovery allows, and different for different names."""
    return re.sub(f"[^{plain}]", lambda found: f"-{ord(found[0]):x}-", name)


class Discovery:
    def __init__(self, config: Config, prefix: str, species: Iterable[Species]) -> None:
        self._config, self._prefix, self._species = config, prefix, list(species)
        device_id = f"birdwatchd_{_identifier(config.station)}"
        # An ACL that is written with the user's name finds it unchanged in the topic.
        self.topic = f"{prefix}/device/birdwatchd_{_identifier(config.station, 'A-Za-z0-9_-')}/config"
        self._topic_of_0_1 = f"{prefix}/device/{device_id}/config"
        self._birth_topic = f"{prefix}/status"
        self.subscriptions = sorted({self.topic, self._topic_of_0_1, self._birth_topic})
        components = _components(config, self._species)
        self._payload: dict[str, Any] = {
            "device": {
                "identifiers": [device_id],
                "name": f"birdwatchd {config.station}",
                "model": "birdwatchd",
                "sw_version": __version__,
            },
            "origin": {"name": "birdwatchd", "sw_version": __version__},
            "components": {key: one | {"unique_id": f"{device_id}_{key}"} for key, one in components.items()},
            "qos": 1,
        }

    def including(self, heard: Iterable[Species]) -> "Discovery":
        """Itself, if it has entities for all of these."""
        known = {one.scientific_name for one in self._species}
        new = {one.scientific_name: one for one in heard if one.scientific_name not in known}
        return Discovery(self._config, self._prefix, [*self._species, *new.values()]) if new else self

    def shorten(self, room: int) -> int:
        """Gives up the last "last heard" sensors until the message fits, and returns how many."""
        components = self._payload["components"]
        spare = [key for key in components if key.startswith("last_heard_")]
        excess, count = len(self.message().payload) - room, len(spare)
        while spare and excess > 0:
            key = spare.pop()
            excess -= len(msgspec.json.encode({key: components.pop(key)})) - 1
        return count - len(spare)

    def message(self, removed: dict[str, Any] | None = None) -> Message:
        payload = self._payload | {"components": self._payload["components"] | (removed or {})}
        return Message(self.topic, msgspec.json.encode(payload), retain=True)

    def answer(self, received: Message) -> list[Message]:
        """Introduces the station to a restarted Home Assistant, and removes entities that are gone.

        The broker's retained copy tells which entities there were, so the station need not remember them.
        """
        if received.topic == self._birth_topic and received.payload == b"online":
            return [self.message()]
        if received.topic == self.topic and received.retain:
            try:
                removed = {
                    key: {"platform": one["platform"]}
                    for key, one in json.loads(received.payload)["components"].items()
                    if key not in self._payload["components"]
                }
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                return []
            return [self.message(removed), self.message()] if removed else []
        if received.topic == self._topic_of_0_1 and received.retain:  # its entities move, with their history
            handover = Message(received.topic, b'{"migrate_discovery": true}')
            return [handover, self.message(), Message(received.topic, b"", retain=True)]
        return []


def _components(config: Config, targets: list[Species]) -> dict[str, dict[str, Any]]:
    status = topic(config.station, "status")
    diagnostic = {
        "state_topic": topic(config.station, "health"),
        "availability_topic": status,
        "entity_category": "diagnostic",
    }
    components: dict[str, dict[str, Any]] = {
        "status": {
            "platform": "binary_sensor",
            "name": "Status",
            "device_class": "connectivity",
            "entity_category": "diagnostic",
            "state_topic": status,
            "payload_on": "online",
            "payload_off": "offline",
        },
        # Neither this nor `last heard` follows the status: coming back from `unavailable` is a change of
        # state, which would fire automations for a bird of long ago.
        "detection": {
            "platform": "event",
            "name": "Detection",
            "icon": "mdi:bird",
            "state_topic": topic(config.station, "event"),
            "event_types": [species.slug for species in targets],
        },
        "outbox": diagnostic
        | {
            "platform": "sensor",
            "name": "Unsent detections",
            "value_template": "{{ value_json.outbox_depth }}",
        },
    }
    if not targets:
        del components["detection"]  # an event entity needs a type
    for species in targets:
        components[f"last_heard_{_identifier(species.slug)}"] = {
            "platform": "sensor",
            "name": f"{species.common_name} last heard",
            "device_class": "timestamp",
            "state_topic": topic(config.station, "last_heard", species.slug),
            "value_template": "{{ value_json.start }}",
        }
    for source in config.sources:
        key = f"source_{_identifier(source.name)}"
        report = f'value_json.sources.get("{source.name}", {{}})'  # a name holds no " or backslash
        components[f"{key}-state"] = diagnostic | {
            "platform": "sensor",
            "name": f"{source.name} state",
            "device_class": "enum",
            "options": list(get_args(State)),
            "value_template": f"{{{{ {report}.get('state') }}}}",
        }
        components[f"{key}-level"] = diagnostic | {
            "platform": "sensor",
            "name": f"{source.name} level",
            "unit_of_measurement": "dBFS",
            "state_class": "measurement",
            "value_template": f"{{{{ {report}.get('level_dbfs') }}}}",
        }
    return components
