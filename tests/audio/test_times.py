import os
import struct
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import soundfile

from birdwatchd.audio.files import open_audio
from birdwatchd.audio.times import parse_zone, recording_time
from birdwatchd.cli.main import main
from birdwatchd.errors import UsageError

RATE = 32_000


def write(path, comment=None, guano=None):
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as sound:
        if comment:
            sound.comment = comment
        sound.write(np.full(RATE, 100, np.int16))
    if guano:
        text = f"GUANO|Version: 1.0\nTimestamp: {guano}\n".encode().ljust(100)
        path.write_bytes(path.read_bytes() + b"guan" + struct.pack("<I", len(text)) + text)
    return path


def time_of(path):
    with open_audio(path) as audio:
        return recording_time(path, audio)


def start(path, zone=None):
    origin = time_of(path).origin(zone and parse_zone(zone))
    return origin and f"{origin:%Y-%m-%d %H:%M:%S}"


@pytest.mark.parametrize(
    ("name", "zone", "expected"),
    [
        ("AudiomothNoBatCalls.WAV", None, "2024-09-03 18:31:30"),
        ("audiomoth_gps.wav", None, "2024-05-28 10:00:00"),
        ("metadata.wav", "UTC+9", "2020-04-04 10:25:00"),
        ("S4A03895_20190522_050000.wav", "Europe/Paris", "2019-05-22 03:00:00"),
        ("S4A03895_20190522_050000.wav", None, None),
        ("robin.ogg", "UTC", None),
    ],
)
def test_real_recorders_give_their_times(shared, name, zone, expected):
    assert start(shared / "recorder-files" / name, zone) == expected


@pytest.mark.parametrize(
    "stem", ["20240501_053000", "20240501_053000T", "SM3_0+1_20240501$053000", "wood 2024-05-01 05.30.00"]
)
def test_a_name_gives_the_time_in_the_stated_zone(tmp_path, stem):
    assert start(write(tmp_path / f"{stem}.wav"), "UTC-3:30") == "2024-05-01 09:00:00"


def test_guano_comes_before_the_comment_and_the_comment_before_the_name(tmp_path):
    path, comment = (
        tmp_path / "20240501_010000.wav",
        "Recorded at 02:00:00 01/05/2024 (UTC-2:30) by AudioMoth",
    )
    assert start(write(path, comment, "2024-05-01 03:00:00-4:00"), "UTC") == "2024-05-01 07:00:00"
    assert start(write(path, comment, "not a time"), "UTC") == "2024-05-01 04:30:00"
    assert start(write(path, guano="2024-05-01T03:00:00"), "+01:00") == "2024-05-01 02:00:00"


def test_the_comment_survives_conversion_to_flac(tmp_path):
    path = write(tmp_path / "a.flac", "Recorded at 02:00:00 01/05/2024 (UTC) by AudioMoth")
    assert start(path) == "2024-05-01 02:00:00"


@pytest.mark.parametrize("stem", ["20241027_023000", "20240331_023000", "19700101_000500", "20241341_000000"])
def test_a_time_that_is_ambiguous_or_impossible_stays_unknown(tmp_path, stem):
    assert start(write(tmp_path / f"{stem}.wav"), "Europe/Paris") is None


def test_the_quiet_that_a_triggered_audiomoth_left_out_is_counted(tmp_path):
    comment = "Recorded at 02:00:00 01/05/2024 (UTC) by AudioMoth. Amplitude threshold was 4%."
    path = write(tmp_path / "20240501_020000T.WAV", comment)
    blocks = 1 + 60 * RATE // 256
    marker = np.array([1 if blocks >> bit & 1 else -1 for bit in range(32)] + [0] * 224, "<i2")
    with path.open("r+b") as file:
        file.seek(64 * 512)  # about half a second in
        file.write(marker.tobytes())
    began = datetime(2024, 5, 1, 2, tzinfo=UTC)
    assert time_of(path).origin(None, 0.4) == began
    assert time_of(path).origin(None, 0.6) == began + timedelta(seconds=60)


@pytest.mark.parametrize("text", ["Europe/Pariss", "../etc", "UTC+99", "Europe"])
def test_an_unknown_zone_is_refused(text):
    with pytest.raises(UsageError, match="Europe/Paris,"):
        parse_zone(text)


@pytest.mark.parametrize(
    ("stem", "expected"),
    [
        ("20240404T060218+1000_REC", "2024-04-03 20:02:18"),
        (
            "S20240404T060218.982648+1000_E20240404T070218.967555+1000_-12.3456+123.4567",
            "2024-04-03 20:02:18",
        ),
        ("SWIFT_20240404_060218(-0400)", "2024-04-04 10:02:18"),
        ("2024-04-04T06_02_18-05_00", "2024-04-04 11:02:18"),
        ("20240404_060218Z_north", "2024-04-04 06:02:18"),
        ("20240404_060218 UTC+5:30", "2024-04-04 00:32:18"),
        ("20240404_060218_CEST", "2024-04-04 04:02:18"),
        ("PXL_20240404_060218123", "2024-04-04 06:02:18"),
        ("5E90A4D4", "2020-04-10 16:54:44"),
        ("20240404_060218 UTC +02:00", "2024-04-04 04:02:18"),
        ("UTC+2_20240404_060218", "2024-04-04 04:02:18"),
        ("20240404_060218_pond_utc", "2024-04-04 06:02:18"),
        # These state no zone, and so are in the one that is given.
        ("20240404_060218-001", "2024-04-04 05:02:18"),
        ("20240404_060218+12.3456+123.4567", "2024-04-04 05:02:18"),
        ("turdus_merula_87p_20240404T060218Z", "2024-04-04 05:02:18"),
        ("2024-04-04-birdnet-RTSP_1-06:02:18", "2024-04-04 05:02:18"),
        ("2024_04_04_06_02_18", "2024-04-04 05:02:18"),
        ("2024-04-04 at 6.02.18\u202fPM", "2024-04-04 17:02:18"),
        ("Apr 4, 2024 at 12.02.18 AM", "2024-04-03 23:02:18"),
        ("2024-04-04 06.02.18 p. m.", "2024-04-04 17:02:18"),
        ("20240404_060218_PM2", "2024-04-04 05:02:18"),
        ("20240404_060218-0630", "2024-04-04 05:02:18"),
        ("2024-04-04 06.02-07.00", "2024-04-04 05:02:00"),
        ("13.04.2024 06-02-18", "2024-04-13 05:02:18"),
    ],
)
def test_names_are_read_as_recorders_and_programs_write_them(tmp_path, stem, expected):
    assert start(write(tmp_path / f"{stem}.wav"), "UTC+1") == expected


@pytest.mark.parametrize("stem", ["240504_060218", "04-05-2024 06.02.18"])
def test_a_date_with_two_readings_needs_the_files_own_date(tmp_path, stem):
    path = write(tmp_path / f"{stem}.wav")
    assert (start(path, "UTC"), "could have" in time_of(path).why_not) == (None, True)
    os.utime(path, (0, datetime(2024, 5, 4, 7, tzinfo=UTC).timestamp()))
    assert start(path, "UTC") == "2024-05-04 06:02:18"


def test_a_broadcast_wav_gives_its_start(shared):
    assert start(shared / "recorder-files/sounddevices_A101_3.WAV", "UTC") == "2018-12-31 12:40:06"


def test_a_piece_that_was_cut_takes_its_names_time_and_the_user_is_told_once(tmp_path, capsys):
    piece = write(tmp_path / "20240501_050700.WAV", "Recorded at 05:00:00 01/05/2024 (UTC+2) by AudioMoth")
    assert start(piece) == "2024-05-01 03:07:00"
    for name in "ab":
        write(tmp_path / f"{name}.wav")
    assert main(["analyze", str(tmp_path), "-j1"]) == 0
    err = capsys.readouterr().err
    assert "disagree on the start; the name's is used" in err
    assert err.count("neither the name nor the header") == 1
