"""Posts each alert's JSON object to a URL, and each finished bout's if that is asked for."""

import uuid
from collections.abc import Sequence

import msgspec

from birdwatchd.outputs.configured import TriableOutput
from birdwatchd.outputs.output import Context
from birdwatchd.outputs.server import Server
from birdwatchd.outputs.settings import Webhook, read_secret
from birdwatchd.store.events import Event

EVENT_OF_KIND = {"alert": "detection", "bout": "bout"}  # as in the MQTT topics


class WebhookOutput(TriableOutput):
    name = "webhook"

    def __init__(self, settings: Webhook, station: str) -> None:
        self._events, self._station = settings.events, station
        url = read_secret("url", settings.url, settings.url_file)
        self._server = Server(url, settings.ca_file, read_secret("token", None, settings.token_file))

    def wants(self, event: Event) -> bool:
        return event.announced and EVENT_OF_KIND[event.kind] in self._events

    def send(self, events: Sequence[Event], context: Context) -> None:
        for event in events:
            self._post(EVENT_OF_KIND[event.kind], event.id, event.json)

    def try_out(self) -> str:
        self._post("test", str(uuid.uuid4()), msgspec.json.encode({"test": True, "station": self._station}))
        return "it took a test message"

    def _post(self, kind: str, detection_id: str, body: bytes) -> None:
        headers = {
            "Content-Type": "application/json",
            "Birdwatchd-Event": kind,
            "Idempotency-Key": f"{detection_id}-{kind}",
        }
        self._server.request("POST", data=body, headers=headers)
