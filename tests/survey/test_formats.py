"""Each format is read back by a reader that is not ours."""

import gzip
import io
import json
from datetime import UTC, datetime

import crowsetta
import msgspec
import pandas
import pytest

from birdwatchd.audio.times import RecordingTime
from birdwatchd.detection.records import Detection
from birdwatchd.survey.formats import FORMATS, Analysis
from birdwatchd.survey.job import Result
from tests.station.stored import NOTES, ROBIN, WREN

DETECTIONS = [
    Detection(ROBIN, "m", 1.25, 2.65, 0.93, 3.8, 3000, 8000, NOTES),
    Detection(WREN, "m", 59.97, 61.0, 0.85, 3.1, 4000, 9000, NOTES),
]
PACKED = gzip.compress(msgspec.json.Encoder().encode_lines(DETECTIONS))
RESULT = Result(100.0, RecordingTime(datetime(2027, 4, 12, 23, 59, tzinfo=UTC)), 2, PACKED)


def render(name, *files):
    return "".join(FORMATS[name].lines(Analysis(file, RESULT) for file in files))


def test_raven_boxes_are_true_and_run_on_from_file_to_file(tmp_path):
    (tmp_path / "t.txt").write_text(render("raven", "/a.wav", "/b.wav"))
    table = crowsetta.formats.bbox.Raven.from_file(tmp_path / "t.txt", annot_col="Common Name")
    assert [(box.onset, box.offset, box.low_freq, box.high_freq, box.label) for box in table.to_bbox()] == [
        (1.25, 2.65, 3000, 8000, "European Robin"),
        (59.97, 61, 4000, 9000, "Eurasian Wren"),
        (101.25, 102.65, 3000, 8000, "European Robin"),
        (159.97, 161, 4000, 9000, "Eurasian Wren"),
    ]
    assert list(table.df["File Offset (s)"]) == [1.25, 59.97] * 2


def test_audacity_labels_carry_their_band(tmp_path):
    (tmp_path / "t.txt").write_text(render("audacity", "a.wav"))
    box = crowsetta.formats.bbox.AudBBox.from_file(tmp_path / "t.txt").to_bbox()[0]
    assert (box.onset, box.offset, box.low_freq, box.high_freq) == (1.25, 2.65, 3000, 8000)
    assert box.label == "European Robin 0.93"


def test_csv_has_birdnets_columns_and_the_clock_time():
    table = pandas.read_csv(io.StringIO(render("csv", 'a, "b".wav')))
    assert table.iloc[0].to_dict() == {
        "Start (s)": 1.25,
        "End (s)": 2.65,
        "Scientific name": "Erithacus rubecula",
        "Common name": "European Robin",
        "Confidence": 0.93,
        "File": 'a, "b".wav',
        "Time": "2027-04-12T23:59:01.250Z",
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
