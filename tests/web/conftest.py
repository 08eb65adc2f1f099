"""A station's store with a page on it, and a browser."""

import shutil
import threading
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from birdwatchd.models.species import Species
from birdwatchd.store.files import clip_path
from birdwatchd.store.queries import open_history
from birdwatchd.store.writing import open_store
from birdwatchd.web.health import Report
from birdwatchd.web.server import create_app, create_server, listen
from birdwatchd.web.settings import PageSettings
from tests.store.stored import ROBIN, WREN, entry_of, payload_of, store_detections

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
expect.set_options(timeout=30_000)


class Garden:
    """Thirty Robins and an oddly named bird two days ago, and today a Wren with a clip."""

    ODD = Species('A "b" & c', "<script>document.title = 'x'</script>")

    def __init__(self, folder):
        self.folder, self.age_s, self.now = folder, 1.0, datetime.now(UTC)
        # Where it is daytime, so that today does not end during a test.
        self.zone = ZoneInfo("Asia/Kathmandu" if self.now.hour < 12 else "America/St_Johns")
        self.health = {
            **{"station": "garden", "version": "1", "model": "m", "time": "2027-04-12T04:30:00.000Z"},
            **{"uptime_s": 90_000, "clock_synced": True, "load": 0.004, "drops": 0, "config_error": None},
            **{"storage": "ok", "clips": "ok", "damaged_rows": 0, "detections": {}},
            **{"timezone": "Europe/Paris", "resting_until": None},
            "outputs": {"mqtt": {"state": "ok", "waiting": 12}},
            "sources": {"mic": {"state": "ok", "detail": "", "level_dbfs": -52.1, "top_hz": None}},
        }
        self.six = (self.now.astimezone(self.zone) - timedelta(days=2)).replace(hour=6, minute=0, second=0)
        heard = [(ROBIN, self.six - timedelta(minutes=number), 0.9) for number in range(30)]
        self.robin = store_detections(folder, [*heard, (self.ODD, self.six, 0.8)])[0]["id"]
        self.wren = self.hear(WREN)

    def hear(self, species, confidence=0.93):
        """Its clip begins a second early, and has a falling whistle at the place of each stored note."""
        payload = payload_of(species, datetime.now(UTC), confidence)
        hz = np.zeros(30 * 24_000)
        hz[24_000:28_800], hz[48_000:57_600] = np.linspace(8000, 6000, 4800), np.linspace(4000, 3000, 9600)
        noise = np.random.default_rng(0).normal(0, 0.003, len(hz))
        path = clip_path(self.folder, payload["id"])
        path.parent.mkdir(exist_ok=True)
        soundfile.write(path, 0.5 * (hz > 0) * np.sin(2 * np.pi * hz.cumsum() / 24_000) + noise, 24_000)
        with open_store(self.folder, synced=False) as store, store.transaction():
            store.put([entry_of(payload, start_s=1.0)])
            store.db.execute("UPDATE detections SET clip_s = 0 WHERE id = ?", (payload["id"],))
        return payload["id"]

    def row(self, detection_id):
        with open_history(self.folder) as history:
            return history.row(detection_id)

    def app(self, **settings):
        settings = PageSettings(str(self.folder), "garden", timezone=self.zone.key, **settings)
        return create_app(settings, lambda: Report(self.health, self.age_s))


@pytest.fixture
def garden(tmp_path):
    return Garden(tmp_path)


@pytest.fixture
def client(garden):
    return garden.app().test_client()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens an application in the browser. Its page must load nothing from elsewhere, and raise no error."""
    servers, pages, trouble = [], [], []

    def open_page(app, path="", width=320, **options):
        listener = listen("127.0.0.1", 0)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        servers.append(create_server(app, listener))
        threading.Thread(target=servers[-1].run, daemon=True).start()
        pages.append(page := browser.new_page(viewport={"width": width, "height": 740}, **options))
        page.on("request", lambda one: one.url.startswith((url, "data:")) or trouble.append(one.url))
        page.on("pageerror", trouble.append)
        page.on("console", lambda one: "Content Security Policy" in one.text and trouble.append(one.text))
        page.goto(url + path)
        return page

    yield open_page
    for page in pages:
        page.close()
    for server in servers:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(server.close)
    assert trouble == []
