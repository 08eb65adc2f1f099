"""What a view works with: the page's lasting parts, and one request's look at the store."""

import functools
import os
from collections.abc import Callable
from datetime import UTC, date, datetime, time, tzinfo
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
from flask import abort, current_app, g, render_template, request
from flask.typing import ResponseReturnValue

from birdwatchd.audio.times import parse_zone
from birdwatchd.place import Location
from birdwatchd.playback.sounds import Sounds
from birdwatchd.review.names import Names
from birdwatchd.review.queue import Pool
from birdwatchd.store.files import clips_dir
from birdwatchd.store.queries import History, Selection, open_history
from birdwatchd.store.records import Row
from birdwatchd.web.access import Access
from birdwatchd.web.health import Report
from birdwatchd.web.learning import Learning
from birdwatchd.web.settings import PageSettings

Query = TypeVar("Query")
YEARS = range(1971, 3000)  # that an address may ask for


class Parts(NamedTuple):
    settings: PageSettings
    folder: Path
    report: Callable[[], Report] | None  # the newest from the station; None if there is only a folder
    access: Access
    sounds: Sounds
    names: Names
    learning: Learning
    voiced: set[str]  # the ids of detections in recordings that were found to hold a voice


def parts() -> Parts:
    return current_app.extensions["birdwatchd"]


def asked(kind: type[Query]) -> Query:
    """The request's form, or else what its address asks for."""
    given = request.form if request.method == "POST" else request.args
    try:
        return msgspec.convert({key: one for key, one in given.items() if one}, kind, strict=False)
    except msgspec.ValidationError as error:
        abort(400, f"This request cannot be understood: {error}")


def checked(day: date) -> date:
    return day if day.year in YEARS else abort(400, f"There are no detections in the year {day.year}.")


def link(path: str, /, **query: object) -> str:
    """Keeps the chosen site. All links are relative, so that a proxy may serve the page under any path."""
    given = {key: one for key, one in ({"site": request.args.get("site")} | query).items() if one is not None}
    return (path or "./") + (f"?{urlencode(given)}" if given else "")


class Visit:
    def __init__(self, history: History) -> None:
        self.history = history
        name = parts().settings.timezone
        self.zone: tzinfo | None = parse_zone(name) if name else None if parts().report else history.zone()
        self.now = datetime.now(UTC).astimezone(self.zone)
        site = request.args.get("site")
        self.here = Selection(site=site if site and site in self.sites else None)

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.zone)

    def at(self, day: date, hour: int = 0) -> datetime:
        return datetime.combine(day, time(hour), self.zone).astimezone(UTC)

    def row(self, detection_id: str) -> Row:
        return self.history.row(detection_id) or abort(404, "There is no such detection.")

    def path_of(self, row: Row) -> Path:
        recording = self.history.recording(row.recording or b"")
        return Path(recording.path if recording else "")

    @functools.cached_property
    def common_names(self) -> dict[str, str]:
        return self.history.common_names()

    @functools.cached_property
    def location(self) -> Location | None:
        return parts().settings.location or self.history.location()

    @functools.cached_property
    def sites(self) -> list[str]:
        """Of a results folder. A station has none."""
        return [one for (one,) in self.history.db.execute("SELECT DISTINCT site FROM recordings ORDER BY 1")]

    def audible(self, species: str | None = None) -> Pool:
        selection = self.here._replace(species=(species,) if species else None)
        if self.sites:
            return Pool(self.history, selection, without=parts().voiced)
        clips = clips_dir(parts().folder)
        names = os.listdir(clips) if os.access(clips, os.R_OK) else []  # noqa: PTH208
        return Pool(self.history, selection, [name.removesuffix(".wav") for name in names], parts().voiced)

    def version(self) -> str:
        """It changes when the page would: with a bird, a verdict, a clip, learning, or the hour."""
        query = """SELECT (SELECT max(seq) FROM detections), (SELECT count(*) || ' ' || max(time) FROM verdicts),
            (SELECT total(duration_s + confidence) FROM detections WHERE unfinished IS NOT NULL)"""
        clips = clips_dir(parts().folder)
        clips_ns = clips.stat().st_mtime_ns if clips.exists() else 0
        stored = self.history.db.execute(query).fetchone()
        return f"{stored} {clips_ns} {self.now:%j %H} {parts().learning.busy}"

    def render(self, template: str, **values: Any) -> str:
        return render_template(template, visit=self, **values)


def reads(view: Callable[..., ResponseReturnValue]) -> Callable[..., ResponseReturnValue]:
    """Gives a view its Visit. Each opens the store anew, as a repair may have replaced it."""

    @functools.wraps(view)
    def visiting(**path: str) -> ResponseReturnValue:
        with open_history(parts().folder) as history:
            visit = Visit(history)
            g.version = visit.version()  # first, so that nothing which comes meanwhile is missed
            return view(visit, **path)

    return visiting
