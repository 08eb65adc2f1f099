"""Where and when birds are listened for."""

import re
from datetime import date
from typing import Annotated, Self

import msgspec

WEEKS = 48  # BirdNET's year: four to a month

_COORDINATE = r"([+-]?\d{1,3}(?:[.,]\d+)??)\s*°?\s*([%s])?"
_PAIR = re.compile(rf"\(?\s*{_COORDINATE % 'NS'}\s*[,;\s]\s*{_COORDINATE % 'EW'}\s*\)?", re.IGNORECASE)


class Location(msgspec.Struct, frozen=True):
    latitude: Annotated[float, msgspec.Meta(ge=-90, le=90)]
    longitude: Annotated[float, msgspec.Meta(ge=-180, le=180)]

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Degrees, as in `46.5,6.0`, `33.9S 151.2E` or `46,5; 6,0`. Raises ValueError."""
        text = text.strip().replace("\N{MINUS SIGN}", "-")
        pair = _PAIR.fullmatch(text)
        if not pair or re.fullmatch(r"[^,;\s]*,[^,;\s]*,[^,;\s]*", text):  # 46,5,6 reads in two ways
            raise ValueError("write latitude and longitude in degrees, as in 46.5,6.0 or -33.9,151.2")
        latitude, longitude = (
            -abs(degrees) if (side or "").upper() in ("S", "W") else degrees
            for number, side in (pair.group(1, 2), pair.group(3, 4))
            for degrees in [float(number.replace(",", "."))]
        )
        if abs(latitude) > 90 or abs(longitude) > 180:
            raise ValueError("the latitude comes first, from -90 to 90, then the longitude, from -180 to 180")
        return cls(latitude, longitude)


def week_of(day: date) -> int:
    """From 1 to WEEKS. A month's fourth week runs to its end."""
    return 4 * (day.month - 1) + min((day.day - 1) // 7, 3) + 1
