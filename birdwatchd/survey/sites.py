"""Where a recording was made, as far as its recorder or its card can tell."""

import re
from pathlib import Path

from birdwatchd.cells import printable

# As in S4A03895_20270412_053000.wav. A phone puts the same word before every recording.
_RECORDER_IN_NAME = re.compile(
    r"(?!(?:REC|RECORDING|AUD|AUDIO|VID|IMG|MOV|PXL|WAV)_)([A-Z0-9][A-Z0-9-]{1,15})_(?:[01+]+_+)?\d{8}[_$T]\d{6}"
)
# The folders that recorders make on a card, and those that are named by date.
_NO_PLACE = re.compile(
    r"Data(?:_AC)?|DCIM|\d{3}[A-Z_]{5}|STEREO|FOLDER_?\d\d|(?:19|20)\d\d(?:[-_.]?\d\d){0,2}|\d\d"
)


def recorder_in_name(file: str) -> str:
    match = _RECORDER_IN_NAME.match(Path(file).name)
    return match[1] if match else ""


def card_of(file: str) -> Path:
    """The nearest folder whose name may be that of a place."""
    folder = Path(file).absolute().parent.resolve()
    for one in (folder, *folder.parents):
        if not _NO_PLACE.fullmatch(one.name) or one.is_mount():
            return one if one.name else folder
    return folder


def card_name(card: Path) -> str:
    return printable(card.name) or "card"


def is_same_place(card: Path, other: Path) -> bool:
    """As 2027-04/wood and 2027-05/wood are."""
    own, others = ([part for part in one.parts if not _NO_PLACE.fullmatch(part)] for one in (card, other))
    return own == others
