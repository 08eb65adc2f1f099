"""Puts each bout that BirdNET named on BirdWeather's public map, with its clip and a blurred position."""

import io
import logging
import math
import re
import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import Any

import msgspec
import soundfile

from birdwatchd.errors import UsageError
from birdwatchd.models.model import Model
from birdwatchd.outputs.configured import TriableOutput
from birdwatchd.outputs.output import Context, OutputError
from birdwatchd.outputs.server import RefusalError, Server
from birdwatchd.outputs.settings import BIRDWEATHER_URL, Birdweather, read_secret
from birdwatchd.place import Location
from birdwatchd.station.config.schema import Config
from birdwatchd.store.events import Event

log = logging.getLogger(__name__)

ALGORITHM = "2p4"  # BirdWeather's name for BirdNET 2.4
KM_PER_DEGREE = 111.2
CLIP_WAIT_S = 20
ROW_TRIES, ROW_PAUSE_S = 20, 0.25


class _Soundscape(msgspec.Struct):
    id: int


class _Answer(msgspec.Struct):
    success: bool = True
    soundscape: _Soundscape | None = None


def blur(location: Location, km: float) -> Location:
    """The middle of its square in a grid. Random offsets would average out to the true place."""

    def middle(degrees: float, reach: int, km_per_degree: float) -> float:
        squares = max(1, int(2 * reach * km_per_degree / km))
        side = 2 * reach / squares
        return round((min((degrees + reach) // side, squares - 1) + 0.5) * side - reach, 4)

    latitude = middle(location.latitude, 90, KM_PER_DEGREE)
    return Location(
        latitude, middle(location.longitude, 180, KM_PER_DEGREE * math.cos(math.radians(latitude)))
    )


def _lead_s(detection_id: str, context: Context) -> float | None:
    """How long before the bout its clip begins. The store notes that just after the clip is written."""
    for _ in range(ROW_TRIES):
        row = context.row(detection_id)
        if row and row.clip_offset_s is not None:
            return -row.clip_offset_s
        time.sleep(ROW_PAUSE_S)
    return None


class BirdweatherOutput(TriableOutput):
    name = "birdweather"

    def __init__(self, settings: Birdweather, config: Config, model: Model) -> None:
        if not model.birdnet:
            raise UsageError(
                "it takes BirdNET's detections only: set `model` to a bundle from `birdwatchd model birdnet`"
            )
        if not config.location:
            raise UsageError("it needs the station's `location`, which it blurs")
        token = read_secret("token", settings.token, settings.token_file)
        if not re.fullmatch(r"[\w-]+", token, re.ASCII):
            raise UsageError(
                "the token is only letters and digits, as the station's page at BirdWeather shows it"
            )
        self._server = Server(f"{settings.url.rstrip('/')}/stations/{token}")
        self._settings, self._model, self._zone = settings, model, config.zone
        self._place = blur(config.location, settings.blur_km)
        self._withheld = {model.find(name, config.language).scientific_name for name in settings.withhold}
        self._uploaded: tuple[str, dict[str, Any]] = ("", {})  # so that a retry does not send the sound again

    def wants(self, event: Event) -> bool:
        return event.kind == "bout" and self._may_publish(event.payload)

    def _may_publish(self, bout: dict[str, Any]) -> bool:
        # A replayed file's birds were not at this place at this time.
        misplaced = "file" in bout and self._settings.url == BIRDWEATHER_URL
        return (
            "birdnet_confidence" in bout and bout["scientific_name"] not in self._withheld and not misplaced
        )

    def send(self, events: Sequence[Event], context: Context) -> None:
        for event in events:
            bout = event.payload
            if not bout["clock_synced"] and context.age_s(event) == math.inf:
                log.info("birdweather: %s is not sent, as its true time is unknown", event.id)
            elif self._may_publish(bout):  # the settings may have changed while it waited
                self._publish(bout, context)

    def try_out(self) -> str:
        self._request("GET", "/stats")
        sound, place = ", its sound" * self._settings.sound, self._place
        position = f"{place.latitude},{place.longitude}"
        return f"it knows the token. It will publish each bout{sound} and the position {position}"

    def _publish(self, bout: dict[str, Any], context: Context) -> None:
        name, start = bout["scientific_name"], datetime.fromisoformat(bout["start"])
        if (stored := context.row(bout["id"])) and stored.verdict in ("wrong", "other"):
            return  # its owner has refuted it while it waited
        if self._settings.sound and self._uploaded[0] != bout["id"]:
            self._uploaded = bout["id"], self._upload_sound(bout, start, context)
        row = self._model.index.get(name)  # for the English name
        detection = {
            "timestamp": self._stamp(start),
            "lat": self._place.latitude,
            "lon": self._place.longitude,
            "commonName": bout["common_name"] if row is None else self._model.species[row].common_name,
            "scientificName": name,
            "algorithm": ALGORITHM,
            "confidence": bout["birdnet_confidence"],
        }
        try:
            self._request("POST", "/detections", json=detection | self._uploaded[1])
        except RefusalError as error:
            if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
                raise
            log.info("birdweather: it does not take %s, id %s", name, bout["id"])

    def _upload_sound(self, bout: dict[str, Any], start: datetime, context: Context) -> dict[str, Any]:
        """The fields that tie the detection to its sound. A clip with a voice in it is never written."""
        path = context.clip(bout["id"], CLIP_WAIT_S)
        lead_s = _lead_s(bout["id"], context) if path else None
        if lead_s is None:
            return {}
        flac = io.BytesIO()
        try:
            samples, rate = soundfile.read(path, dtype="int16")
            soundfile.write(flac, samples, rate, format="FLAC")
            soundscape = self._request(
                "POST",
                "/soundscapes",
                params={"timestamp": self._stamp(start - timedelta(seconds=lead_s)), "type": "flac"},
                data=flac.getvalue(),
                headers={"Content-Type": "audio/flac"},
            ).soundscape
        except (soundfile.LibsndfileError, RefusalError):
            return {}  # the detection is worth having without it
        length_s = (datetime.fromisoformat(bout["end"]) - start).total_seconds()
        return (
            {
                "soundscapeId": soundscape.id,
                "soundscapeStartTime": max(0, lead_s),
                "soundscapeEndTime": round(min(lead_s + length_s, len(samples) / rate), 3),
            }
            if soundscape
            else {}
        )

    def _stamp(self, moment: datetime) -> str:
        return moment.astimezone(self._zone).isoformat(timespec="milliseconds")

    def _request(self, method: str, path: str, **content: Any) -> _Answer:
        try:
            answer = msgspec.json.decode(self._server.request(method, path, **content), type=_Answer)
        except msgspec.DecodeError:
            raise OutputError("the answer is not BirdWeather's: does the network want a login?") from None
        if not answer.success:
            raise OutputError("it declined the request: check the token")
        return answer
