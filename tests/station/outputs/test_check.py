"""`birdwatchd check` tries each output, and shows no secret whatever is wrong."""

import pytest
import soundfile
import yaml

from birdwatchd.cli.main import main
from tests.station.servers import TOKEN


@pytest.fixture
def check(tmp_path, capsys, caplog):
    def check(**settings):
        soundfile.write(tmp_path / "a.wav", [0.0] * 4800, 48_000)
        settings |= {"station": "wood", "state_dir": "state", "sources": [{"file": "a.wav"}]}
        (tmp_path / "c.yaml").write_text(yaml.safe_dump(settings))
        status = main(["check", "-c", str(tmp_path / "c.yaml")])
        printed = "".join(capsys.readouterr()) + caplog.text
        assert "s3cret" not in printed
        return status, printed

    return check


def test_check_reaches_each_output(check, ntfy, receiver, birdnet_path):
    station = {"model": str(birdnet_path), "location": "46.5,6.0"}
    status, printed = check(
        notify=ntfy.url, webhook=receiver.webhook, birdweather=receiver.birdweather, **station
    )
    assert status == 0, printed
    assert (ntfy.titles(), receiver.objects("hook")) == (
        ["A test from wood"],
        [{"test": True, "station": "wood"}],
    )
    assert [one.path.rpartition("/")[2] for one in receiver.requests("stations")] == ["stats"]
    assert "its sound and the position 46.4" in printed or "its sound and the position 46.5" in printed


def test_check_names_the_cause_for_each_output_that_fails(check, ntfy, receiver):
    wrong = [ntfy.url[:-1] + "1", f"nosuch://{ntfy.address}/{TOKEN}"]
    status, printed = check(notify=wrong, webhook=receiver.webhook["url"].replace("http", "https"))
    assert status == 1
    assert "FAIL  notify-ntfy: the server answered 401 Unauthorized: check the token" in printed
    assert "FAIL  notify-nosuch: Apprise cannot use this URL" in printed
    assert "FAIL  webhook: no encrypted connection" in printed


@pytest.mark.parametrize(
    "settings",
    [
        {"notify": TOKEN},
        {"notify": {"url_file": f"tgram://{TOKEN}/1"}},
        {"notify": {"url": f"tgram://{TOKEN}/1", "events": "everything"}},
        {"notify": [{f"tgram://{TOKEN}/1": None}]},
        {"webhook": f"ftp://me:{TOKEN}@127.0.0.1"},
        {"webhook": {"url": f"http://[{TOKEN}"}},
        {"birdweather": TOKEN},
    ],
)
def test_a_mistake_in_the_settings_is_told_without_the_secret(check, settings):
    status, printed = check(**settings)
    assert (status, next(iter(settings)) in printed or "c.yaml:" in printed) == (2, True)
