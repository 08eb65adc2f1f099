import csv
import json
import tracemalloc
from contextlib import redirect_stdout
from datetime import UTC, datetime, timedelta

import pytest

from birdwatchd.cli.main import main
from birdwatchd.models.species import Species
from birdwatchd.store import queries
from birdwatchd.store.queries import TIMEZONE_KEY
from birdwatchd.store.records import Recording
from birdwatchd.store.writing import open_store
from tests.store.stored import DAWN, ROBIN, WREN, entry_of, payload_of, store_detections

# In Paris, 28 March 2027 has 23 hours: from 23:00 UTC on the 27th to 22:00 UTC.
STARTS = ["2027-03-27T22:59:59Z", "2027-03-27T23:00:00Z", "2027-03-28T21:59:59Z", "2027-03-28T22:00:00Z"]


@pytest.fixture
def history(tmp_path, capsys):
    (tmp_path / "c.yaml").write_text(f"state_dir: {tmp_path}\ntimezone: Europe/Paris\n")

    def run(*options, status=0):
        assert main(["history", "--config", str(tmp_path / "c.yaml"), *options]) == status
        return capsys.readouterr().err if status else capsys.readouterr().out.splitlines()

    return run


@pytest.fixture
def stored(tmp_path):
    starts = map(datetime.fromisoformat, STARTS)
    return store_detections(
        tmp_path, zip([ROBIN, WREN, ROBIN, ROBIN], starts, [0.8, 0.9, 0.95, 0.8], strict=True)
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], [0, 1, 2, 3]),
        (["--date", "2027-03-28"], [1, 2]),
        (["--since", "2027/3/28"], [1, 2, 3]),
        (["--until", "2027-03-28 00:00"], [0]),
        (["--species", "european robin", "--until", "2027-03-28"], [0, 2]),
        (["--species", "Troglodytes troglodytes"], [1]),
        (["--species", "Dodo"], []),
        (["--min-confidence", "0.9", "--last", "1"], [2]),
    ],
)
def test_filters_pick_the_published_objects(history, stored, options, expected):
    assert [json.loads(line) for line in history("--format", "jsonl", *options)] == [
        stored[i] for i in expected
    ]


def test_the_table_and_the_summary_use_the_stations_clock(history, stored):
    assert " ".join(history()[2].split()) == "2027-03-28 00:00:00 CET Eurasian Wren 0.90 1.4 1 mic"
    summary = " ".join(history("--format", "summary")[1].split())
    assert summary == "European Robin 3 3 2027-03-27 23:59:59 CET 2027-03-29 00:00:00 CEST"


def test_a_name_stays_text_in_a_spreadsheet(history, tmp_path):
    store_detections(tmp_path, [(Species("A b", '=HYPERLINK("x"),y'), datetime.now(UTC), 0.9)])
    (row,) = csv.DictReader(history("--format", "csv", "--since", "2h"))
    assert (row["common_name"], row["confidence"]) == ('\'=HYPERLINK("x"),y', "0.9")


def test_a_long_export_has_every_row_once_even_where_times_are_equal(history, tmp_path):
    start = datetime(2027, 5, 1, tzinfo=UTC)
    stored = store_detections(tmp_path, [(WREN, start + timedelta(seconds=i // 7), 0.9) for i in range(2100)])
    assert [json.loads(line)["id"] for line in history("--format", "jsonl")] == [one["id"] for one in stored]


@pytest.mark.parametrize("text", ["01/02/2027", "01/02/03", "soon", "2027-02-30", "2027"])
def test_an_unclear_date_is_refused(history, stored, text):
    assert "year first" in history("--since", text, status=2)


def test_a_time_ago_is_no_day(history, stored):
    assert "--date needs a day" in history("--date", "3h", status=2)


def test_what_a_cooldown_held_is_marked(history, tmp_path):
    store_detections(tmp_path, [(WREN, datetime.now(UTC), 0.9)], "held")
    assert history()[1].endswith("(held)")
    assert [row["delivery"] for row in csv.DictReader(history("--format", "csv"))] == ["held"]


def test_a_station_that_never_ran_is_reported(history):
    assert "no station has run" in history(status=2)


def test_a_species_stays_one_when_the_stations_language_changes(history, tmp_path):
    starts = map(datetime.fromisoformat, STARTS)
    store_detections(
        tmp_path, zip([ROBIN, Species(ROBIN.scientific_name, "Rotkehlchen")], starts, [0.9] * 2, strict=False)
    )
    assert [line.split()[:2] for line in history("--format", "summary")[1:]] == [["Rotkehlchen", "2"]]
    assert len(history("--species", "European Robin", "--format", "jsonl")) == 2


def test_a_damaged_row_is_left_out_and_counted(history, stored, tmp_path, caplog):
    with open_store(tmp_path) as store:
        store.db.execute("UPDATE details SET payload = substr(payload, 1, 50) WHERE seq = 1")
        store.db.execute("UPDATE detections SET confidence = 'x' WHERE seq = 2")
    assert [json.loads(line) for line in history("--format", "jsonl")] == stored[2:]
    assert "damaged: 2 detections" in caplog.text


def test_the_last_of_many_are_printed_without_being_held_in_memory(tmp_path, monkeypatch):
    store_detections(tmp_path, [(WREN, datetime.now(UTC), 0.9)] * 2000)
    monkeypatch.setattr(queries, "_PAGE_ROWS", 20)
    with (tmp_path / "out").open("w") as out, redirect_stdout(out):
        main(["history", str(tmp_path), "--format", "jsonl", "--last", "1"])
        tracemalloc.start()
        main(["history", str(tmp_path), "--format", "jsonl", "--last", "1999"])
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert len((tmp_path / "out").read_text().splitlines()) == 2000
    assert peak < (tmp_path / "out").stat().st_size / 3


def test_a_results_folder_is_listed_by_its_files_on_its_recorders_clock(tmp_path, capsys):
    with open_store(tmp_path) as store:
        store.put_state(TIMEZONE_KEY, b"Asia/Tokyo")
        for site, start in [("oak", DAWN), ("pond", None)]:
            bout = entry_of(payload_of(start=start, start_s=75, file="a.wav", station=None, source=None))
            store.put_recording(Recording(site.encode(), f"/{site}/a.wav", site, start, 90), [bout], [])
    assert main(["history", str(tmp_path)]) == 0
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[1:]] == [
        "- European Robin 0.90 1.4 1 /pond/a.wav at 1:15",
        "2027-04-12 13:31:15 JST European Robin 0.90 1.4 1 /oak/a.wav at 1:15",
    ]
    assert main(["history", str(tmp_path), "--format", "csv", "--site", "pond"]) == 0
    (row,) = csv.DictReader(capsys.readouterr().out.splitlines())
    assert (row["local_time"], row["site"], row["file"], row["start_s"]) == ("", "pond", "/pond/a.wav", "75")
