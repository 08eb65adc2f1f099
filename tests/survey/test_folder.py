import sqlite3
from contextlib import closing

from birdwatchd.cli.main import main


def test_a_folders_settings_are_stored_as_in_format_1(model, shared, tmp_path):
    """Or a folder of release 0.1.0 would be refused as one of other targets."""
    robin = shared / "recorder-files" / "robin.ogg"
    options = "--species", "European Robin", "--min-confidence", "0.5"
    assert main(["analyze", str(robin), "-o", str(tmp_path), *options]) == 0
    with closing(sqlite3.connect(tmp_path / "birdwatchd-journal.sqlite")) as journal:
        ((stored,),) = journal.execute("SELECT job FROM settings")
    targets = '[{"species":"Erithacus rubecula","min_confidence":0.5,"threshold":null}]'
    assert stored.decode() == f'["{model.id}",{targets}]'
