"""Why a request failed, in words that quote nothing: libraries' messages hold the URL, and so its token."""

import os
import socket
import ssl
from http import HTTPStatus


def cause_of_status(status: int) -> str:
    phrase = next((known.phrase for known in HTTPStatus if known == status), "")
    advice = {3: ": give the address that it redirects to"}.get(status // 100, "")
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        advice = ": check the token or the password"
    return f"the server answered {status} {phrase}".strip() + advice


def cause_of(error: BaseException) -> str:
    link: BaseException | None = error
    while link:
        if isinstance(link, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({link.verify_message.partition(',')[0]})"
        if isinstance(link, ssl.SSLError):
            return "no encrypted connection could be made: is the URL's scheme right?"
        if isinstance(link, socket.gaierror):
            return "its host name cannot be looked up: is it right, and is the network up?"
        if isinstance(link, TimeoutError):
            return "no answer in time"
        if isinstance(link, OSError) and isinstance(link.errno, int):
            return os.strerror(link.errno)
        error, link = link, link.__cause__ or link.__context__
    return type(error).__name__
