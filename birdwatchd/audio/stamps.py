"""Dates, times and zones as recorders, phones and other programs spell them."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import PurePath
from typing import NamedTuple

from birdwatchd.errors import UsageError

_YEARS = range(1980, 2100)  # a recorder whose clock was never set says 1970
_FEWEST_DIGITS = 8  # in a date with a time
# Those that mean one thing. IST and CST do not, and WEST may be a place.
_ZONE_HOURS = {
    "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "BST": 1, "JST": 9, "AWST": 8, "ACST": 9.5, "AEST": 10, "AEDT": 11,
    "NZST": 12, "NZDT": 13, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
    "MEZ": 1, "MESZ": 2, "MSK": 3, "SAST": 2, "SGT": 8, "HKT": 8, "KST": 9, "ACDT": 10.5, "BRT": -3, "AKST": -9,
    "AKDT": -8, "HST": -10,
}  # fmt: skip
_OFFSET = re.compile(r"(?:UTC|GMT|Z)?(?:([+-])([01]?\d)(?:[:_.-]?([0-5]\d))?)?", re.IGNORECASE)

_UTC = r"(?i:UTC|GMT)(?:[\s_]?[+-](?:1[0-4]|0?\d)(?:[:_.]?(?:00|30|45)|\.5)?)?"
# Away from the time, and in any case, only names that are no words.
_ZONE_ANYWHERE = (
    rf"(?<![^\W_])(?:{_UTC}|(?i:CET|{'|'.join(one for one in _ZONE_HOURS if one[3:])}))(?![^\W_])"
)
_CLOCK = rf"""
    (?P<between> [-_$T@,\s]{{0,3}} | [\s_](?:at|um|à)[\s_] | \. | -birdnet-(?:RTSP_\d+-)? )
    (?: (?P<hour>\d\d | (?<!\d)\d(?=[-_:.h])) (?P<mark>[-_:.h\s]?) (?P<minute>\d\d) )
    (?: (?:(?P=mark)|m) (?P<second>\d\d) (?: [.,]?(?P<fraction>\d{{3}}(?:\d{{3}})?) | [.,]\d+ )? s? )? (?!\d)
    (?: [-_\s]? (?P<half>(?i:[ap]))(?i:(?:\.\s?)?m\.?)(?![A-Za-z\d]) )?
    (?: [_\s]? [(\[]? (?P<zone>
        (?: (?<![_\s])[Zz] | Z$ | -?{_UTC} | {"|".join(_ZONE_HOURS)} )(?![A-Za-z\d])
        # A number after a hyphen may count the files or be the end, and one with decimals is a latitude.
        | (?: \+(?:0\d|1[0-4])[:_.-]?(?:00|30|45) | -(?:0\d|1[0-2])[:_.-]?00 | -0[239][:_.-]?30
          | [+-]\d:(?:00|30|45) | \+(?:0?\d|1[0-4])(?!\.\d)
          | (?<=T\d{{6}})-[01]\d$ | (?<=T\d\d.\d\d.\d\d)-[01]\d$ )(?!\d)
    ) )?
"""
# These two are compiled when a name first needs them: that takes longer than most of this package's imports.
_YEAR_FIRST = (
    r"(?<!\d) (?P<year>\d{4}) (?P<dash>[-_.:/\s]?) (?P<month>\d\d | (?<!\d)\d(?!\d))"
    r"(?P=dash) (?P<day>\d\d | (?<!\d)\d(?!\d))" + _CLOCK
)
_YEAR_LAST = r"(?<!\d) (?P<day>\d\d?) (?P<dash>[-_.]) (?P<month>\d\d?) (?P=dash) (?P<year>\d{4})" + _CLOCK
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?<![a-z])(?P<month>{'|'.join(_MONTHS)})[a-z]*"
_WITH_MONTH_NAME = [
    rf"(?<!\d)(?P<day>\d\d?)[-_. ]*{_MONTH}[-_., ]*(?P<year>\d{{4}})",
    rf"(?P<year>\d{{4}})[-_. ]*{_MONTH}[-_. ]*(?P<day>\d\d?)(?!\d)",
    rf"{_MONTH}[-_. ]*(?P<day>\d\d?)[-_., ]+(?P<year>\d{{4}})",
]
_SHORT_YEAR = re.compile(r"(?<!\d)(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)([-_T ]\d\d[-_.:]?\d\d.*)")
_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d")
_ONLY_CLOCK = re.compile(r"\d\d[-_:.]?\d\d[-_:.]?\d\d")
_UNIX_HEX = re.compile(r"(?=.*[A-F])(5[89A-F]|6[0-3])[0-9A-F]{6}")  # as early AudioMoths named their files
_PIXEL = re.compile(r"^PXL_\d{8}_\d{9}")  # these phones name their files in UTC
_BIRDNET_GO_CLIP = re.compile(r"(_\d+p_\d{8}T\d{6})Z")  # it writes local time, and a Z after it all the same


class NameTime(NamedTuple):
    start: datetime | None
    why_not: str = ""
    readings: tuple[datetime, ...] = ()  # if there are several, of which another clock may tell the right one


_NO_TIME = NameTime(None, "neither the name nor the header has a date and time")


def parse_zone(text: str) -> tzinfo:
    """A zone given as Europe/Paris, UTC, UTC+1 or +05:30."""
    if text and (offset := _OFFSET.fullmatch(text)):
        shift = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        return timezone(-shift if offset[1] == "-" else shift)
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(text)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise UsageError(f"no time zone {text!r}; give one like Europe/Paris, UTC or UTC+1") from error


def _zone_in_name(text: str) -> tzinfo:
    text = re.sub(r"^-(?=[A-Z])|[\s_](?=[+-])", "", text.upper())
    if text in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[text]))
    return parse_zone(re.sub(r"\.5$", ":30", text))


def _moment(match: re.Match[str], swap: bool = False) -> datetime | None:
    """None if there is no such time, or if its last four digits could as well count the files."""
    if not (match["second"] or match["half"] or match["mark"] in (":", ".", "h") or match["between"] in ("T", "")
            or (match["mark"] and match["mark"] != match["between"])):  # fmt: skip
        return None
    year, month, day, hour, minute = map(int, match.group("year", "month", "day", "hour", "minute"))
    if match["half"] and 1 <= hour <= 12:
        hour = hour % 12 + 12 * (match["half"] in "pP")
    # 05.30-06.00 is from one time to another.
    is_span = not match["second"] and match["between"] != "T" and re.match(r"-\d", match["zone"] or "")
    zone = _zone_in_name(match["zone"]) if match["zone"] and not is_span else None
    second, microsecond = int(match["second"] or 0), int((match["fraction"] or "").ljust(6, "0"))
    if swap:
        month, day = day, month
    try:
        return datetime(year, month, day, hour, minute, second, microsecond, tzinfo=zone)
    except ValueError:
        return None


def _moments(text: str) -> list[datetime]:
    if sum(map(str.isdigit, text)) < _FEWEST_DIGITS:
        return []
    return list(filter(None, map(_moment, re.finditer(_YEAR_FIRST, text, re.VERBOSE))))


def parse_stamp(text: str) -> datetime | None:
    """The first date and time in the text that has its year first. Naive unless it states a zone."""
    try:
        moments = [datetime.fromisoformat(text)] if ":" in text else _moments(text)
    except ValueError:
        moments = _moments(text)
    return next((one for one in moments if one.year in _YEARS), None)


def _in_figures(match: re.Match[str]) -> str:
    return f"{match['year']}-{_MONTHS.index(match['month'].lower()) + 1}-{match['day']}"


def time_in_name(path: PurePath) -> NameTime:
    stem = unicodedata.normalize("NFKC", path.stem).replace("\N{MINUS SIGN}", "-")
    time = _time_in_stem(stem, path.parent.name)
    if time.start and not time.start.tzinfo and (zone := re.search(_ZONE_ANYWHERE, stem)):
        return NameTime(time.start.replace(tzinfo=_zone_in_name(zone[0])))
    return time


def _time_in_stem(stem: str, folder: str) -> NameTime:
    stem = _PIXEL.sub(r"\g<0>Z", _BIRDNET_GO_CLIP.sub(r"\1", stem))
    if _ONLY_CLOCK.fullmatch(stem) and _DATE.fullmatch(folder):
        stem = f"{folder}_{stem}"
    if start := parse_stamp(stem):
        return NameTime(start)
    if _UNIX_HEX.fullmatch(stem):
        return NameTime(datetime.fromtimestamp(int(stem, 16), UTC))
    if sum(map(str.isdigit, stem)) < _FEWEST_DIGITS:
        return _NO_TIME
    for pattern in _WITH_MONTH_NAME:
        if start := parse_stamp(re.sub(pattern, _in_figures, stem, flags=re.IGNORECASE)):
            return NameTime(start)
    if match := re.search(_YEAR_LAST, stem, re.VERBOSE):
        readings = {one for swap in (False, True) if (one := _moment(match, swap)) and one.year in _YEARS}
        if len(readings) == 1:
            return NameTime(readings.pop())
        if readings:
            return NameTime(
                None, "the date in the name could have its day or its month first", tuple(readings)
            )
    if any(one.year == 1970 for one in _moments(stem)):
        return NameTime(None, "the name says 1970, so the recorder's clock was not set")
    if _DATE.search(stem):
        return NameTime(None, "the name has a date, but no valid time of day to the second")
    if match := _SHORT_YEAR.search(stem):
        spellings = "20{0}{1}{2}{3}", "20{2}{1}{0}{3}", "20{2}{0}{1}{3}"
        readings = {one for spelling in spellings if (one := parse_stamp(spelling.format(*match.groups())))}
        return NameTime(
            None, "six digits of date in the name could have the year first or last", tuple(readings)
        )
    return _NO_TIME
