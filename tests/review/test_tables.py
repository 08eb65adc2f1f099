import os
import shutil

import pytest

from birdwatchd.cli.main import main
from birdwatchd.store.queries import open_history
from birdwatchd.store.writing import open_store


@pytest.fixture(scope="module")
def analysed(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    file = shared / "corpus/targets/Fringilla_coelebs/XC113679.opus"
    assert main(["analyze", str(file), "-o", str(folder), "--format", "raven"]) == 0
    assert main(["analyze", str(file), "-o", str(folder), "--format", "csv"]) == 0
    return folder


class Table:
    """Its first two boxes are songs of one Chaffinch."""

    def __init__(self, folder):
        self.folder, (self.path,) = folder, folder.rglob("*.selection.table.txt")
        header, *lines = (line.split("\t") for line in self.path.read_text().splitlines())
        boxes = [dict(zip(header, line, strict=True)) for line in lines]
        self.id = max((box["Id"] for box in boxes), key=[box["Id"] for box in boxes].count)
        self.boxes = sorted(boxes, key=lambda box: box["Id"] != self.id)
        assert self.boxes[1]["Id"] == self.id and self.boxes[1]["Common Name"] == "Common Chaffinch"

    def save(self, *edits, without=(), separator="\t", encoding="utf-8"):
        boxes = [box | edit for box, edit in zip(self.boxes, [*edits, *[{}] * len(self.boxes)], strict=False)]
        header = [name for name in boxes[0] if name not in without]
        lines = [header, *([box[name] for name in header] for box in boxes)]
        self.path.write_text("".join(separator.join(line) + "\r\n" for line in lines), encoding)

    def read_back(self):
        status = main(["review", str(self.folder), "--verdicts"])
        with open_history(self.folder) as history:
            row = history.row(self.id)
        return status, row.verdict, row.scientific_name


@pytest.fixture
def table(analysed, tmp_path):
    return Table(shutil.copytree(analysed, tmp_path / "results"))


@pytest.mark.parametrize(
    ("edits", "verdict", "species"),
    [
        ([], None, "Fringilla coelebs"),
        ([{"Verdict": " Right"}], "right", "Fringilla coelebs"),
        ([{"Verdict": "chaffinch"}], "right", "Fringilla coelebs"),
        ([{"Verdict": "?"}], "unsure", "Fringilla coelebs"),
        ([{"Verdict": "no"}, {"Verdict": "Y"}], "right", "Fringilla coelebs"),
        ([{"Verdict": "Willow Warbler"}], "other", "Phylloscopus trochilus"),
        ([{"Common Name": "brambling"}], "other", "Fringilla montifringilla"),
        ([{"Scientific Name": "Parus major", "Verdict": "wrong"}], "other", "Parus major"),
    ],
)
def test_what_is_typed_in_a_table_becomes_the_bouts_verdict(table, edits, verdict, species):
    table.save(*edits)
    assert table.read_back() == (0, verdict, species)


def test_a_wrong_bout_leaves_the_other_tables_and_the_edited_one_stays(table, capsys):
    before = (table.folder / "detections.csv").read_text().count("\n")
    table.save({"Verdict": "WRONG"}, separator=";", encoding="utf-16")
    edited = table.path.read_bytes()
    assert table.read_back()[:2] == table.read_back()[:2] == (0, "wrong")
    assert (table.folder / "detections.csv").read_text().count("\n") == before - 1
    assert table.path.read_bytes() == edited and "1 stored already" in capsys.readouterr().out


def test_a_table_without_ids_is_matched_by_place_though_saved_on_another_computer(table):
    for box in table.boxes:
        box["Begin Path"] = "D:\\card\\XC113679.opus"
    table.save({"Common Name": "Brambling"}, without=["Id", "Verdict", "Site"])
    assert table.read_back() == (0, "other", "Fringilla montifringilla")


def test_an_old_table_does_not_undo_a_newer_verdict(table):
    table.save({"Verdict": "wrong"})
    os.utime(table.path, (1e9, 1e9))
    with open_store(table.folder) as store:
        store.judge(table.id, "right")
    assert table.read_back()[:2] == (0, "right")


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (
            [{"Verdict": "wrong"}, {"Verdict": "rihgt"}],
            "line 3: a verdict is right, wrong, unsure or a species",
        ),
        ([{"Verdict": "other"}], "line 2: say which species"),
        ([{"Common Name": "Brambling", "Scientific Name": "Parus major"}], "line 2: it names two species"),
        ([{"Verdict": "Brambling"}, {"Verdict": "Great Tit"}], "are given different species"),
        ([{"Verdict": "right", "Id": ""}], "line 2: this box is none of the folder's detections"),
    ],
)
def test_what_is_unclear_is_named_and_changes_nothing(table, caplog, edits, message):
    table.save(*edits)
    assert table.read_back()[:2] == (1, None) and message in caplog.text
