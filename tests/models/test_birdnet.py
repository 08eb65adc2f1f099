"""`birdwatchd model birdnet`, and what it makes, against BirdNET's own files in LiteRT."""

import http.server
import json
import resource
import shutil
import subprocess
import sys
import threading
import zipfile
from contextlib import contextmanager

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from birdwatchd.detection.engine import Engine
from birdwatchd.errors import UsageError
from birdwatchd.models.bundle import read_card
from birdwatchd.models.model import BUNDLED, load_model
from birdwatchd.place import Location
from birdwatchd.station.config.settings import load_settings
from tests.conftest import ROOT
from tests.native.builds import SOURCES
from tests.station.rig import BIRDWATCHD, command

# Prints the peak memory of a command, in KB. A child inherits its parent's, so a bare interpreter stands between.
PEAK = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); print(resource.getrusage(-1)[2])"
JURA = Location(46.5, 6.0)
CLASSIFIER, RANGES, ENGLISH = "*Model_FP32.tflite", "*MData*.tflite", "*V2.4_Labels.txt"


def litert(path, values):
    network = Interpreter(str(path), num_threads=1)
    network.allocate_tensors()
    network.set_tensor(network.get_input_details()[0]["index"], np.array([values], np.float32))
    network.invoke()
    return network.get_tensor(network.get_output_details()[0]["index"])[0]


@pytest.fixture(scope="module")
def original(birdnet_files):
    return lambda pattern: next(birdnet_files.rglob(pattern))


@pytest.fixture(scope="module")
def order(birdnet, original):
    """BirdNET's number of each of the bundle's classes."""
    numbers = {line.partition("_")[0]: n for n, line in enumerate(original(ENGLISH).read_text().splitlines())}
    return [numbers[name] for name in birdnet.birdnet.classes]


def in_fp32(path):
    """The range model as the makers' archive has it: with its constants as they are used."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    graph, kept = model.subgraphs[0], []
    for operator in graph.operators:
        if model.operatorCodes[operator.opcodeIndex].builtinCode != schema.BuiltinOperator.DEQUANTIZE:
            kept.append(operator)
            continue
        narrow, wide = graph.tensors[operator.inputs[0]], graph.tensors[operator.outputs[0]]
        stored = model.buffers[narrow.buffer]
        stored.data = stored.data.view(np.float16).astype(np.float32).view(np.uint8)
        wide.buffer, narrow.buffer = narrow.buffer, 0
    graph.operators, builder = kept, flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@pytest.fixture(scope="module")
def archive(original, tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "BirdNET_v2.4_tflite.zip"
    with zipfile.ZipFile(path, "w") as zipped:
        zipped.write(original(CLASSIFIER), "audio-model.tflite")
        zipped.writestr("meta-model.tflite", in_fp32(original(RANGES)))
        zipped.write(original(ENGLISH), "labels/en_us.txt")
        zipped.writestr(
            "labels/fr.txt", original("*_fr.txt").read_text().replace("\n", "\r\n").encode("utf-8-sig")
        )
    return path


@contextmanager
def serving(body, sent=None, status=200):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:sent])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/BirdNET_v2.4_tflite.zip"
        server.shutdown()


@pytest.mark.parametrize("name", ["nips4b_004", "Strix_uralensis", "S4A03895_20190522_001500"])
def test_the_logits_are_those_of_birdnet(birdnet, original, order, recording, name):
    window = recording(name)[:144_000]
    expected = litert(original(CLASSIFIER), window)[order]
    assert abs(birdnet.birdnet.plain_logits(window) - expected).max() < 0.01


@pytest.mark.parametrize(
    ("place", "week"), [(JURA, 20), (Location(-33.9, 151.2), 1), (Location(40, -83), 48)]
)
def test_the_shares_are_those_of_the_range_model(birdnet, original, order, place, week):
    ranges = birdnet.birdnet.ranges
    expected = litert(original(RANGES), [place.latitude, place.longitude, week])[order]
    found = ranges.shares(place)[week - 1]
    # The FP16 file rounds the constants that encode the place, by as much as a few kilometres.
    assert np.sort(abs(np.delete(found - expected, ranges.night_birds)))[-10] < 0.03
    assert (found[ranges.night_birds] >= expected[ranges.night_birds] - 1e-6).all()


def test_a_place_has_its_own_birds_in_their_seasons(birdnet):
    def present(week):
        return {
            one.common_name
            for one, share in zip(birdnet.species, birdnet.shares(JURA, week), strict=True)
            if share
        }

    assert {"Common Cuckoo", "Tawny Owl", "Boreal Owl", "Eurasian Woodcock"} <= present(20) <= present(None)
    assert {"Common Cuckoo", "European Robin"} & present(2) == {"European Robin"}
    assert not {"Baltimore Oriole", "Gray Wolf"} & present(None)
    assert 200 < len(present(None)) < 350


def test_targets_may_be_named_in_any_language_but_no_dog_is_one(birdnet):
    for name in (
        "tawny  OWL",
        "Strix aluco",
        "Waldkauz",
        "chouette-hulotte",
        "Серая неясыть",
        "モリフクロウ",
    ):
        assert birdnet.find(name, "fr_FR").common_name == "Chouette hulotte"
    assert birdnet.find("Spring Peeper").scientific_name == "Pseudacris crucifer"
    for name in ("Dog", "Human vocal", "Engine"):
        with pytest.raises(UsageError, match="has no species"):
            birdnet.find(name)
    with pytest.raises(UsageError, match="no names in 'tlh', only in af, ar"):
        birdnet.species_in("tlh")


def test_the_card_credits_birdnet_and_the_recordists(birdnet_path):
    card = read_card(birdnet_path)
    assert all(words in card for words in ("Cornell Lab", "Chemnitz", "CC BY-NC-SA 4.0", read_card(BUNDLED)))


def test_the_makers_archive_is_downloaded_and_converted_within_a_small_pis_memory(archive, birdnet, tmp_path):
    with serving(archive.read_bytes()) as url:
        call = [*BIRDWATCHD, "model", "birdnet", "--from", url, "-o", tmp_path / "new.model"]
        done = subprocess.run([sys.executable, "-S", "-c", PEAK, *call], capture_output=True, text=True)
    assert "100%" in done.stderr and int(done.stdout) < 300_000
    assert [path.name for path in tmp_path.iterdir()] == ["new.model"]
    made = load_model(tmp_path / "new.model")
    assert (made.languages, made.species_in("fr")) == (["en_us", "fr"], birdnet.species_in("fr"))
    np.testing.assert_array_equal(made.shares(JURA, 20), birdnet.shares(JURA, 20))


def refused(source, folder, **options):
    """The message. The model that was there must still be, and nothing else."""
    folder.mkdir()
    path = shutil.copy(BUNDLED, folder / "old.model")
    call = [*BIRDWATCHD, "model", "birdnet", "--from", source, "-o", path]
    done = subprocess.run(call, capture_output=True, text=True, **options)
    assert done.returncode in (1, 2) and "Traceback" not in done.stderr
    assert list(folder.iterdir()) == [path] and path.read_bytes() == BUNDLED.read_bytes()
    return done.stderr


@pytest.mark.parametrize(
    ("body", "sent", "status", "message"),
    [
        (bytes(9000), 100, 200, "broke off after 100"),
        (b"", None, 404, "Not Found"),
        (b"<html>", None, 200, "not a whole ZIP"),
    ],
    ids=["cut", "gone", "portal"],
)
def test_a_broken_download_leaves_nothing(tmp_path, body, sent, status, message):
    with serving(body, sent, status) as url:
        assert message in refused(url, tmp_path / "out")


@pytest.mark.parametrize(
    ("pattern", "change", "message"),
    [
        (CLASSIFIER, lambda data: data[:-9] + b"x" + data[-8:], "is damaged, or is not BirdNET 2.4"),
        (RANGES, lambda data: data[:7_000_000] + b"x" + data[7_000_001:], "is not the range model"),
        (RANGES, lambda data: data[:1000], "is not the range model"),
        (ENGLISH, lambda data: b"\n".join(data.splitlines()[::-1]), "is not the 6,522 labels"),
        (ENGLISH, None, "holds neither en_us.txt nor"),
    ],
)
def test_a_wrong_file_leaves_nothing(original, tmp_path, pattern, change, message):
    (source := tmp_path / "source").mkdir()
    for path in map(original, {CLASSIFIER, RANGES, ENGLISH} - {pattern}):
        (source / path.name).symlink_to(path)
    if change:
        (source / original(pattern).name).write_bytes(change(original(pattern).read_bytes()))
    assert message in refused(source, tmp_path / "out")


def test_a_disk_that_takes_no_more_leaves_nothing(archive, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000_000, 20_000_000))

    assert "File too large. Nothing was made." in refused(archive, tmp_path / "out", preexec_fn=limit)


def test_a_file_that_is_no_model_is_not_overwritten(archive, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    assert command("model", "birdnet", "--from", archive, "-o", notes).returncode == 2
    assert notes.read_text() == "mine"


def test_damage_to_the_weights_is_found_when_they_are_read(birdnet_path, tmp_path):
    data = bytearray(birdnet_path.read_bytes())
    with zipfile.ZipFile(birdnet_path) as bundle:
        largest = max(bundle.infolist(), key=lambda member: member.file_size)
    data[largest.header_offset + 5000] ^= 1
    (path := tmp_path / "flipped.model").write_bytes(data)
    with pytest.raises(UsageError, match="damaged"):
        load_model(path).birdnet.plain_logits(np.zeros(144_000, np.float32))


@pytest.mark.parametrize(
    ("answers", "offline"), [("north\n46,5; 6,0\n", False), ("46.5,6\n", True), ("\n", False), ("", False)]
)
def test_a_new_station_gets_birdnet_for_a_location_and_else_the_bundled_model(
    archive, tmp_path, answers, offline
):
    def configure(typed):
        source = tmp_path / "absent.zip" if offline else archive
        call = [ROOT / "scripts" / "configure", tmp_path / "config.yaml", "--from", source]
        return subprocess.run(call, input=typed, capture_output=True, text=True, check=True).stderr

    said, placed = configure(answers), bool(answers.strip())
    settings = load_settings(tmp_path / "config.yaml")
    assert settings.config.location == (JURA if placed else None)
    assert bool(settings.model.birdnet) == (placed and not offline) == ("uses the bundled model" not in said)
    before = (tmp_path / "config.yaml").read_text()
    assert (configure("1,2\n"), (tmp_path / "config.yaml").read_text()) == ("", before)


ON_ARM = """
import json, pathlib, platform, sys
sys.path.insert(0, sys.argv[1])
import numpy as np
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.scope import Scope
from birdwatchd.models.model import load_model
model, samples = load_model(pathlib.Path(sys.argv[2])), np.load(sys.argv[3])
found = [[one.species.common_name, one.confidence] for one in Engine(model, 48000, Scope()).run([samples])]
print(json.dumps([platform.machine(), model.birdnet.plain_logits(samples).tolist(), found]))
"""


def test_a_cortex_a53_gives_the_same_answers(
    arm_python, birdnet_path, birdnet, original, order, recording, tmp_path
):
    shutil.copytree(
        ROOT / "birdwatchd", tmp_path / "birdwatchd", ignore=shutil.ignore_patterns("*.so", "*.model")
    )
    emit = f"import runpy; runpy.run_path('native/build.py')['ffi'].emit_c_code('{tmp_path}/native.c')"
    subprocess.run([sys.executable, "-c", emit], cwd=ROOT, check=True, capture_output=True)
    headers = arm_python.parent / "root" / "usr" / "include"
    includes = [f"-I{next(headers.glob('python3*'))}", "-idirafter", headers, f"-I{ROOT / 'native'}"]
    library = [
        "-shared",
        "-fPIC",
        "-O3",
        "-fno-math-errno",
        "-o",
        tmp_path / "birdwatchd" / "tracks" / "_native.so",
    ]
    subprocess.run(
        ["aarch64-linux-gnu-gcc", *includes, tmp_path / "native.c", *SOURCES, *library, "-lm"], check=True
    )

    np.save(tmp_path / "song.npy", samples := recording("Turdus_philomelos_XC146756")[:144_000])
    printed = subprocess.check_output(
        [arm_python, "-c", ON_ARM, tmp_path, birdnet_path, tmp_path / "song.npy"]
    )
    machine, logits, found = json.loads(printed)
    assert machine == "aarch64"
    assert abs(logits - litert(original(CLASSIFIER), samples)[order]).max() < 0.01
    (here,) = Engine(birdnet, 48000).run([samples])
    assert found == [["Song Thrush", pytest.approx(here.confidence, abs=0.002)]]
