import pytest

from birdwatchd.errors import UsageError
from birdwatchd.station.config.settings import load_settings
from birdwatchd.store.files import DATABASE_NAME
from birdwatchd.web.access import OWN_SCRIPT, TRIES


def judge(client, garden, **headers):
    reply = client.post("/verdict", data={"id": garden.wren, "verdict": "wrong"}, headers=headers)
    assert (garden.row(garden.wren).verdict == "wrong") == (reply.status_code < 400)
    return reply.status_code


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.com", "Sec-Fetch-Site": "cross-site"},
        {"Origin": "http://localhost:3000", "Sec-Fetch-Site": "same-site"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Origin": "http://rebound.example.com", "Host": "rebound.example.com", OWN_SCRIPT: "1"},
        {"Origin": "https://birds.example.com", "Sec-Fetch-Site": "same-origin"},  # through a proxy
        {"X-Forwarded-For": "192.0.2.7"},
    ],
)
def test_no_other_site_and_nobody_behind_a_proxy_changes_anything(client, garden, headers):
    assert judge(client, garden, **headers) == 403
    assert client.post("/learning", data={"task": "learn"}, headers=headers).status_code == 403
    assert judge(client, garden, Origin="http://localhost") == 303


def test_no_other_site_is_allowed_to_send_the_pages_own_header(client):
    reply = client.options("/verdict", headers={"Origin": "https://example.com"})
    assert not any(name.startswith("Access-Control") for name, _ in reply.headers)


def test_beyond_loopback_a_page_without_a_password_is_shown_and_changes_nothing(garden):
    client = garden.app(host="0.0.0.0").test_client()
    assert client.get("/").status_code == 200
    client.post("/sign-in", data={"password": ""})
    assert judge(client, garden) == 403


def test_a_password_lets_in_only_the_browser_that_gave_it_and_only_from_the_page(garden):
    app = garden.app(host="0.0.0.0", password="open")
    client, stranger = app.test_client(), app.test_client()
    assert judge(client, garden) == 401
    client.post("/sign-in", data={"password": "open"})
    assert judge(stranger, garden) == 401
    assert judge(client, garden, Origin="http://example.com") == 403
    assert judge(client, garden) == 303


def test_a_stations_password_comes_from_its_file_and_a_missing_one_stops_the_start(tmp_path):
    (config := tmp_path / "config.yaml").write_text("web: {host: 0.0.0.0, password_file: secret}")
    with pytest.raises(UsageError, match="web: password_file: cannot read"):
        load_settings(config)
    (tmp_path / "secret").write_text("open sesame\r\n")
    assert load_settings(config).page.password == "open sesame"


def test_guessing_is_cut_short(garden):
    client = garden.app(password="open").test_client()
    tries = [client.post("/sign-in", data={"password": one}).status_code for one in ["x"] * TRIES + ["open"]]
    assert tries == [403] * TRIES + [429]


@pytest.mark.parametrize("path", ["/", "/metrics", "/live"])
def test_only_local_names_are_answered(client, path):
    for host in ("raspberrypi.local:8080", "192.0.2.7", "[::1]:8080", "localhost"):
        assert client.get(path, headers={"Host": host}).status_code == 200
    refusal = client.get(path, headers={"Host": "rebound.example.com"})
    assert refusal.status_code == 403 and "garden" not in refusal.text


def test_nothing_else_can_be_read(client):
    for path in (f"/clips/../{DATABASE_NAME}", f"/clips/{'-' * 36}.wav", "/static/../server.py"):
        assert client.get(path).status_code == 404
