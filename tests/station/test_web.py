import http.client
import re
import shutil
import threading
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from birdwatchd.models.species import Species
from birdwatchd.store.files import DATABASE_NAME, clip_path
from birdwatchd.web.page import PAGE_SIZE
from birdwatchd.web.server import Server
from tests.store.stored import ROBIN, WREN, store_detections

ODD = Species('A "b" & c', "<script>document.title = 'x'</script>")
HEALTH = {
    **{"station": "garden", "uptime_s": 90_000, "clock_synced": True, "timezone": "Asia/Kathmandu"},
    **{"load": 0.004, "drops": 0, "outbox_depth": 12, "storage": "ok", "broker": "connected"},
    "config_error": None,
    "sources": {
        "mic": {"state": "ok", "detail": "", "level_dbfs": -52.1},
        "pond": {"state": "missing", "detail": "no such device", "level_dbfs": None},
    },
}
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


@pytest.fixture
def server(tmp_path):
    six = (datetime.now(ZoneInfo(HEALTH["timezone"])) - timedelta(days=2)).replace(hour=6, minute=0, second=0)
    heard = [(ROBIN, six - timedelta(minutes=n), 0.9) for n in range(PAGE_SIZE)]
    newest = store_detections(tmp_path, [*heard, (ODD, six, 0.8), (WREN, datetime.now(UTC), 0.93)])[-1]
    with Server("127.0.0.1", 0, tmp_path, lambda: HEALTH) as server:
        server.clip = clip_path(tmp_path, newest["id"])
        server.clip.parent.mkdir()
        soundfile.write(server.clip, np.zeros(48_000), 24_000)
        server.url = f"http://127.0.0.1:{server.server_address[1]}/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, server):
    """A phone's screen. The page must load nothing from elsewhere, and raise no error."""
    page = browser.new_page(viewport={"width": 360, "height": 740})
    trouble = []
    page.on("request", lambda one: one.url.startswith((server.url, "data:")) or trouble.append(one.url))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.goto(server.url)
    yield page
    page.close()
    assert trouble == []


def request(server, path, method="GET", **headers):
    connection = http.client.HTTPConnection(*server.server_address, timeout=30)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as reply:
        return reply.status, reply.read()


def test_a_phone_shows_health_notes_and_a_clip_that_plays(page):
    expect(page.locator("#health .fault")).to_have_text(re.compile("pond.*missing, no such device"))
    expect(page.locator("#health")).to_contain_text("connected, 12 waiting")
    newest = page.locator("article").first
    expect(newest).to_contain_text("Eurasian Wren93%")
    high, low = (note.bounding_box() for note in newest.locator("rect").all())
    assert (high["x"] < low["x"], high["y"] < low["y"]) == (True, True)
    assert (
        page.locator("audio").evaluate("a => { a.muted = true; return a.play().then(() => a.duration) }") == 2
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_activity_counts_by_the_stations_hours_and_links_filter_and_page(page):
    page.get_by_role("link", name="7 days").click()
    robin = page.locator("tbody tr", has_text="European Robin")
    expect(robin.locator("td")).to_have_text(
        [""] * 5 + [f"{PAGE_SIZE - 1}", "1"] + [""] * 17 + [f"{PAGE_SIZE}"]
    )
    page.get_by_role("link", name="Older").first.click()
    expect(page.locator("article")).to_have_count(2)
    page.get_by_role("link", name=ODD.common_name).click()
    expect(page.locator("article h3")).to_have_text([ODD.common_name])
    assert page.locator("script").count() == 0


def test_a_clip_is_served_in_ranges(server):
    assert request(server, f"/clips/{server.clip.name}", Range="bytes=0-3") == (206, b"RIFF")


def test_nothing_else_can_be_read_or_changed(server):
    assert request(server, f"/clips/../{DATABASE_NAME}")[0] == 404
    assert request(server, f"/clips/{'-' * 36}.wav")[0] == 404
    assert request(server, "/", "POST")[0] == 501
    assert request(server, "/?page=-1")[0] == 400


def test_only_local_names_are_answered(server):
    assert request(server, "/", Host="raspberrypi.local:8080")[0] == 200
    assert request(server, "/", Host="rebound.example.com")[0] == 403


def test_health_is_still_shown_when_the_database_is_damaged(server, tmp_path):
    (tmp_path / DATABASE_NAME).write_bytes(b"damaged" * 1000)
    status, body = request(server, "/")
    assert (status, b"no working database" in body, b"12 waiting" in body) == (200, True, True)
