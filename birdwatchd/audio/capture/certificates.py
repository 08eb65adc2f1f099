"""An encrypted stream's certificate. FFmpeg verifies it, but tells no cause when it refuses one."""

import socket
import ssl
from typing import Any
from urllib.parse import urlsplit

from birdwatchd.audio.capture.wire import SourceError

TLS_PORTS = {"https": 443, "rtsps": 322}
TIMEOUT_S = 5
_OUT_OF_DATE = (9, 10)  # OpenSSL's codes for "not yet valid" and "expired"


def _context(ca_file: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file or None)
    except ssl.SSLError:
        raise SourceError(f"{ca_file} holds no certificate in PEM form") from None
    except OSError as error:
        raise SourceError(f"cannot read {ca_file}: {error.strerror}") from None
    context.verify_flags = (
        ssl.VERIFY_X509_PARTIAL_CHAIN
    )  # the server's own certificate may be the one trusted
    return context


def _shake_hands(url: str, context: ssl.SSLContext) -> tuple[bytes, dict[str, Any]]:
    """The server's certificate, as it was sent and as fields."""
    parts = urlsplit(url)
    with (
        socket.create_connection((parts.hostname, parts.port or TLS_PORTS[parts.scheme]), TIMEOUT_S) as plain,
        context.wrap_socket(plain, server_hostname=parts.hostname) as connection,
    ):
        return connection.getpeercert(binary_form=True) or b"", connection.getpeercert() or {}


def _own_name(url: str, ca_file: str) -> str | None:
    """The name in the server's certificate, if that very certificate is in `ca_file`.

    A camera makes its certificate before it has an address, so the two seldom agree.
    """
    context = _context(ca_file)
    context.check_hostname = False
    try:
        sent, fields = _shake_hands(url, context)
    except (OSError, ValueError):
        return None
    with open(ca_file, errors="replace") as file:  # noqa: PTH123
        if "".join(ssl.DER_cert_to_PEM_cert(sent).split()) not in "".join(file.read().split()):
            return None
    names = [name for kind, name in fields.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    names += [name for part in fields["subject"] for kind, name in part if kind == "commonName"]
    return names[0] if names else None


def tls_options(url: str, ca_file: str) -> dict[str, str]:
    # The FFmpeg inside the wheel does not know where this system keeps its authorities.
    options: dict[str, str | None] = {
        "tls_verify": "1",
        "ca_file": ca_file or ssl.get_default_verify_paths().cafile,
    }
    if ca_file and url.partition(":")[0] in TLS_PORTS:
        options["verifyhost"] = _own_name(url, ca_file)
    return {key: value for key, value in options.items() if value}


def why_refused(url: str, ca_file: str) -> str | None:
    """What is wrong with the stream's encryption, if anything is."""
    if url.partition(":")[0] not in TLS_PORTS:
        return None
    context = _context(ca_file)
    context.check_hostname = not (ca_file and _own_name(url, ca_file))
    try:
        _shake_hands(url, context)
    except ssl.SSLCertVerificationError as error:
        cause = error.verify_message.partition(",")[0]  # the rest quotes the URL's host
        advice = (
            "renew it, or set this computer's clock"
            if error.verify_code in _OUT_OF_DATE
            else "if it is the camera's own, save it in a file and give that as the source's `ca_file`"
        )
        return f"its certificate is not trusted ({cause}): {advice}"
    except ssl.SSLError:
        return "it does not speak TLS on that port: is the URL's scheme right?"
    except (OSError, ValueError):
        pass
    return None
