"""The HTML document. It has no script, and refers to no other file."""

import functools
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from typing import NamedTuple

import jinja2
import numpy as np

from birdwatchd import __version__
from birdwatchd.cells import duration, plural, printable
from birdwatchd.store.queries import Selection
from birdwatchd.store.records import Row
from birdwatchd.survey.report import charts, effort, precision
from birdwatchd.survey.report.examples import Example
from birdwatchd.survey.report.site import Site


class Survey(NamedTuple):
    title: str
    sites: list[Site]
    selection: Selection
    models: list[str]
    damaged: int  # rows that could not be read
    tables: list[str]  # the names of their files


def _figure(value: float) -> str:
    """To two digits, or to the unit."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.2g}" if value >= 0.001 else "0"


def _compact(count: int) -> str:
    return str(count) if count < 1000 else f"{_figure(count / 1000)}k"


def _span(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{_figure(seconds / size)}\N{NO-BREAK SPACE}{unit}"


def _offset(minutes: float) -> str:
    hours, rest = divmod(round(abs(minutes)), 60)
    sign = "\N{MINUS SIGN}" if round(minutes) < 0 else "+"
    return f"{sign}{hours}:{rest:02}"


def _day(day: date) -> str:
    return f"{day.day}\N{NO-BREAK SPACE}{day:%b}\N{NO-BREAK SPACE}{day.year}"


def _clock(hours: float) -> str:
    return "{:02}:{:02}".format(*divmod(round(60 * hours), 60))


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        **{one.__name__[1:]: one for one in (_figure, _compact, _span, _offset, _day, _clock)},
        **{one.__name__: one for one in (duration, plural, printable)},
        "number": "{:,}".format,
        "percent": lambda share: f"{100 * share:.0f}",
    }
    environment.globals |= {"charts": charts, "rate": effort.rate, "by_hour": effort.by_hour, "np": np}
    return environment.get_template("report.html")


def render(survey: Survey, example_of: Callable[[list[Row]], Example]) -> Iterator[str]:
    """Each example is made only as it is written, so that they are never all in memory."""
    return _template().generate(
        survey=survey,
        example_of=example_of,
        goals=precision.GOALS,
        version=__version__,
        today=datetime.now(UTC).astimezone().date(),
    )
