"""Dates, spans and numbers as the page writes them. Each is a filter in the templates."""

from bisect import bisect_right
from datetime import date

SHADES_FROM = (1, 2, 5, 20)  # detections in an hour


def day(moment: date) -> str:
    return f"{moment.day} {moment:%b %Y}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def thousands(number: int) -> str:
    return f"{number:,}"


def brief(number: int) -> str:
    """In three characters, up to 99,999."""
    return str(number) if number < 1000 else f"{number // 1000}k"


def percent(confidence: float) -> str:
    """Never 100 %, which would be a promise."""
    return f"{min(confidence, 0.99):.0%}"


def span(seconds: float) -> str:
    minutes, hours, days = (int(seconds // unit) for unit in (60, 3600, 86400))
    if days:
        return f"{days} d {hours % 24} h"
    if hours:
        return f"{hours} h {minutes % 60} min"
    return f"{minutes} min" if minutes >= 2 else f"{seconds:.0f} s"


def position(seconds: float) -> str:
    """In a recording."""
    return f"{int(seconds // 60)}:{int(seconds % 60):02}"


def shade(count: int) -> int:
    return bisect_right(SHADES_FROM, count)


FILTERS = {one.__name__: one for one in (day, plural, thousands, brief, percent, span, position, shade)}
