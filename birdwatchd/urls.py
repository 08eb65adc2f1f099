"""URLs as people type them, with a password pasted in as it is."""

import re
from urllib.parse import quote, unquote_to_bytes

AMBIGUOUS_LOGIN = "if the URL's password holds a / or a ?, encode them as %2F and %3F"

_HOST = r"(?:\[[\w:.%]+\]|[\w.-]+)(?::\d{1,5})?(?=[/?#]|$)"
_STANDARD = re.compile(rf"(?:([^/?#]*)@)?({_HOST}(?:[^#]*|[^#]*#[^@]*))")
_RAW_PASSWORD = re.compile(rf"([^/?#]*:.*?)@({_HOST}[^@]*|{_HOST}[^?@]*\?[^?]*=.*)")


def encode_login(url: str) -> str:
    """The URL with its user name and password percent-encoded, whether or not they were.

    A URL that is valid as it stands keeps its meaning, so that no password goes to a host in its path.
    """
    scheme, _, rest = url.strip().partition("://")
    parts = _STANDARD.fullmatch(rest) or _RAW_PASSWORD.fullmatch(rest)
    if not parts or parts[1] is None:
        return url.strip()
    return f"{scheme}://{quote(unquote_to_bytes(parts[1]), safe=':')}@{parts[2]}"


def login_is_ambiguous(url: str) -> bool:
    """As in rtsp://admin:1234/x@camera, which may name the host `admin` or the host `camera`."""
    return bool(re.match(r"\w+://[^/?#]*:[^/?#]*[/?].*@", encode_login(url)))
