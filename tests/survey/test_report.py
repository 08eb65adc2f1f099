"""`birdwatchd report`, on stores whose true figures are known and on real audio."""

import base64
import csv
import io
import re
import shutil
import uuid
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import pytest
import soundfile
from playwright.sync_api import sync_playwright

from birdwatchd.cli.main import main
from birdwatchd.detection.records import Bout, Song
from birdwatchd.models.species import Species
from birdwatchd.store.files import clip_path, clips_dir
from birdwatchd.store.records import Minute
from birdwatchd.store.writing import open_store
from birdwatchd.survey.report.gathering import Claims
from birdwatchd.survey.report.precision import precision_of
from tests.conftest import ROOT
from tests.store.stored import NOTES, ROBIN, WREN, entry_of

# The almanac has London's sunrise on 21 June at 04:43 summer time, and its sunset at 21:21.
LONDON = ("--location", "51.507,-0.128", "--timezone", "Europe/London")
MIDNIGHT = datetime(2027, 6, 20, 23, tzinfo=UTC)


def at(day, hour):
    return MIDNIGHT + timedelta(days=day, hours=hour)


def bout(start, species=ROBIN, confidence=0.9, songs=3, site="wood"):
    """Songs of 2 s, one every 5 s."""
    sung = tuple(Song(5.0 * number, 2.0, 3000, 8000, 2) for number in range(songs))
    made = Bout(species, "m", 0, max(2, 5 * songs - 3), confidence, 3.0, 3000, 8000, NOTES, songs=sung)
    return made.payload(station=site, source="mic", origin=start, clock_synced=True, id=str(uuid.uuid4()))


def recorded(day, from_hour, to_hour, every=1, notes=6, site="wood"):
    minutes = range(round(60 * from_hour), round(60 * to_hour), every)
    return [Minute(at(day, minute / 60), 60, notes, site, "mic") for minute in minutes]


@pytest.fixture
def fill(tmp_path):
    def fill(bouts, minutes=(), verdicts=()):
        with open_store(tmp_path, synced=False) as store, store.transaction():
            store.put(map(entry_of, bouts), minutes)
            for one, verdict in zip(bouts, verdicts, strict=False):
                store.judge(one["id"], *verdict)

    return fill


class Report:
    def __init__(self, folder, *options, output=None):
        self.path = (output or folder) / "report.html"
        assert main(["report", str(folder), "-o", str(self.path), *options]) == 0
        self.html = self.path.read_text()
        self.text = " ".join(re.sub(r"(?s)<style.*</style>|<[^>]*>|&nbsp;", " ", self.html).split())

    def table(self, name, *columns, **wanted):
        with self.path.with_name(f"report-{name}.csv").open(encoding="utf-8-sig") as file:
            rows = [row for row in csv.DictReader(file) if wanted.items() <= row.items()]
        return [tuple(row[column] for column in columns) for row in rows]


def test_a_dead_battery_is_not_read_as_silence(fill, tmp_path):
    minutes = recorded(0, 0, 24) + recorded(1, 0, 24, every=10) + recorded(4, 0, 6)
    fill([bout(at(0, 5.5)) for _ in range(10)] + [bout(at(1, 5.5))], minutes)
    report = Report(tmp_path, *LONDON)
    assert report.table("days", "date", "recorded_min", "bouts", "bouts_per_hour") == [
        ("2027-06-21", "1440.0", "10", "0.4167"),
        ("2027-06-22", "144.0", "1", "0.4167"),
        ("2027-06-23", "0.0", "", ""),
        ("2027-06-24", "0.0", "", ""),
        ("2027-06-25", "360.0", "0", "0.0"),
    ]
    assert report.table("hours", "recorded_min", "bouts", "bouts_per_hour", hour="5") == [
        ("126.0", "11", "5.2381")
    ]
    assert "Nothing was recorded from 22 Jun 2027 23:51 to 25 Jun 2027 00:00" in report.text
    assert '<path class="s5" d="M0 0H2v1H0z"/><path class="s0" d="M4 0H5v1H4z"/></svg>' in report.html
    assert set(report.table("notes", "notes_per_minute")) == {("6.0",)}


def test_a_minute_counts_in_both_hours_that_it_lies_in_and_in_local_time(fill, tmp_path):
    start = datetime(2027, 4, 12, 0, 14, 40, tzinfo=UTC)  # 05:59:40 in Nepal
    fill([bout(start + timedelta(seconds=30))], [Minute(start, 60, 30, "wood")])
    report = Report(tmp_path, "--timezone", "Asia/Kathmandu")
    assert report.table("hours", "recorded_min", "bouts")[4:8] == [
        ("0.0", ""),
        ("0.3333", "0"),
        ("0.6667", "1"),
        ("0.0", ""),
    ]
    assert report.table("notes", "time", "notes") == [("05:45", "10.0"), ("06:00", "20.0")]


def test_first_and_last_songs_count_only_where_the_recorder_could_have_heard_others(fill, tmp_path):
    minutes = recorded(0, 0, 24) + recorded(2, 7, 21)  # too late for the dawn, and off before the dusk
    fill([bout(at(day, hour)) for day, hours in [(0, (4, 12, 22)), (2, (9, 20))] for hour in hours], minutes)
    report = Report(tmp_path, *LONDON)
    ((mornings, dawn, evenings, dusk),) = report.table(
        "species", "mornings", "after_sunrise_min", "evenings", "after_sunset_min"
    )
    assert (mornings, evenings) == ("1", "1")
    assert (float(dawn), float(dusk)) == pytest.approx((-43, 39), abs=1.5)
    assert report.table("days", "first_song", "last_song", date="2027-06-23") == [
        ("2027-06-23T09:00:00+01:00", "2027-06-23T20:00:12+01:00")
    ]
    assert report.table("species", "bouts", "songs", "song_s", "songs_per_minute") == [
        ("5", "15", "2.0", "12.0")
    ]
    assert "The sun did not rise and set" in Report(tmp_path, "--location", "78.2,15.6").text


def test_verdicts_change_the_counts_and_give_the_precision_and_the_limits(fill, tmp_path):
    confidences = [round(0.99 - 0.01 * number, 2) for number in range(41)]
    verdicts = [("right",)] * 19 + [("wrong",)] * 2 + [("right",)] * 2 + [("wrong",)] * 16
    fill(
        [bout(at(0, 5), confidence=one) for one in confidences],
        verdicts=[*verdicts, ("other", WREN), ("unsure",)],
    )
    report = Report(tmp_path)
    assert report.table("species", "common_name", "bouts", "confirmed") == [
        ("European Robin", "22", "21"),
        ("Eurasian Wren", "1", "1"),
    ]
    assert report.table("precision", "checked", "right", "unsure", "limit_90", "kept_90", "limit_95") == [
        ("40", "21", "1", "0.77", "23", "")
    ]
    (bounds,) = report.table("precision", "share_right_low", "share_right_high")
    assert list(map(float, bounds)) == pytest.approx([0.375, 0.671], abs=0.001)  # Wilson's, for 21 of 40


def test_checking_the_doubtful_bouts_first_does_not_mislead_the_precision():
    random, covered = np.random.default_rng(0), 0
    for _ in range(40):
        confidences = (1 - 0.5 * random.random(2000) ** 2).round(2)
        right = random.random(2000) < 2 * confidences - 1
        checked = random.random(2000) < np.where(confidences < 0.7, 0.3, 0.02)
        claims = Claims()
        claims.confidences.extend(confidences)
        claims.verdicts += zip(confidences[checked], np.where(right[checked], "right", "wrong"), strict=True)
        found = precision_of(claims)
        assert found.checked.high < right.mean() - 0.1
        covered += found.overall.low <= right.mean() <= found.overall.high
    assert covered >= 36


def test_sites_are_kept_apart_and_names_stay_text(fill, tmp_path):
    odd = Species("=1+1", "<script>alert(1)</script>")
    fill(
        [bout(at(0, 5)), bout(at(0, 5), odd, site="<b>@pond"), bout(at(3, 5))],
        recorded(0, 4, 5, site="heath"),
    )
    report = Report(tmp_path, "--title", "<img src=x>")
    assert not re.search("<script|<b>@|<img", report.html)
    assert report.table("species", "site", "scientific_name", "bouts") == [
        ("<b>@pond", "'=1+1", "1"),
        ("wood", "Erithacus rubecula", "2"),
    ]
    assert "No bird was detected" in report.text
    chosen = Report(tmp_path, "--site", "wood", "--until", "2027-06-21", *LONDON)
    assert chosen.table("species", "site", "bouts") == [("wood", "1")]
    assert main(["report", str(tmp_path), "-o", str(report.path), "--site", "moor"]) == 2


def test_bouts_with_no_time_no_songs_or_no_recording_time_are_counted_and_named(fill, tmp_path):
    bouts = [bout(None), bout(at(-9000, 5), songs=0), bout(at(0, 5))]
    fill(bouts, [*recorded(0, 5, 6), Minute(None, 60, 1, "wood")])
    report = Report(tmp_path, *LONDON)
    assert report.table("species", "bouts", "songs", "days") == [("3", "6", "2")]
    assert report.table("hours", "bouts_per_hour", hour="5") == [("1.0",)]
    assert len(report.table("effort")) < 10
    assert report.table("days", "songs", bouts="1") == [("",), ("3",)]
    for remark in ("in no chart", "in no rate", "count of their songs"):
        assert f"{remark}: 1 bout." in report.text


def test_a_recorder_left_at_utc_in_california_gets_local_days(fill, tmp_path):
    fill([bout(datetime(2027, 4, 13, 2, tzinfo=UTC))])
    with open_store(tmp_path) as store:
        store.put_state("timezone", b"UTC")
        store.put_state("location", msgspec.json.encode({"latitude": 38, "longitude": -122}))
    assert Report(tmp_path).table("species", "first") == [("2027-04-12T18:00:00-08:00",)]


def test_a_stations_card_is_reported_with_its_clips_where_its_model_is_missing(fill, tmp_path):
    bouts = [bout(at(0, 5), confidence=one) for one in (0.7, 0.8, 0.9)]
    fill(bouts)
    clips_dir(tmp_path).mkdir()
    for one in bouts[:2]:  # the best one's was deleted
        soundfile.write(clip_path(tmp_path, one["id"]), np.sin(np.arange(12 * 48_000)) / 2, 48_000)
    with open_store(tmp_path) as store:
        store.put_state("model_path", bytes(tmp_path / "gone.model"))
        store.db.execute("UPDATE detections SET start_s = 1, clip_s = 0")
    report = Report(tmp_path)
    assert ("Confidence 0.80, not checked" in report.text, report.html.count("<audio")) == (True, 1)


def test_a_file_that_the_user_has_edited_is_never_replaced(fill, tmp_path):
    fill([bout(at(0, 5))])
    report, species = Report(tmp_path), tmp_path / "report-species.csv"
    species.write_text("mine")
    for count in ("2", "3"):
        fill([bout(at(0, 6))])
        assert Report(tmp_path).table("species.2", "bouts") == [(count,)]
    assert (species.read_text(), len(list(tmp_path.glob("*.csv")))) == ("mine", 7)
    report.path.write_text(edited := report.path.read_text().replace("Checked by", "Checked by me"))
    for path in (report.path, tmp_path / "detections.db"):
        assert main(["report", str(tmp_path), "-o", str(path)]) == 2
    assert report.path.read_text() == edited


def test_a_results_folder_of_release_0_1_0_is_reported_and_left_as_it_is(tmp_path):
    folder = shutil.copytree(ROOT / "tests/survey/format_1", tmp_path / "old")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert Report(folder, output=tmp_path).table("species", "bouts")
    assert all(path.read_bytes() == content for path, content in before.items())


def test_the_forest_at_dawn_can_be_seen_and_heard_on_a_phone_with_no_network(shared, birdnet_path, tmp_path):
    files = [
        str(shared / f"corpus/field/S4A03895_20190522_{time}.opus") for time in ("001500", "053000", "181500")
    ]
    place = ["--location", "46.5,6.0", "--timezone", "Europe/Paris", "--model", str(birdnet_path)]
    assert main(["analyze", *files, "--jobs=1", "-o", str(tmp_path / "results"), *place]) == 0
    report = Report(tmp_path / "results", output=tmp_path)
    species = [name for (name,) in report.table("species", "scientific_name")]
    night, dawn, _ = (float(rate) for (rate,) in report.table("notes", "notes_per_minute"))
    assert dawn > 10 * night
    sounds = re.findall(r'src="data:audio/mpeg;base64,([^"]+)', report.html)
    assert len(sounds) == len(species) > 1
    owl, rate = soundfile.read(io.BytesIO(base64.b64decode(sounds[species.index("Aegolius funereus")])))
    assert 500 < abs(np.fft.rfft(owl)).argmax() * rate / len(owl) < 1000
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 320, "height": 640}, offline=True)
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url.partition(":")[0]))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(report.path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        lengths = page.evaluate(
            "Promise.all([...document.querySelectorAll('audio')].map(one => one.play().then(() => one.duration)))"
        )
        assert all(2 < length < 6.5 for length in lengths)
        assert ([one for one in requests if one != "data"], complaints) == (["file"], [])
