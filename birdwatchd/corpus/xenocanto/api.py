"""A client for version 3 of xeno-canto's API: one request at a time, and slower when asked."""

import http.client
import io
import logging
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from birdwatchd import __version__
from birdwatchd.cells import printable
from birdwatchd.errors import BirdwatchError, InputError, UsageError

log = logging.getLogger(__name__)

API_URL = "https://xeno-canto.org/api/3/recordings"
INTERVAL_S = 1.0
MAX_PAGES, PER_PAGE = 10, 500
MAX_BYTES = 200_000_000
_ATTEMPTS = 5
_MAX_WAIT_S = 600
_TIMEOUT_S = 60
_TRY_AGAIN = {429, 500, 502, 503, 504}


class Entry(msgspec.Struct, frozen=True):
    """A recording, under the API's own field names."""

    id: int
    gen: str
    sp: str
    en: str | None = ""
    rec: str | None = ""
    type: str | None = ""
    url: str | None = ""
    file: str | None = ""  # empty for species at risk from trapping
    file_name: str | None = msgspec.field(default="", name="file-name")
    lic: str | None = ""
    q: str | None = ""
    length: str | None = ""
    also: tuple[str, ...] | None = ()
    status: str | None = ""  # identified, questioned or unidentified

    @property
    def species(self) -> str:
        return f"{self.gen} {self.sp}"


class _Page(msgspec.Struct, rename="camel"):
    num_pages: int
    recordings: list[Entry]


class _Failure(msgspec.Struct):
    error: str | dict[str, Any]
    message: str = ""


def _reason(body: bytes) -> str:
    try:
        failure = msgspec.json.decode(body, type=_Failure)
    except msgspec.DecodeError:
        return ""
    return (
        str(failure.error.get("message", ""))
        if isinstance(failure.error, dict)
        else failure.message or failure.error
    )


class Client:
    """Its errors never hold the key, although the key travels in the address."""

    def __init__(self, key: str, url: str) -> None:
        if not url.startswith(("https://", "http://")):
            raise UsageError("the API's address must start with https:// or http://")
        self._key, self._url = key, url
        self._next_request = 0.0

    def search(self, query: str) -> list[Entry]:
        entries: list[Entry] = []
        for number in range(1, MAX_PAGES + 1):
            values = {"query": query, "per_page": PER_PAGE, "page": number, "key": self._key}
            body = io.BytesIO()
            self._get(f"{self._url}?{urllib.parse.urlencode(values)}", body, refusal=UsageError)
            try:
                page = msgspec.json.decode(body.getvalue(), type=_Page, strict=False)
            except msgspec.DecodeError as error:
                reason = self._scrub(_reason(body.getvalue()) or error)
                raise BirdwatchError(f"xeno-canto's reply is not a list of recordings: {reason}") from None
            entries += page.recordings
            if number >= page.num_pages or not page.recordings:
                break
        return entries

    def download(self, entry: Entry, path: Path) -> None:
        """Raises InputError if this recording cannot be had, and BirdwatchError if the service is down."""
        url = urllib.parse.urljoin(self._url, entry.file)
        if not url.startswith(("https://", "http://")):
            raise InputError("its file is not at a web address")
        with path.open("wb") as file:
            self._get(url, file, refusal=InputError)

    def _scrub(self, text: object) -> str:
        for spelling in (self._key, urllib.parse.quote_plus(self._key)):
            text = str(text).replace(spelling, "***")
        return printable(str(text)[:300])

    def _get(self, url: str, target: BinaryIO, refusal: type[BirdwatchError]) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            time.sleep(max(0, self._next_request - time.monotonic()))
            wait_s = INTERVAL_S * 2**attempt
            try:
                _copy(url, target)
                return
            except urllib.error.HTTPError as error:
                with error:
                    problem = self._scrub(
                        f"HTTP {error.code}, {_reason(error.read(1 << 16)) or error.reason}"
                    )
                if error.code not in _TRY_AGAIN:
                    raise refusal(f"xeno-canto refused: {problem}") from None
                if (asked := error.headers.get("Retry-After", "")).isdecimal():
                    wait_s = max(wait_s, int(asked))
            except (http.client.InvalidURL, ValueError) as error:
                raise refusal(f"not a valid address: {self._scrub(error)}") from None
            except (OSError, http.client.HTTPException) as error:
                problem = self._scrub(getattr(error, "reason", error))
            finally:
                self._next_request = time.monotonic() + INTERVAL_S
            if attempt == _ATTEMPTS or wait_s > _MAX_WAIT_S:
                break
            log.info("%s; trying again in %.0f s", problem, wait_s)
            self._next_request = time.monotonic() + wait_s
        raise BirdwatchError(f"the download failed: {problem}. Run the same command later to resume")


def _copy(url: str, target: BinaryIO) -> None:
    target.seek(0)
    target.truncate()
    request = urllib.request.Request(url, headers={"User-Agent": f"birdwatchd/{__version__}"})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as reply:
        while data := reply.read(1 << 16):
            target.write(data)
            if target.tell() + (reply.length or 0) > MAX_BYTES:
                raise InputError(f"it is larger than {MAX_BYTES // 1_000_000} MB")
        if reply.length:
            raise ConnectionError("the connection closed early")
