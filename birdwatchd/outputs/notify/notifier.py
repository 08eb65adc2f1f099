"""Decides what one Apprise URL is told, and when."""

import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from birdwatchd.errors import UsageError
from birdwatchd.outputs.configured import TriableOutput
from birdwatchd.outputs.notify.courier import UNKNOWN_URL, Courier, Message
from birdwatchd.outputs.notify.wording import Tally, Wording
from birdwatchd.outputs.output import Context, OutputError
from birdwatchd.outputs.settings import NOTIFY_EVENTS, Notify, read_secret
from birdwatchd.station.config.schema import Config
from birdwatchd.store.events import Event

FAULT_S = 600
LATE_S = 60  # after which a bird is no longer said to be singing
MAX_SEPARATE = 3  # more alerts at once than this make a digest
MAX_NOTICES = 8  # of faults that wait out an outage; the newest are kept
CLIP_WAIT_S = 6


class _State(msgspec.Struct):
    """What outlasts a restart."""

    summarised: datetime | None = None  # the end of the last summary's span
    faulty: list[str] = []  # the parts whose fault has been told, and whose recovery has not
    notices: list[Message] = []  # of faults, still to be sent
    summary: tuple[datetime, Message] | None = None  # still to be sent, with the start of its span
    tallies: dict[str, Tally] = {}  # of a digest that is too long for one batch

    @property
    def unsent(self) -> list[Message]:
        return [*self.notices, self.summary[1]] if self.summary else self.notices


class Notifier(TriableOutput):
    batch = 5000

    def __init__(self, settings: Notify, config: Config) -> None:
        url = read_secret("url", settings.url, settings.url_file)
        scheme = re.match(r"([a-z0-9]{1,24})://\S", url, re.IGNORECASE)
        if not scheme:
            raise UsageError("`url` must be an Apprise URL, such as ntfys://ntfy.sh/a-name-of-your-own")
        self.name = f"notify-{scheme[1].lower()}"
        # Without targets every bird is one, and the phone would never rest.
        self._events = settings.events or [one for one in NOTIFY_EVENTS if one != "target" or config.targets]
        self._attaches = settings.clip and config.clips is not None
        self._summary_at, self._zone = settings.summary_at.time, config.zone
        self._courier, self._wording = Courier(url), Wording(config.station, config.zone)
        self._url_tried = False
        self._problem: str | None = None  # of the last delivery
        self._told: set[str] = set()  # the ids in a batch that failed half way
        self._made_at = self._storage_ok_at = time.monotonic()

    def wants(self, event: Event) -> bool:
        return event.kind == "alert" and bool(
            self._news(event) or (event.announced and "target" in self._events)
        )

    def _news(self, event: Event) -> str | None:
        if event.new_species and "new_species" in self._events:
            return "new_species"
        if (event.new_species or event.first_of_year) and "first_of_year" in self._events:
            return "first_of_year"
        return None

    def try_out(self) -> str:
        self._deliver(self._wording.test())
        self._courier.close()
        return f"a test notification was sent. It will tell of: {', '.join(self._events)}"

    def send(self, events: Sequence[Event], context: Context) -> None:
        state = self._recall(context)
        untold = [event for event in events if event.id not in self._told]
        late_s = min(LATE_S, time.monotonic() - self._made_at)  # or it has waited through a restart
        after_outage = bool(self._problem) or any(context.age_s(event) > late_s for event in untold[:1])
        to_follow = max(0, context.waiting() - len(events))
        messages = len(untold) + to_follow + len(state.unsent)
        if state.tallies or len(untold) > MAX_SEPARATE or (after_outage and messages > 1):
            for event in untold:
                alert = event.payload
                name, start = alert["common_name"], datetime.fromisoformat(alert["start"])
                tally = Tally(1, start, start, self._news(event))
                state.tallies[name] = state.tallies[name] + tally if name in state.tallies else tally
            if to_follow:
                context.remember(msgspec.to_builtins(state))
            else:
                self._send_waiting(state, context)
        else:
            for event in untold:
                self._deliver(self._about_bird(event, context))
                self._told.add(event.id)
        self._told.clear()

    def tick(self, context: Context) -> None:
        self._courier.close_if_idle()
        state, now = self._recall(context), datetime.now(UTC)
        if "fault" in self._events:
            self._note_faults(state, context.health(), now)
        if "daily_summary" in self._events:
            self._note_summary(state, context, now)
        del state.notices[:-MAX_NOTICES]
        if state != self._recall(context):
            context.remember(msgspec.to_builtins(state))
        digest_follows = context.waiting() and (self._problem or state.tallies)
        if (state.unsent or state.tallies) and not digest_follows:
            self._send_waiting(state, context)
        elif not self._url_tried or self._problem == UNKNOWN_URL:
            self._deliver(None)  # so that a typing mistake shows now, and not at the first rare bird

    def _recall(self, context: Context) -> _State:
        try:
            return msgspec.convert(context.recall(), _State)
        except msgspec.ValidationError:
            return _State()

    def _deliver(self, message: Message | None) -> None:
        if self._problem != UNKNOWN_URL:
            self._problem = self._courier.deliver(message)
            self._url_tried = True
        if message is None:
            self._courier.close()
        if self._problem:
            raise OutputError(self._problem)

    def _send_waiting(self, state: _State, context: Context) -> None:
        wording = self._wording
        self._deliver(
            wording.digest(state.tallies, state.unsent) if state.tallies else wording.joined(state.unsent)
        )
        context.remember(msgspec.to_builtins(_State(state.summarised, state.faulty)))

    def _about_bird(self, event: Event, context: Context) -> Message:
        alert = event.payload
        message = self._wording.bird(alert, self._news(event), late=context.age_s(event) > LATE_S)
        if self._attaches and (clip := context.clip(event.id, CLIP_WAIT_S)):
            name = re.sub(r"\W+", "-", alert["scientific_name"]) + clip.suffix
            return msgspec.structs.replace(message, clip=str(clip), clip_name=name)
        return message

    def _note_faults(self, state: _State, health: dict[str, Any], now: datetime) -> None:
        stores = health["storage"] == "ok"
        if stores:
            self._storage_ok_at = time.monotonic()
        parts = {"storage": (stores, health["storage"], time.monotonic() - self._storage_ok_at)}
        for name, source in health["sources"].items():
            # One that has just opened is "ok" until its level is known, even if it is as dead as before.
            works = source["state"] == "ok" and source["level_dbfs"] is not None
            parts[f"source {name}"] = (works, source["detail"], source["down_s"])
        state.faulty = [part for part in state.faulty if part in parts]
        for part, (works, cause, down_s) in parts.items():
            if down_s >= FAULT_S and part not in state.faulty:
                state.faulty.append(part)
                state.notices.append(self._wording.fault(part, cause, now - timedelta(seconds=down_s)))
            elif works and part in state.faulty:
                state.faulty.remove(part)
                state.notices.append(self._wording.recovery(part, now))

    def _note_summary(self, state: _State, context: Context, now: datetime) -> None:
        today = now.astimezone(self._zone).date()
        days = (today, today - timedelta(days=1))
        moments = (datetime.combine(day, self._summary_at, self._zone).astimezone(UTC) for day in days)
        due = next(moment for moment in moments if moment <= now)
        if state.summarised and state.summarised < due:
            since = state.summary[0] if state.summary else state.summarised  # one for all of an outage
            state.summary = since, self._wording.summary(context.counts(since, due), since, due, state.faulty)
        # A clock that is set back a little must not bring the same summary again.
        if not (state.summarised and due < state.summarised < now + timedelta(days=1)):
            state.summarised = due
