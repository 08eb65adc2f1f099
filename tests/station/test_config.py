import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdwatchd.errors import UsageError
from birdwatchd.models.species import Target
from birdwatchd.station.config.schema import load_config

EXAMPLE = Path(__file__).parents[2] / "config" / "birdwatchd.yaml"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def load(text, encoding="utf-8"):
        path = tmp_path_factory.getbasetemp() / "c.yaml"
        path.write_bytes(text.encode(encoding))
        return load_config(path)

    return load


def test_the_example_keeps_and_sends_nothing_and_works_with_every_line_switched_on(load, model):
    plain = load_config(EXAMPLE)
    assert (plain.mqtt, plain.clips, plain.web, plain.scope(model).targets) == (None,) * 4
    full = load(re.sub(r"(?m)^( *)# ", r"\1", EXAMPLE.read_text()))
    assert full.scope(model).targets[:2] == (Target("Erithacus rubecula"), Target("Turdus merula", 0.9))
    assert (full.mqtt.address, full.mqtt.birdnet_go) == (("homeassistant.local", 1883), None)


def test_text_is_read_as_typed_and_not_as_yaml_would_guess(load):
    config = load("station: no\nmqtt: {username: 1e3, password: 0123, tls: Yes}\nsources: {device: 2}")
    assert (config.station, config.mqtt.username, config.mqtt.password) == ("no", "1e3", "0123")
    assert (config.mqtt.address, config.sources[0].device) == (("127.0.0.1", 8883), "2")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_with_loosely_typed_keys_reads_the_same(load, model, encoding):
    typed = '---\r\nStation: "Bjørk"\r\n\r\nCooldown-S: "20"\r\ntargets:\r\n-\r\n-   EUROPEAN  robin \r\n'
    config = load(typed, encoding)
    assert (config.station, config.cooldown_s, list(config.rules(model))) == (
        "Bjørk",
        20,
        [model.find("Erithacus rubecula")],
    )


def test_paths_are_relative_to_the_file(load, tmp_path_factory):
    assert load("state_dir: here").state_dir == tmp_path_factory.getbasetemp() / "here"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("station: a\nmqtt:\n  hots: x", "c.yaml:3:3: unknown key 'hots'. Did you mean `host`?"),
        (
            "targets:\n  - Wren\n",
            "c.yaml:2:5: the model has no species 'Wren'. Did you mean 'Eurasian",
        ),
        ("targets: [European Robin, erithacus rubecula]", "1:27: European Robin is a target twice"),
        ("targets: []", "the list is empty"),
        ("targets: {species: x, min_confidence: 90}", "1:39: min_confidence: expected a number <= 1"),
        ("targets: {species: x, min_confidence: 1, threshold: 2}", "not both"),
        ("cooldown_s: 1,5", "1:13: cooldown_s: expected a number"),
        ("keep_detections: 500.000", "1:18: keep_detections: a point may mark thousands"),
        ("keep_detections: 1.000.000", "in plain digits"),
        ("clips: {quota_mb: 2.500}", "a point may mark thousands"),
        ("record: everything", "expected all or targets"),
        ("sources: {device: a, channel: 0}", "channel: expected a whole number >= 1"),
        ("cooldown_s: nan", "cooldown_s: expected a number"),
        ("cooldown_s: 1\ncooldown_s: 2", "2:1: `cooldown_s` is given twice"),
        ("station: a/#", "`station` goes into MQTT topics"),
        ("sources: [{device: a}, {device: b}]", "a `name` of its own"),
        ("sources: [{device: a, file: b}]", "1:11: sources: give exactly one"),
        ("sources: [{url: 'file:///a'}]", "must start with rtsp://"),
        ("mqtt: {host: 'a:1883'}", "bare name"),
        ("mqtt: {port: 70000}", "<= 65535"),
        ("mqtt:\n  tls:\n", "write `tls: true` or `tls: false`"),
        ("mqtt:\n\thost: a", "2:1: not valid YAML"),
        ("station:\xa0a\ncooldown_s: 1", "no-break spaces"),
        ("listen: sunrise to 9:00", "need `location`"),
        ("listen: 4am to 9am", "1:9: listen: '4am' is not a time"),
        ("timezone: Mars/Olympus", "`timezone` must be a name"),
        ("[" * 5000, "nested too deeply"),
        ("#" * 300_000, "256 KB at most"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_gets_its_place_and_its_cause(load, model, text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load(text).rules(model)


@pytest.mark.parametrize(
    "line",
    [
        "password: *s3cret",
        "password: !s3cret",
        "password: s3cret: x",
        'password: "s3cret',
        "password:s3cret: x",
        "password: [s3cret]",
        "host: mqtt://a:s3cret@b",
        "port: s3cret",
        "password: !s3cret!x y",
    ],
)
def test_no_message_repeats_a_password(load, line):
    with pytest.raises(UsageError) as raised:
        load(f"mqtt:\n  username: a\n  {line}\n")
    assert "s3cret" not in str(raised.value)


@given(st.data())
def test_any_edit_of_the_example_gives_settings_or_a_message(load, data):
    text = re.sub(r"(?m)^( *)# |^ *##.*\n", r"\1", EXAMPLE.read_text())
    at = data.draw(st.integers(0, len(text)))
    edit = data.draw(st.text(":-[]{}&*!|>\"'\\\n\t #~0x\0", max_size=4))
    with suppress(UsageError):
        assert load(text[:at] + edit + text[at + data.draw(st.integers(0, 20)) :]).sources
