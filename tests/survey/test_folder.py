"""Results folders, through `analyze -o`. Release 0.1.0 wrote `format_1`, from the files of `old_card`."""

import csv
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import soundfile

from birdwatchd.audio.files import read_audio
from birdwatchd.cli.main import main
from birdwatchd.store.queries import open_history
from birdwatchd.store.writing import open_store
from birdwatchd.survey.results.exports import refresh_exports

CISTICOLA = "corpus/targets/Cisticola_juncidis/XC146954.opus"
CHIFFCHAFF = "corpus/targets/Phylloscopus_collybita/XC324506.opus"
FORMAT_1 = Path(__file__).with_name("format_1")
RATE, NAME = 24_000, "20270412_053000.WAV"
OUT = Path("out")


@pytest.fixture(scope="module")
def songs(shared):
    return [read_audio(shared / name, RATE)[: 8 * RATE] for name in (CISTICOLA, CHIFFCHAFF)]


@pytest.fixture
def analyze(tmp_path, monkeypatch, capsys):
    """Gives the rows of the table that it wrote."""
    monkeypatch.chdir(tmp_path)

    def run(*call, status=0):
        assert main(["analyze", "-j1", "-o", "out", "--format", "csv", *map(str, call)]) == status
        run.out, run.err = capsys.readouterr()
        return table(OUT / "detections.csv") if (OUT / "detections.csv").exists() else None

    return run


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write(path, samples, comment=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as sound:
        if comment:
            sound.comment = comment
        sound.write(samples)
    return Path(path)


def column(rows, name):
    return [row[name] for row in rows]


def recorded_s():
    with open_history(OUT) as history:
        return sum(minute.seconds for minute in history.minutes())


def judge(detection_id, verdict):
    with open_store(OUT) as store:
        store.judge(detection_id, verdict)


def test_a_card_that_is_copied_or_mounted_elsewhere_counts_once(analyze, songs):
    write(f"card/{NAME}", songs[0])
    first = analyze("card")
    shutil.copytree("card", "disk/backup")
    moved = analyze("disk", "card")
    assert column(moved, "Id") == column(first, "Id") != []
    assert set(column(moved, "File")) == {str(Path("disk/backup", NAME).absolute())}
    assert (set(column(moved, "Site")), recorded_s()) == ({"card"}, 8)


def test_ids_are_the_same_by_any_path_and_in_a_folder(analyze, songs, capsys):
    path = write(f"card/{NAME}", songs[0])
    kept = column(analyze("card"), "Id")
    for spelling in (path, path.absolute(), f"out/../{path}"):
        main(["analyze", str(spelling), "--format", "jsonl"])
        assert [json.loads(line)["id"] for line in capsys.readouterr().out.splitlines()] == kept


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
@pytest.mark.parametrize("preallocated", [False, True])
def test_a_half_copied_file_gives_way_to_the_whole_and_not_the_reverse(analyze, songs, suffix, preallocated):
    path = write(f"card/dawn{suffix}", np.concatenate(songs))
    whole = path.read_bytes()
    half = whole[: len(whole) * 2 // 5].ljust(len(whole) * preallocated, b"\0")
    path.write_bytes(half)
    judge(analyze("card")[0]["Id"], "right")
    path.write_bytes(whole)
    rows = analyze("card")
    assert [(row["Common name"], row["Verdict"], row["Site"]) for row in rows] == [
        ("Zitting Cisticola", "right", "card"),
        ("Common Chiffchaff", "", "card"),
    ]
    Path("copy").mkdir()
    Path("copy", path.name).write_bytes(half)
    assert analyze("copy") == rows
    assert recorded_s() == 16


def test_a_file_that_is_renamed_keeps_its_site_and_verdict_and_takes_its_new_time(analyze, songs):
    path = write("card/REC001.wav", songs[0])
    judge(analyze("card")[0]["Id"], "right")
    for day in ("20270412", "20270413"):
        path = path.rename(f"card/{day}_053000.wav")
        (row,) = analyze("card", "--timezone", "UTC")
        assert (row["Site"], row["Verdict"], row["Time"][8:10]) == ("card", "right", day[-2:])


def test_a_card_that_is_converted_to_flac_counts_once(analyze, songs):
    wav = write(f"card/{NAME}", songs[0])
    judge(analyze("card")[0]["Id"], "right")
    flac = write(wav.with_suffix(".flac"), songs[0])
    assert column(analyze("card"), "File") == [str(wav.absolute())]
    wav.unlink()
    assert [(row["File"], row["Verdict"]) for row in analyze("card")] == [(str(flac.absolute()), "right")]


def test_a_dead_microphones_file_is_reported_and_is_no_time_recorded(analyze, songs):
    write("card/a.wav", songs[0])
    write("card/dead.wav", np.random.default_rng(0).integers(-1, 2, 5 * RATE, np.int16))
    analyze("card")
    assert ("Only a flat line in card/dead.wav" in analyze.err, recorded_s()) == (True, 8)


def test_two_cards_at_one_mount_point_are_two_sites(analyze, songs):
    for song in songs:
        write(f"card/Data/{NAME}", song)
        analyze("card")
    assert "site card-2" in analyze.err
    write("card/Data/20270413_053000.WAV", songs[1][RATE:])
    sites = {(row["Site"], row["Common name"]) for row in analyze("card")}
    assert sites == {("card", "Zitting Cisticola"), ("card-2", "Common Chiffchaff")}


def test_the_site_is_the_option_or_the_recorder_or_the_folder(analyze, songs):
    write(f"card/{NAME}", songs[0], "Recorded at 05:30:00 12/04/2027 (UTC) by AudioMoth 24F3190361DA539A")
    write(f"card/S4A03895_{NAME}", songs[0])
    write("2027-04/wood/a.wav", songs[0])
    analyze("card", "2027-04")
    write("2027-05/wood/a.wav", songs[1])
    assert column(analyze("2027-05"), "Site") == ["wood", "wood", "24F3190361DA539A", "S4A03895"]
    assert column(analyze("card", "--site", "marsh"), "Site") == ["wood", "wood", "marsh", "marsh"]


@pytest.mark.parametrize("ours", [False, True])
def test_an_edited_table_stays_and_new_results_go_beside_it(analyze, songs, ours):
    write(f"card/{NAME}", songs[0])
    if ours:
        analyze("card")
    OUT.mkdir(exist_ok=True)
    with (OUT / "detections.csv").open("a") as file:
        file.write("my notes\n")
    edited = (OUT / "detections.csv").read_text()
    write("card/b.wav", songs[1])
    for _ in range(2):
        analyze("card")
        assert "detections.2.csv" in analyze.err
    assert (OUT / "detections.csv").read_text() == edited
    assert len(table(OUT / "detections.2.csv")) == 2
    assert len(list(OUT.glob("*.csv"))) == 2


def test_corrected_labels_stay_and_another_card_of_the_same_names_gets_its_own(analyze, songs):
    write(f"card/{NAME}", songs[0])
    analyze("card", "--format", "audacity")
    corrected = OUT / "card/20270412_053000.birdwatchd.labels.txt"
    corrected.write_text("my corrections")
    write(f"card/{NAME}", songs[1])
    analyze("card", "--format", "audacity")
    assert corrected.read_text() == "my corrections"
    (other,) = set(corrected.parent.iterdir()) - {corrected}
    assert (other.name[15:17], "Chiffchaff" in other.read_text()) == ("-2", True)


def test_the_longest_names_get_their_raven_tables(analyze, songs):
    for end in "ab":
        write(f"card/{'é' * 125}{end}.wav", songs[0])
    analyze("card", "--format", "raven")
    assert ["Cisticola" in path.read_text() for path in OUT.glob("card/*.table.txt")] == [True, True]


def test_a_wrong_detection_leaves_every_table_and_stays_out_after_a_new_analysis(analyze, songs):
    write("card/a.wav", np.concatenate(songs))
    analyze("card", "--format", "raven")
    judge(analyze("card")[0]["Id"], "wrong")
    refresh_exports(OUT)
    assert "Cisticola" not in (OUT / "card/a.birdwatchd.selection.table.txt").read_text()
    analyze("card", "--min-confidence", "0.9", status=2)
    assert column(analyze("card", "--min-confidence", "0.9", "--again"), "Common name") == [
        "Common Chiffchaff"
    ]
    assert "already done" not in analyze.err
    with open_history(OUT) as history:
        rows = history.rows_of(next(history.recordings()))
        assert [(row.verdict, bool(history.details(row).embedding)) for row in rows] == [
            ("wrong", True),
            (None, True),
        ]


def test_a_zone_given_afterwards_dates_the_rows_and_the_minutes(analyze, songs):
    write(f"card/{NAME}", np.concatenate([np.zeros(60 * RATE), songs[0]]))
    assert column(analyze("card"), "Time") == [""]
    assert analyze("card", "--timezone", "UTC+2")[0]["Time"].startswith("2027-04-12T03:31:0")
    assert analyze("card", "--again")[0]["Time"] and "No clock time" not in analyze.err
    with open_history(OUT) as history:
        quiet, sung = history.minutes()
    assert (quiet.start, quiet.seconds, quiet.notes) == (datetime(2027, 4, 12, 3, 30, tzinfo=UTC), 60, 0)
    assert (sung.seconds, sung.notes > 3) == (8, True)


def test_files_that_are_skipped_are_counted(analyze, songs):
    write("card/a.wav", songs[0]).rename("card/a.BWF")
    for name in ("CONFIG.TXT", "a.wac", "b.wac", ".DS_Store"):
        Path("card", name).touch()
    assert len(analyze("card")) == 1
    assert "Skipped 3 files of no known audio type: 2 .wac, 1 .txt" in analyze.err


@pytest.fixture
def old_card(analyze, shared):
    """0.1.0 met it in two places, and so has one recording twice."""
    shutil.copytree(FORMAT_1, OUT)
    Path("card").mkdir()
    shutil.copy(shared / CISTICOLA, "card/20270412_053000.opus")
    shutil.copy(shared / CHIFFCHAFF, "card/20270412_060000Z.opus")


def assert_holds_all_of_format_1():
    old = [json.loads(line) for line in (FORMAT_1 / "detections.jsonl").read_text().splitlines()]
    with open_history(OUT) as history:
        new = {row.id: history.details(row).payload for row in history.detections()}
    assert len(new) == len(old) > 3
    assert all(one.items() <= new[one["id"]].items() for one in old)


def test_a_folder_of_format_1_is_read_without_a_change(old_card):
    assert_holds_all_of_format_1()
    assert not (OUT / "detections.db").exists()


def test_a_folder_of_format_1_takes_more_and_knows_its_files_elsewhere(old_card, analyze, songs, model):
    with closing(sqlite3.connect(OUT / "birdwatchd-journal.sqlite")) as journal, journal:
        ((settings,),) = journal.execute("SELECT job FROM settings")  # the bundled model may be a newer one
        journal.execute("UPDATE settings SET job = ?", (b'["%s"' % model.id.encode() + settings[-6:],))
    edited = (OUT / "detections.txt").read_text().replace("0.", "O.", 1)
    (OUT / "detections.txt").write_text(edited)
    write("card/new.wav", songs[0])
    rows = analyze("card")
    assert "2 of 3 files already done" in analyze.err
    old = [row for row in table(FORMAT_1 / "detections.csv") if "copy" not in row["File"]]
    assert (column(rows, "Time")[:-1], rows[-1]["File"][-7:]) == (column(old, "Time"), "new.wav")
    assert (OUT / "detections.txt").read_text() == edited
    assert len((OUT / "detections.jsonl").read_text().splitlines()) == len(rows)


DIE = """
import os, pathlib, sqlite3, sys
from birdwatchd.store.writing import open_store
connect = sqlite3.connect
def watched(*args, **options):
    db = connect(*args, **options)
    db.set_trace_callback(lambda statement: sys.argv[1] in statement and os._exit(9))
    return db
sqlite3.connect = watched
open_store(pathlib.Path("out")).__enter__()
"""


def test_a_migration_that_is_killed_at_any_stage_loses_nothing(old_card):
    for stage in ("CREATE TRIGGER", "INTO minutes", "wal_checkpoint"):
        assert subprocess.run([sys.executable, "-c", DIE, stage]).returncode == 9
        assert_holds_all_of_format_1()
    with open_store(OUT):
        (OUT / "birdwatchd-journal.sqlite").unlink()
    assert_holds_all_of_format_1()
