"""Lists of detections, and each one's picture and sound."""

import io
from datetime import date, timedelta
from typing import Annotated, Literal, NamedTuple

import msgspec
from flask import Blueprint, abort, send_file
from flask.typing import ResponseReturnValue

from birdwatchd.detection.records import Bout
from birdwatchd.playback import sonogram
from birdwatchd.playback.sounds import NoClipError, NoSoundError, Sound, fullest_part, parts_of
from birdwatchd.store.records import Details, Row, Verdict
from birdwatchd.web.visit import Visit, asked, checked, parts, reads

views = Blueprint("detections", __name__)

PAGE_SIZE = 24
DAMAGED = "Its notes are damaged in the database."
Day = date
_VERDICTS: dict[str | None, tuple[Verdict | None, ...] | None] = {None: None, "unchecked": (None,)}


class Filter(msgspec.Struct, omit_defaults=True):
    species: str | None = None
    date: Day | None = None  # the last day
    days: Annotated[int, msgspec.Meta(ge=1, le=366)] = 1
    verdict: Literal["unchecked", "right", "wrong", "other", "unsure"] | None = None
    before: str | None = None  # the id of the last one on the page before, so that new birds shift nothing


class One(msgspec.Struct):
    id: str = ""
    part: Annotated[int, msgspec.Meta(ge=0)] | None = None


class Figure(NamedTuple):
    bout: Bout | None  # None if its details are damaged
    picture: sonogram.Sonogram | None = None
    why_not: str = ""
    part: int = 0
    span: tuple[float, float] = (0, 0)  # of what is shown, from the start of the bout
    top_hz: int = 0
    spans: tuple[tuple[float, float], ...] = ()  # of all the parts that can be heard


def _sound(visit: Visit, row: Row, details: Details, part: int | None) -> Sound:
    if part is not None and part >= len(parts_of(details.bout)):
        abort(404, "This detection has no such part.")
    try:
        return parts().sounds.of(visit.history, row, details, part)
    except NoClipError:
        if (report := parts().report) and report().health["clips"] == "off":
            raise NoSoundError("No sound is kept, as clips are off in the configuration.") from None
        raise


def figure_of(visit: Visit, row: Row, part: int | None = None) -> Figure:
    details = visit.history.details(row)
    if details is None:
        return Figure(None, why_not=DAMAGED)
    bout = details.bout
    spans, top_hz = tuple(parts_of(bout)), sonogram.top_hz_of(bout)
    part = fullest_part(bout) if part is None else part
    try:
        sound = _sound(visit, row, details, part)
    except NoSoundError as error:
        return Figure(bout, None, str(error), part, spans[part], top_hz, spans if row.recording else ())
    span = sound.offset_s, sound.offset_s + sound.seconds
    return Figure(bout, sonogram.draw(sound, bout), "", part, span, top_hz, spans if row.recording else ())


@views.get("/detections")
@reads
def listing(visit: Visit) -> ResponseReturnValue:
    chosen, history = asked(Filter), visit.history
    selection = visit.here._replace(
        species=(chosen.species,) if chosen.species else None,
        verdicts=_VERDICTS.get(chosen.verdict, (chosen.verdict,)),  # type: ignore[arg-type]
    )
    first = chosen.date and checked(chosen.date) - timedelta(days=chosen.days - 1)
    if first and chosen.date:
        since, until = visit.at(first), visit.at(chosen.date + timedelta(days=1))
        selection = selection._replace(since=since, until=until)
    rows = history.newest(selection, PAGE_SIZE + 1, visit.row(chosen.before) if chosen.before else None)
    return visit.render(
        "detections.html",
        **{"chosen": chosen, "first": first, "rows": rows[:PAGE_SIZE], "more": len(rows) > PAGE_SIZE},
        query=msgspec.to_builtins(msgspec.structs.replace(chosen, before=None)),
        name=chosen.species and history.common_names().get(chosen.species, chosen.species),
    )


@views.get("/detection")
@reads
def detection(visit: Visit) -> ResponseReturnValue:
    one = asked(One)
    row = visit.row(one.id)
    return visit.render("detection.html", row=row, figure=figure_of(visit, row, one.part))


@views.get("/figure")
@reads
def figure(visit: Visit) -> ResponseReturnValue:
    """A card asks for this when it comes into view."""
    row = visit.row(asked(One).id)
    return visit.render("figure.html", row=row, figure=figure_of(visit, row))


@views.get("/clips/<detection_id>.wav")
@reads
def clip(visit: Visit, detection_id: str) -> ResponseReturnValue:
    row = visit.row(detection_id)
    try:
        sound = _sound(visit, row, visit.history.details(row) or abort(404, DAMAGED), asked(One).part)
    except NoSoundError as error:
        abort(404, str(error))
    return send_file(io.BytesIO(sound.wav()), "audio/wav")  # in ranges, without which Safari plays nothing
