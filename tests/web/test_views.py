import html
import re
from datetime import timedelta

import pytest

from birdwatchd.store.files import DATABASE_NAME, clip_path
from birdwatchd.store.writing import open_store
from birdwatchd.web.access import OWN_SCRIPT
from tests.store.stored import ROBIN, WREN, store_detections


def text_of(client, path):
    reply = client.get(path, follow_redirects=True)
    assert reply.status_code == 200
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", reply.text)).split())


def ids_on(reply):
    return re.findall(r'data-id="([^"]+)"', reply.text)


def change(garden, statement, *values):
    with open_store(garden.folder) as store:
        store.db.execute(statement, values)


def test_any_day_is_a_link_in_the_calendar_and_counts_by_the_stations_hours(client, garden):
    (address,) = re.findall(r'href="\./([^"]+)">[^\n]*<small>31<', client.get("/days").text)
    assert address == f"?date={garden.six.date()}"
    assert "European Robin, 30 detections: 29 at 5:00, 1 at 6:00" in client.get(f"/{address}").text


def test_a_bird_is_marked_on_its_first_day_and_on_the_first_of_each_year(client, garden):
    garden.hear(ROBIN)
    assert re.search(r"Wren New .* Robin \d", text_of(client, "/"))
    store_detections(garden.folder, [(WREN, garden.now - timedelta(days=400), 0.9)])
    assert "Wren First this year" in text_of(client, "/")


def test_older_repeats_no_card_when_birds_have_come_since(client, garden):
    first = client.get("/detections")
    garden.hear(WREN)
    second = client.get("/" + html.unescape(re.search(r'rel="next" href="([^"]+)"', first.text)[1]))
    assert len({*ids_on(first), *ids_on(second)}) == len(ids_on(first) + ids_on(second)) == 32


def test_a_species_page_has_its_dates_and_puts_what_can_be_heard_first(client, garden):
    faint = garden.hear(ROBIN, 0.76)
    path = "/species?name=Erithacus+rubecula"
    assert f"First heard {garden.six.day} {garden.six:%b %Y} at 05:31" in text_of(client, path)
    assert "31 on 2 days" in text_of(client, path) and ids_on(client.get(path))[0] == faint


def test_a_wrong_detection_leaves_the_counts_and_is_still_listed_as_wrong(client, garden):
    client.post("/verdict", data={"id": garden.robin, "verdict": "wrong"})
    assert "3 species in 31 detections" in text_of(client, "/species")
    assert ids_on(client.get("/detections?verdict=wrong")) == [garden.robin]


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        ("tawny owl", "Strix aluco"),  # which the light model lacks
        ("Edible Frog (Pelophylax esculentus)", "Pelophylax esculentus"),
        ("Tawnny Owl", "Did you mean Tawny Owl"),
        ("Grat tit or so", "No species is called"),
    ],
)
def test_another_species_is_taken_only_if_it_is_sure(client, garden, typed, answer):
    fields = {"id": garden.wren, "verdict": "other", "species": typed}
    reply = client.post("/verdict", data=fields, headers={OWN_SCRIPT: "1"})
    assert answer in (garden.row(garden.wren).scientific_name if reply.status_code == 200 else reply.text)


def test_the_addresses_of_release_0_1_0_still_work(client, garden):
    assert ids_on(client.get("/?species=Troglodytes+troglodytes&page=1", follow_redirects=True)) == [
        garden.wren
    ]
    assert "3 species" in text_of(client, "/?days=30")
    part = client.get(f"/clips/{garden.wren}.wav", headers={"Range": "bytes=0-3"})
    assert (part.status_code, part.data) == (206, b"RIFF")


@pytest.mark.parametrize(
    "path", ["/?days=-1", "/?date=9999-12-31", "/detections?date=0001-01-01&days=9", "/detection?id=x&part=y"]
)
def test_a_senseless_address_is_refused(client, path):
    assert client.get(path).status_code == 400


def test_a_detection_without_sound_says_why(client, garden):
    robin, wren = (f"/figure?id={one}" for one in (garden.robin, garden.wren))
    assert "No clip of it was kept" in text_of(client, robin)
    garden.health["clips"] = "off"
    assert "clips are off" in text_of(client, robin)
    change(garden, "UPDATE detections SET voice = 1 WHERE id = ?", garden.robin)
    assert "A human voice" in text_of(client, robin)
    clip_path(garden.folder, garden.wren).write_bytes(b"RIFF")
    assert "Its clip is damaged" in text_of(client, wren)
    clip_path(garden.folder, garden.wren).unlink()
    assert "deleted to make room" in text_of(client, wren)


def test_the_queue_goes_past_any_number_of_detections_with_a_voice(client, garden, monkeypatch):
    for _ in range(4):
        garden.hear(WREN, 0.99)
    change(garden, "UPDATE detections SET clip_s = NULL WHERE confidence = 0.99")  # as 0.1.0 left them
    monkeypatch.setattr("birdwatchd.playback.sounds.holds_voice", lambda *_: True)
    assert ids_on(client.get("/review")) == [garden.wren]


def test_health_tells_of_rest_of_damage_and_of_a_daemon_that_has_frozen(client, garden):
    garden.health["sources"]["mic"] |= {"state": "resting", "top_hz": 4000, "cannot_hear": ["Goldcrest"]}
    garden.health["resting_until"] = "2027-04-12T02:30:00.000Z"
    garden.health |= {"storage": "the database was repaired", "damaged_rows": 2}
    assert "nothing above 4.0 kHz, so it cannot hear Goldcrest" in text_of(client, "/")
    for words in ("Resting until 04:30 on Monday", "the database was repaired", "2 rows could not be read"):
        assert words in text_of(client, "/")
    garden.health["sources"]["mic"]["state"] = "ok"
    garden.age_s = 300
    assert "Not responding 5 min ago" in text_of(client, "/")


def test_damaged_rows_are_told_of_and_the_rest_is_shown(client, garden):
    change(garden, "UPDATE details SET payload = x'00'")
    change(garden, "UPDATE detections SET confidence = 'x' WHERE id = ?", garden.robin)
    change(garden, "UPDATE detections SET start = 1 << 60 WHERE common_name = ?", garden.ODD.common_name)
    assert f"{garden.six:%B %Y}" in text_of(client, "/days") and "Eurasian Wren" in text_of(
        client, "/species"
    )
    assert "Its notes are damaged" in text_of(client, f"/detection?id={garden.wren}")
    assert "Left out as damaged: 2 detections" in text_of(client, "/detections")
    assert (
        client.get("/review").status_code == client.get("/species?name=Erithacus+rubecula").status_code == 200
    )


@pytest.mark.parametrize("content", [b"damaged" * 1000, None])
def test_health_is_still_shown_without_a_database(client, garden, content):
    for path in garden.folder.glob(f"{DATABASE_NAME}*"):
        path.unlink()
    if content:
        (garden.folder / DATABASE_NAME).write_bytes(content)
    assert re.search("Listening .* The detections cannot be read", text_of(client, "/"))
    assert "12 waiting" in text_of(client, "/health") and client.get("/live").json["version"] == ""


def test_prometheus_finds_its_metrics(client):
    reply = client.get("/metrics")
    assert 'birdwatchd_output_waiting{output="mqtt"} 12.0' in reply.text and "0.0.4" in reply.content_type
