import csv
import os
import struct
import subprocess

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from birdwatchd.audio.files import AudioFile, find_audio, open_audio, read_audio, read_span
from birdwatchd.errors import InputError

RATE, HZ, SECONDS = 48_000, 3_000, 4
TONE = 0.5 * np.sin(2 * np.pi * HZ * np.arange(SECONDS * RATE) / RATE)


@pytest.fixture
def wav(tmp_path):
    soundfile.write(tmp_path / "tone.wav", TONE, RATE, "PCM_16")
    return tmp_path / "tone.wav"


def encode(wav, name, *options):
    subprocess.run(["ffmpeg", "-v", "error", "-i", wav, *options, wav.with_name(name)], check=True)
    return wav.with_name(name)


def assert_is_the_tone(path, seconds=SECONDS, within=0.1):
    samples = read_audio(path, 24_000)
    assert samples.dtype == np.float32
    assert len(samples) / 24_000 == pytest.approx(seconds, abs=within)
    assert abs(np.fft.rfft(samples[:24_000])).argmax() == HZ
    assert samples.std() == pytest.approx(TONE.std(), rel=0.1)


@pytest.mark.parametrize(
    "call",
    [
        "a.m4a",
        "a.flac -ar 44100",
        "a.opus",
        "a.ogg -ar 22050",
        "a.aiff",
        "a.wav -c:a pcm_s24le -ar 96000",
        "a.wav -c:a pcm_f32le",
        "a.wav -rf64 always",
        "a.mp3 -q:a 4 -write_xing 0",
        "really_mp3.wav -f mp3",
        "12:30.flac",
    ],
)
def test_a_common_format_gives_the_same_sound(wav, call):
    assert_is_the_tone(encode(wav, *call.split()))


def test_wav_samples_are_exact(wav):
    assert np.array_equal(read_audio(wav, RATE), soundfile.read(wav, dtype="float32")[0])


def test_tags_after_an_mp3_are_ignored(wav):
    path = encode(wav, "a.mp3")
    ape = b"APETAGEX" + struct.pack("<IIII8x", 2000, 32, 0, 0)
    path.write_bytes(path.read_bytes() + b"LYRICSBEGIN" * 200 + ape + b"TAG" + b"Gr\xfcnfink".ljust(125))
    assert_is_the_tone(path)


def test_tags_that_are_not_utf8_do_no_harm(wav):
    for name in ("a.flac", "a.wav"):
        assert_is_the_tone(encode(wav, name, "-metadata", b"comment=Gr\xfcnfink"))


def test_joined_mp3_files_may_change_their_rate(wav):
    parts = encode(wav, "a.mp3"), encode(wav, "b.mp3", "-ar", "32000", "-write_xing", "0")
    wav.with_name("both.mp3").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert_is_the_tone(wav.with_name("both.mp3"), 2 * SECONDS, within=0.2)


@pytest.mark.parametrize("stated_bytes", [0, RATE, 10**9, 2**32 - 1])
def test_a_wav_cut_off_by_a_dead_battery_is_read_to_its_end(wav, stated_bytes):
    data = bytearray(wav.read_bytes()[: 44 + 2 * 3 * RATE + 1])
    struct.pack_into("<I", data, 4, min(stated_bytes + 36, 2**32 - 1))
    struct.pack_into("<I", data, 40, stated_bytes)
    wav.write_bytes(data)
    assert_is_the_tone(wav, 3, within=0.001)


def test_a_wav_that_runs_past_its_header_and_past_4_gb_keeps_its_whole_length(wav):
    os.truncate(wav, 44 + 2 * RATE * 50_000)
    with open_audio(wav) as audio:
        assert audio.duration_s == 50_000


def test_a_flac_that_was_cut_off_is_read_to_the_cut(wav):
    path = encode(wav, "a.flac")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert_is_the_tone(path, 3, within=0.3)


@pytest.mark.parametrize("name", ["stereo.wav", "stereo.flac"])
def test_sound_on_one_channel_is_kept(tmp_path, name):
    soundfile.write(tmp_path / name, np.column_stack([0 * TONE, TONE]), RATE)
    assert np.allclose(read_audio(tmp_path / name, RATE), TONE, atol=1e-4)


@given(st.lists(st.integers(0, 50), max_size=8), st.integers(1, 60))
def test_blocks_hold_every_sample_once(sizes, block_size):
    samples = np.arange(sum(sizes), dtype=np.float32)
    chunks = np.split(samples[:, None], np.cumsum(sizes, dtype=int))
    blocks = list(AudioFile(1, 0, {}, iter(chunks)).blocks(block_size))
    assert [value for block in blocks for value in block] == list(samples)
    assert all(len(block) == block_size for block in blocks[:-1])


def test_every_recorder_file_is_read_in_full(shared):
    with (shared / "recorder-files/files.csv").open() as table:
        for row in csv.DictReader(table):
            seconds = len(read_audio(shared / "recorder-files" / row["path"], 24_000)) / 24_000
            assert seconds == pytest.approx(float(row["seconds"] or 0.01), abs=0.1), row["path"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"not audio" * 50, "cannot be read as audio"),
        (b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0" + bytes(16), "cannot be read as audio"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.wav: {cause}"):
        read_audio(tmp_path / "bad.wav", RATE)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.m4a", "a.opus"])
def test_a_damaged_file_is_read_or_refused_and_never_crashes(wav, name):
    path = encode(wav, name, "-t", "2.5")
    whole, rng, outcomes = np.fromfile(path, np.uint8), np.random.default_rng(0), set()
    for _ in range(30):
        data = whole[: rng.integers(1, 2 * len(whole))].copy()
        data[rng.integers(0, min(len(data), rng.choice([60, len(data)])), 3)] = rng.integers(0, 256, 3)
        data.tofile(path)
        try:
            outcomes.add(read_audio(path, RATE).dtype.name)
        except InputError:
            outcomes.add("refused")
    assert "float32" in outcomes


def test_a_pipe_is_refused_instead_of_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.wav")
    with pytest.raises(InputError, match="not a file"), open_audio(tmp_path / "pipe.wav"):
        pass


def test_a_walk_skips_litter_and_survives_a_loop_of_links(tmp_path):
    for name in ["b/2.WAV", "b/._2.WAV", "a.flac", "CONFIG.TXT", ".Trashes/3.wav"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert list(find_audio(tmp_path, pytest.fail)) == [tmp_path / "a.flac", tmp_path / "b/2.WAV"]


@pytest.mark.parametrize("name", ["a.flac", "a.ogg", "a.opus"])
def test_a_damaged_stretch_is_reported_and_later_sounds_keep_their_times(tmp_path, name):
    samples = np.random.default_rng(0).normal(0, 0.01, 12 * RATE)
    samples[10 * RATE : 11 * RATE] += TONE[:RATE]
    soundfile.write(tmp_path / "a.wav", samples, RATE)
    path = encode(tmp_path / "a.wav", name)
    data = np.fromfile(path, np.uint8)
    data[len(data) * 3 // 10 : len(data) // 2] = 0
    data.tofile(path)
    with open_audio(path) as audio:
        (whole,) = audio.blocks(20)
    ((start_s, end_s),) = audio.holes
    assert 2 < start_s < 5 < end_s < 8
    assert (abs(whole) > 0.3).argmax() / RATE == pytest.approx(10, abs=0.01)
    assert (abs(read_span(path, 9, 11, RATE)) > 0.3).argmax() / RATE == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("name", ["a.MOV", "a.mkv", "a.avi"])
def test_a_films_sound_is_found_and_read(wav, name):
    path = encode(wav, name, "-f", "lavfi", "-i", "color=s=16x16:r=1:d=4", "-c:v", "mjpeg")
    assert path in find_audio(wav.parent, pytest.fail)
    assert_is_the_tone(path)


def test_of_two_tracks_the_default_is_taken(wav):
    tracks = "-f lavfi -i anullsrc=d=4 -map 1 -map 0 -disposition:a:0 0 -disposition:a:1 default"
    assert_is_the_tone(encode(wav, "a.mkv", *tracks.split()))


def test_sound_that_begins_after_its_picture_keeps_its_place(wav):
    late = "-itsoffset -2 -f lavfi -i color=s=16x16:r=1:d=4 -c:v mjpeg -c:a flac -fps_mode passthrough"
    with open_audio(encode(wav, "a.mkv", *late.split())) as audio:
        (whole,) = audio.blocks(20)
    assert ((abs(whole) > 0.3).argmax() / RATE, audio.holes) == (pytest.approx(2, abs=0.01), [])
