"""An HTTP server that an output sends to."""

import logging
import re
import ssl
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests

from birdwatchd import __version__
from birdwatchd.errors import UsageError
from birdwatchd.outputs.causes import cause_of, cause_of_status
from birdwatchd.outputs.output import OutputError, RefusedError
from birdwatchd.urls import AMBIGUOUS_LOGIN, encode_login, login_is_ambiguous

TIMEOUTS_S = (10, 30)  # to connect, and for each part of the answer
MAX_ANSWER_BYTES = 1 << 16
# These object to one message. Any other failure, such as a wrong token, would meet the next as well.
REFUSALS = (400, 409, 413, 415, 422)
MAX_CRASHES = 5  # in a row; then the message may be what crashes the server, and others go ahead

logging.getLogger("urllib3").propagate = False  # its warnings quote the URL


class RefusalError(RefusedError):
    def __init__(self, status: int) -> None:
        super().__init__(cause_of_status(status))
        self.status = status


class Server:
    def __init__(self, url: str, ca_file: Path | None = None, token: str = "") -> None:
        """Raises UsageError."""
        self._url = encode_login(url)
        self._hint = f"; {AMBIGUOUS_LOGIN}" if login_is_ambiguous(url) else ""
        try:
            if not re.match("https?://", self._url, re.IGNORECASE):
                raise ValueError
            requests.Request("POST", self._url).prepare()
        except ValueError:
            raise UsageError("`url` must be an address that starts with https:// or http://") from None
        if ca_file and not ca_file.is_file():
            raise UsageError(f"there is no file {ca_file}")
        if not (token.isascii() and token.isprintable()):
            raise UsageError("the token must be plain ASCII text")
        self._authorities = str(ca_file or ssl.get_default_verify_paths().cafile or "")
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"birdwatchd/{__version__}"
        if token:
            self._session.headers["Authorization"] = f"Bearer {token}"
        self._crashes = 0

    def request(self, method: str, path: str = "", **content: Any) -> bytes:
        """The start of the answer. Raises OutputError unless the server took the request."""
        try:
            with self._session.request(
                method,
                self._url + path,
                timeout=TIMEOUTS_S,
                verify=self._authorities or True,
                allow_redirects=False,  # a redirected POST arrives as a GET, without its content
                stream=True,
                **content,
            ) as response:
                status, answer = response.status_code, b""
                for part in response.iter_content(MAX_ANSWER_BYTES):
                    if len(answer := answer + part) > MAX_ANSWER_BYTES:
                        break
        except (OSError, ValueError) as error:
            raise OutputError(cause_of(error) + self._hint) from None
        self._crashes = self._crashes + 1 if status == HTTPStatus.INTERNAL_SERVER_ERROR else 0
        if status in REFUSALS or self._crashes == MAX_CRASHES:
            self._crashes = 0
            raise RefusalError(status)
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            raise OutputError(cause_of_status(status) + self._hint)
        return answer
