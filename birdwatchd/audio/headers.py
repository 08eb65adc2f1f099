"""What a recorder wrote into its file: when, where, and which recorder it was."""

import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from birdwatchd.audio import riff
from birdwatchd.audio.stamps import parse_stamp
from birdwatchd.place import Location

_MAX_TEXT_BYTES = 1 << 16
_BEXT_ORIGINATOR, _BEXT_START = slice(256, 288), slice(320, 338)
_AUDIOMOTH_START = re.compile(r"Recorded at ([\d:.]+) (\d\d)/(\d\d)/(\d{4}) \((UTC[^)]*)\)")
_SERIAL = re.compile(r"(?:AudioMoth |during deployment |S#)([0-9A-Z]{8,})")


class Header(NamedTuple):
    comment: str = ""
    guano: Mapping[str, str] = {}
    created: str = ""  # a Broadcast WAV's date and time, or a phone's. An editor may have put its own there.

    @property
    def start(self) -> datetime | None:
        """From GUANO or an AudioMoth's comment: the first that states a zone, if one does."""
        starts = [parse_stamp(self.guano.get("Timestamp", ""))]
        if match := _AUDIOMOTH_START.search(self.comment):
            starts.append(parse_stamp("{3}-{2}-{1}T{0}{4}".format(*match.groups())))
        return min(filter(None, starts), key=lambda start: start.tzinfo is None, default=None)

    @property
    def position(self) -> Location | None:
        """A recorder whose position was never set writes zeros."""
        try:
            position = Location.from_text(self.guano.get("Loc Position", ""))
        except ValueError:
            return None
        return None if position == Location(0, 0) else position

    @property
    def recorder(self) -> str:
        """Its serial number, or nothing."""
        serials = sorted(_SERIAL.finditer(self.comment), key=lambda match: "deployment" in match[0])
        return self.guano.get("Serial") or (serials[0][1] if serials else "")

    @property
    def triggered(self) -> bool:
        return "AudioMoth" in self.comment and bool(re.search("threshold|trigger", self.comment))


def read_header(path: Path, tags: Mapping[str, str] = {}) -> Header:
    """From a WAV file's chunks, or else from the `tags` that FFmpeg found."""
    texts = dict.fromkeys([b"guan", b"LIST", b"bext"], b"")
    with path.open("rb") as file:
        if not riff.is_wav(file):
            return _from_tags(tags)
        for chunk in riff.chunks(file):
            if chunk.name in texts and len(texts[chunk.name]) < _MAX_TEXT_BYTES:
                file.seek(chunk.start)
                texts[chunk.name] += file.read(min(chunk.size, _MAX_TEXT_BYTES))
    fields = (line.partition(":") for line in texts[b"guan"].decode(errors="replace").splitlines())
    guano = {key.strip(): value.strip(" \t\0") for key, _, value in fields}
    bext = texts[b"bext"].decode("latin-1")
    start = bext[_BEXT_START]
    return Header(
        f"{texts[b'LIST'].decode('latin-1')} {bext[_BEXT_ORIGINATOR]}", guano, f"{start[:10]} {start[10:]}"
    )


def _from_tags(tags: Mapping[str, str]) -> Header:
    # FFmpeg carries a Broadcast WAV's start over in these two. An MP4's own `creation_time` may be its end.
    broadcast = f"{tags.get('date', '')} {tags.get('creation_time', '')}"
    created = tags.get("com.apple.quicktime.creationdate") or (broadcast if len(broadcast) == 19 else "")
    comment = " ".join(tags.get(key, "") for key in ("comment", "description", "artist"))
    return Header(comment, {}, created)
