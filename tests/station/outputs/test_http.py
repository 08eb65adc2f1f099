"""The webhook and BirdWeather."""

import io
import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from birdwatchd.errors import UsageError
from birdwatchd.models.species import Species
from birdwatchd.outputs.birdweather import blur
from birdwatchd.outputs.output import OutputError, RefusedError
from birdwatchd.place import Location
from tests.station.outputs.events import event_of
from tests.station.servers import TOKEN
from tests.store.stored import DAWN, WREN


def test_the_webhook_posts_the_object_with_its_kind_and_its_token(output, receiver, context, tmp_path):
    (tmp_path / "token").write_text("\N{BYTE ORDER MARK}abc \r\n\r\n")
    webhook = output(webhook=receiver.webhook | {"token_file": "token"})
    alert = event_of()
    assert list(map(webhook.wants, [alert, event_of(kind="bout"), event_of(held="cooldown")])) == [1, 0, 0]
    webhook.send([alert], context)
    (request,) = receiver.taken
    assert (request.body, request.headers["Authorization"]) == (alert.json, "Bearer abc")
    assert request.headers["Idempotency-Key"] == f"{alert.id}-detection"


@pytest.mark.parametrize(
    ("status", "lets_others_ahead"), [(301, False), (401, False), (429, False), (503, False), (422, True)]
)
def test_no_failure_counts_as_delivered(output, receiver, context, status, lets_others_ahead):
    receiver.interfere = lambda request: (status, request.path)
    with pytest.raises(OutputError, match=str(status)) as fault:
        output(webhook=receiver.webhook).send([event_of()], context)
    assert (isinstance(fault.value, RefusedError), TOKEN in str(fault.value)) == (lets_others_ahead, False)


@given(st.floats(-85, 85), st.floats(-180, 180), st.sampled_from([0.5, 2, 50]))
def test_a_blurred_position_is_near_and_shared_by_all_the_square_around_it(latitude, longitude, km):
    shown = blur(Location(latitude, longitude), km)
    north, east = 1 / 111.2, 1 / 111.2 / math.cos(math.radians(shown.latitude))  # degrees in a km
    assert math.hypot((shown.latitude - latitude) / north, (shown.longitude - longitude) / east) < 0.75 * km
    for step in (-0.45 * km, 0.45 * km):
        assert blur(Location(shown.latitude + step * north, shown.longitude + step * east), km) == shown


@pytest.fixture
def birdweather(output, receiver, birdnet):
    settings = receiver.birdweather | {"withhold": "Eurasian Wren"}
    return output(birdnet, birdweather=settings, location="46.51234,6.01234", timezone="Europe/Zurich")


def bout_of(species=None):
    species = species or Species("Erithacus rubecula", "Rougegorge familier")
    return event_of(species, kind="bout", more={"birdnet_confidence": 0.71})


def test_birdweather_gets_the_sound_once_then_the_detection_in_english(
    birdweather, receiver, context, tmp_path
):
    context.clip_path, pcm = tmp_path / "clip.wav", np.arange(5 * 48_000).astype(np.int16)
    context.stored = SimpleNamespace(start=DAWN, clip_offset_s=-2.5, verdict=None)
    soundfile.write(context.clip_path, pcm, 48_000)
    bout = bout_of()
    receiver.interfere = lambda request: "detections" in request.path and (200, "<html>Log in to the Wi-Fi")
    with pytest.raises(OutputError, match="login"):
        birdweather.send([bout], context)
    receiver.interfere = lambda _: None
    birdweather.send([bout], context)
    (sound,) = receiver.requests("soundscapes")
    assert sound.query["timestamp"] == ["2027-04-12T06:29:57.500+02:00"]
    assert np.array_equal(soundfile.read(io.BytesIO(sound.body), dtype="int16")[0], pcm)
    sent = receiver.objects("detections")[-1]
    assert 0.001 < math.hypot(sent.pop("lat") - 46.51234, sent.pop("lon") - 6.01234) < 0.02
    assert sent == {
        "timestamp": "2027-04-12T06:30:00.000+02:00",
        "commonName": "European Robin",
        "scientificName": "Erithacus rubecula",
        "algorithm": "2p4",
        "confidence": 0.71,
        "soundscapeId": 0,
        "soundscapeStartTime": 2.5,
        "soundscapeEndTime": 3.9,
    }


def test_birdweather_gets_no_withheld_or_refuted_bird(birdweather, receiver, context):
    assert list(map(birdweather.wants, [bout_of(), bout_of(WREN), event_of()])) == [True, False, False]
    birdweather.send([bout_of(WREN), bout_of()], context)
    context.stored = SimpleNamespace(start=DAWN, clip_offset_s=None, verdict="wrong")
    birdweather.send([bout_of()], context)
    assert [json.loads(one.body)["commonName"] for one in receiver.taken] == ["European Robin"]


def test_birdweather_is_refused_without_birdnet(output, receiver):
    with pytest.raises(UsageError, match="birdweather: it takes BirdNET's detections only"):
        output(birdweather=receiver.birdweather, location="46.5,6.0")
