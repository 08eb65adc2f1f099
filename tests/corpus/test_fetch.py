"""`fetch` against a local server that follows the documented paging, errors and empty replies."""

import io
import itertools
import json
import threading
import time
import urllib.parse
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import soundfile

from birdwatchd.cli.main import main
from birdwatchd.corpus.manifest import read_sources
from birdwatchd.corpus.xenocanto import api

KEY = "s3cret+key"
INTERVAL_S = 0.005
_sound = io.BytesIO()
soundfile.write(_sound, np.zeros(8000), 8000, format="WAV")
AUDIO = _sound.getvalue()


class Service(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        path, _, query = self.path.partition("?")
        values = dict(urllib.parse.parse_qsl(query))
        server.requests.append((time.monotonic(), path))
        fault = server.faults[path].pop(0) if server.faults.get(path) else None
        if isinstance(fault, int):
            self.reply(fault, json.dumps({"error": "busy"}).encode())
        elif path != "/api":
            self.reply(200, b"<html>" if fault == "html" else AUDIO, cut=fault == "cut")
        elif values["key"] != KEY:
            error = {"code": "client_error", "message": f"Invalid key {values['key']} in {self.path}"}
            self.reply(401, json.dumps({"error": error}).encode())
        else:
            known = values["query"] in (
                "gen:Emberiza sp:cirlus",
                "gen:Curruca sp:communis",
                'en:"Cirl Bunting"',
            )
            found, page = server.entries if known else [], int(values["page"])
            counts = {
                "numRecordings": str(len(found)),
                "numSpecies": "1",
                "numPages": -(-len(found) // 3) or 1,
            }
            self.reply(
                200,
                json.dumps({**counts, "page": page, "recordings": found[3 * page - 3 : 3 * page]}).encode(),
            )

    def reply(self, status, body, cut=False):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *args):
        pass


@pytest.fixture
def service(monkeypatch, tmp_path):
    monkeypatch.setattr(api, "INTERVAL_S", INTERVAL_S)
    monkeypatch.setenv("XENO_CANTO_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Service) as server:
        address = f"//127.0.0.1:{server.server_port}"
        server.entries, server.faults, server.requests = [], {}, []
        server.folder = tmp_path / "recordings"

        def add(**fields):
            number = len(server.entries) + 1
            entry = {"id": str(number), "gen": "Emberiza", "sp": "cirlus", "en": "Cirl Bunting", "rec": "A"}
            entry |= {
                "file": f"{address}/{number}",
                "file-name": "../../x.wav",
                "url": f"//xeno-canto.org/{number}",
            }
            entry |= {"lic": "//creativecommons.org/licenses/by-nc-sa/4.0/", "type": "song", "q": "A"}
            server.entries.append(entry | {"length": "0:30", "also": [""]} | fields)

        def fetch(*options, name="Emberiza cirlus"):
            return main(
                ["fetch", name, "-o", str(server.folder), "--api-url", f"http:{address}/api", *options]
            )

        server.add, server.fetch = add, fetch
        server.held = lambda: sorted(one.path.stem for one in read_sources([server.folder / "manifest.csv"]))
        server.downloads = lambda: [path for _, path in server.requests if path != "/api"]
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_the_manifest_is_one_that_train_reads_with_credits(service):
    service.add(rec="=Zoë, Å", also=["Turdus merula", "Parus major"])
    assert service.fetch() == 0
    (one,) = read_sources([service.folder / "manifest.csv"])
    assert one.path == service.folder / "Emberiza_cirlus/XC1.wav"
    assert one.path.read_bytes() == AUDIO
    assert (one.species, one.common_name, one.recordist) == ("Emberiza cirlus", "Cirl Bunting", "'=Zoë, Å")
    assert (one.licence, one.source) == ("CC BY-NC-SA 4.0", "https://xeno-canto.org/1")
    assert one.background_species == ("Turdus merula", "Parus major")


def test_recordings_are_spread_over_the_recordists_of_all_pages(service):
    for recordist in "AAAAAABBC":
        service.add(rec=recordist, q="A" if recordist == "A" else "B")
    service.fetch("--count", "5")
    assert Counter(one.recordist for one in read_sources([service.folder])) == {"A": 2, "B": 2, "C": 1}


def test_no_derivatives_restricted_and_foreign_recordings_are_left_out(service):
    service.add(lic="https://creativecommons.org/licenses/by-nc-nd/2.5/")
    service.add(lic="")
    service.add(file="")
    service.add(sp="cirloides")
    service.add(file=(service.folder / "local.wav").as_uri())
    service.add()
    assert service.fetch() == 0
    assert service.downloads() == ["/6"]


def test_good_song_comes_first_and_an_english_name_works(service):
    for fields in [{"type": "call"}, {"q": "E"}, {"length": "1:02:00"}, {"q": "C", "type": "male, song"}]:
        service.add(**fields)
    service.fetch("--count", "1", name="Cirl Bunting")
    assert service.held() == ["XC4"]


def test_requests_keep_their_distance_and_back_off(service):
    service.add()
    service.faults = {"/api": [429, 503], "/1": ["cut"]}
    assert service.fetch() == 0
    gaps = [after[0] - before[0] for before, after in itertools.pairwise(service.requests)]
    assert all(gap >= least * INTERVAL_S for gap, least in zip(gaps, [2, 4, 1, 2], strict=True))
    assert (service.folder / "Emberiza_cirlus/XC1.wav").read_bytes() == AUDIO


def test_a_second_run_resumes_and_a_third_asks_for_nothing(service):
    for _ in range(3):
        service.add()
    service.faults = {"/2": [503] * 5}
    assert service.fetch("--count", "3") == 1
    assert service.held() == ["XC3"]
    service.requests.clear()
    assert service.fetch("--count", "3") == 0
    assert service.downloads() == ["/2", "/1"]
    service.requests.clear()
    assert (service.fetch("--count", "3"), service.requests) == (0, [])


def test_a_row_that_the_user_deleted_is_replaced_by_another_recording(service):
    service.add()
    service.add()
    service.fetch("--count", "1")
    manifest = service.folder / "manifest.csv"
    manifest.write_text(manifest.read_text().splitlines()[0])
    service.fetch("--count", "1")
    assert service.held() == ["XC1"]


def test_a_download_that_is_missing_or_not_audio_gives_way_to_the_next(service):
    for _ in range(3):
        service.add()
    service.faults = {"/3": [404], "/2": ["html"]}
    assert service.fetch("--count", "1") == 0
    assert [path.name for path in (service.folder / "Emberiza_cirlus").iterdir()] == ["XC1.wav"]


def test_a_wrong_key_is_reported_without_showing_it(service, monkeypatch, capsys, caplog):
    monkeypatch.setenv("XENO_CANTO_KEY", "wr0ng+key")
    assert service.fetch() == 2
    said = "".join(capsys.readouterr()) + caplog.text
    assert "Invalid key ***" in said
    assert "wr0ng" not in said


def test_an_unknown_species_is_reported_and_nothing_is_written(service, caplog):
    assert service.fetch(name="Emberiza nulla") == 1
    assert "no recordings of 'Emberiza nulla'" in caplog.text
    assert not service.folder.exists()


def test_a_manifest_of_the_users_own_is_left_alone(service):
    service.folder.mkdir()
    (service.folder / "manifest.csv").write_text("path,species\n")
    assert service.fetch() == 2
    assert (service.folder / "manifest.csv").read_text() == "path,species\n"


def test_questioned_recordings_and_imitations_are_left_out(service):
    service.add(status="questioned")
    service.add(status="unidentified")
    service.add(type="imitation, song", status="identified")
    service.add(type="Song, mimicking Great Tit")
    service.add(type="call", status="identified", q="D")
    service.add(type="song from the limit of its range")
    assert service.fetch() == 0
    assert service.held() == ["XC5", "XC6"]
    assert service.fetch("--type", "imitation") == 0
    assert service.held() == ["XC3", "XC4", "XC5", "XC6"]


@pytest.mark.parametrize("name", ["Sylvia communis", "Greater Whitethroat"])
def test_a_bird_is_fetched_and_resumed_under_another_of_its_names(service, name):
    service.add(gen="Curruca", sp="communis", en="Common Whitethroat")
    assert service.fetch(name=name) == service.fetch("--count", "1", name=name) == 0
    assert service.downloads() == ["/1"]
