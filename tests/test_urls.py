from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from birdwatchd.urls import encode_login, login_is_ambiguous


@settings(derandomize=True, deadline=None)
@given(st.text("ax1#?/@:&+ !$[é=", min_size=1, max_size=8), st.sampled_from(["", ":554/live", "/a?b=1&c=2"]))
def test_a_password_arrives_whole_or_the_url_is_called_ambiguous(password, rest):
    typed = f"rtsp://admin:{password}@camera.local{rest}"
    parts = urlsplit(encode_login(typed))
    assert (parts.hostname == "camera.local" and unquote(parts.password) == password) or login_is_ambiguous(
        typed
    )
    encoded = f"rtsp://admin:{quote(password, safe=':')}@camera.local{rest}"
    assert encode_login(encoded) == encoded


@pytest.mark.parametrize("password", ["pa#ss", "12#34", "pa/ss", "pa?ss", "/a?b#c@d", "p@ss#", "50%#", "a b"])
def test_the_usual_passwords_need_no_encoding(password):
    assert (
        encode_login(f"rtsp://me:{password}@[::1]:554/a")
        == f"rtsp://me:{quote(password, safe='')}@[::1]:554/a"
    )


@pytest.mark.parametrize(
    "url",
    [
        "http://pi/a@b.org/c",
        "http://pi:8000/live?user=a@b.org",
        "rtsp://me:pw@camera/a@b.org",
        "http://pi/a#b",
    ],
)
def test_a_valid_url_keeps_its_host(url):
    assert encode_login(url) == url
