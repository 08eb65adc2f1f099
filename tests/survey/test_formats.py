"""Each format is read back by a reader that is not ours."""

import io
import json
from datetime import UTC, datetime, timedelta, timezone

import crowsetta
import pandas
import pytest

from birdwatchd.audio.fingerprint import Fingerprint
from birdwatchd.audio.times import RecordingTime
from birdwatchd.detection.records import Bout, Song
from birdwatchd.models.species import Species
from birdwatchd.survey.analysis import Analysis, published
from birdwatchd.survey.formats import FORMATS
from birdwatchd.survey.job import Result, pack_bout

ROBIN = Species("Erithacus rubecula", "European Robin")
WREN = Species("Troglodytes troglodytes", "Eurasian Wren")
SONGS = Song(0, 1.4, 3000, 7000, 9), Song(5, 2, 3500, 8000, 12)
BOUTS = [
    Bout(ROBIN, "m", 1.25, 8.25, 0.93, 3.8, 3000, 8000, (), songs=SONGS),
    Bout(WREN, "m", 59.97, 61.0, 0.85, 3.1, 4000, 9000, ()),
]
TIME = RecordingTime(datetime(2027, 4, 12, 23, 59, tzinfo=UTC))


def analysis(file, site="wood"):
    result = Result(100.0, TIME, list(map(pack_bout, BOUTS)), fingerprint=Fingerprint(ascii(file), "", 1, ()))
    payloads = (payload for _, payload in published(file, result, None, None))
    return Analysis(file, site, 100.0, timezone(timedelta(hours=2)), payloads)


def render(name, *files):
    return "".join(FORMATS[name].lines(map(analysis, files)))


def test_raven_boxes_are_true_and_run_on_from_file_to_file(tmp_path):
    (tmp_path / "t.txt").write_text(render("raven", "/a.wav", "/b.wav"))
    table = crowsetta.formats.bbox.Raven.from_file(tmp_path / "t.txt", annot_col="Common Name")
    assert [(box.onset, box.offset, box.low_freq, box.high_freq, box.label) for box in table.to_bbox()] == [
        (1.25, 2.65, 3000, 7000, "European Robin"),
        (6.25, 8.25, 3500, 8000, "European Robin"),
        (59.97, 61, 4000, 9000, "Eurasian Wren"),
        (101.25, 102.65, 3000, 7000, "European Robin"),
        (106.25, 108.25, 3500, 8000, "European Robin"),
        (159.97, 161, 4000, 9000, "Eurasian Wren"),
    ]
    assert list(table.df["File Offset (s)"]) == [1.25, 6.25, 59.97] * 2
    assert list(pandas.factorize(table.df["Id"])[0]) == [0, 0, 1, 2, 2, 3]


def test_audacity_labels_carry_their_band(tmp_path):
    (tmp_path / "t.txt").write_text(render("audacity", "a.wav"))
    box = crowsetta.formats.bbox.AudBBox.from_file(tmp_path / "t.txt").to_bbox()[1]
    assert (box.onset, box.offset, box.low_freq, box.high_freq) == (6.25, 8.25, 3500, 8000)
    assert box.label == "European Robin 0.93"


def test_csv_has_birdnets_columns_and_the_clock_time():
    table = pandas.read_csv(io.StringIO(render("csv", 'a, "b".wav')))
    assert table.iloc[0].dropna().drop("Id").to_dict() == {
        "Start (s)": 1.25,
        "End (s)": 8.25,
        "Scientific name": "Erithacus rubecula",
        "Common name": "European Robin",
        "Confidence": 0.93,
        "File": 'a, "b".wav',
        "Time": "2027-04-12T23:59:01.250Z",
        "Site": "wood",
        "Songs": 2,
    }


def test_json_ids_differ_between_detections_but_not_between_runs():
    text = render("jsonl", "a.wav", "b.wav")
    objects = [json.loads(line) for line in text.splitlines()]
    assert len({one["id"] for one in objects}) == 4
    assert text == render("jsonl", "a.wav", "b.wav")
    assert (objects[1]["end"], objects[1]["end_s"]) == ("2027-04-13T00:00:01.000Z", 61)


def test_the_table_rounds_up_into_the_next_minute():
    assert render("table", "a.wav").splitlines()[3].split()[:4] == ["1:00.0", "1:01.0", "Eurasian", "Wren"]


@pytest.mark.parametrize("name", FORMATS)
def test_an_odd_file_name_stays_one_piece_of_text(name):
    text = render(name, "=1+1\n\x1b[2J\udcff.wav")
    assert len(text.encode().splitlines()) == len(render(name, "a.wav").splitlines())
    assert "\x1b" not in text
    assert ",=" not in text


@pytest.mark.parametrize("name", ["table", "csv", "raven"])
@pytest.mark.parametrize("odd", ["\xa0", "\u3000", "\u202f", "\u200d", "\xad", "\uf022"])
def test_a_path_with_an_unusual_space_is_written_as_it_is(name, odd):
    assert f"/dawn{odd}chorus.wav" in render(name, f"/dawn{odd}chorus.wav")


def test_the_summary_adds_up_each_site_on_the_recorders_clock():
    text = "".join(FORMATS["summary"].lines([analysis("a"), analysis("b", "marsh"), analysis("c")]))
    wood = [" ".join(line.split()) for line in text.split("\n\n")[1].splitlines()]
    assert wood[0] == "wood: 2 species in 2 files (0:03:20 of audio)"
    assert wood[2] == "European Robin 2 4 2 0.93 2027-04-13 01:59 2027-04-13 01:59"
