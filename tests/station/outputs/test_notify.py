"""Notifications, through Apprise itself to ntfy's own server."""

from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile

from birdwatchd.models.species import Species
from birdwatchd.outputs.output import OutputError
from tests.station.outputs.events import event_of
from tests.store.stored import DAWN, ROBIN, WREN


@pytest.fixture
def set_clock(monkeypatch):
    clock = Mock(wraps=datetime)
    monkeypatch.setattr("birdwatchd.outputs.notify.notifier.datetime", clock)
    return lambda moment: setattr(clock.now, "return_value", moment)


@pytest.mark.parametrize(
    ("settings", "events", "wanted"),
    [
        ({}, None, ["new", "first"]),
        ({"targets": ["European Robin"]}, None, ["target", "new", "first"]),
        ({}, ["Target"], ["target"]),
        ({}, "new species, fault", ["new"]),
    ],
)
def test_the_events_choose_the_alerts(output, receiver, settings, events, wanted):
    offered = {
        "target": event_of(),
        "held": event_of(held="cooldown"),
        "other": event_of(target=False),
        "new": event_of(target=False, new_species=True),
        "first": event_of(held="cooldown", first_of_year=True),
        "its bout": event_of(kind="bout", new_species=True),
    }
    notifier = output(notify={"url": receiver.url.replace("http", "json"), "events": events}, **settings)
    assert [name for name, event in offered.items() if notifier.wants(event)] == wanted


def test_a_bird_arrives_with_its_clip_or_as_text_where_files_are_refused(output, ntfy, context, tmp_path):
    context.clip_path = tmp_path / "clip.wav"
    soundfile.write(context.clip_path, np.zeros(48_000), 48_000)
    notifier = output(notify=ntfy.url, clips=True)
    notifier.send([event_of(Species("Parus major", "Mésange <b>"), new_species=True)], context)
    (message,) = ntfy.messages()
    assert message["title"] == "Mésange <b>: new here"
    assert message["message"] == "Mésange <b> (Parus major) at wood, 12 Apr 04:30, on mic. Confidence 90%."
    assert ntfy.fetch(message["attachment"]["url"]) == context.clip_path.read_bytes()
    ntfy.stop()
    ntfy.start(attachments=False)
    notifier.send([event_of()], context)
    assert ntfy.titles()[1:] == ["European Robin is singing"]


def test_a_month_without_the_network_ends_in_one_message_that_leaves_nothing_out(
    output, ntfy, context, set_clock
):
    notifier = output(notify=ntfy.url)
    events = [event_of(ROBIN, DAWN + timedelta(minutes=7 * n)) for n in range(6000)]
    events.append(event_of(WREN, new_species=True))
    context.heard = [DAWN + timedelta(days=day) for day in range(30)]
    set_clock(DAWN)
    notifier.tick(context)
    ntfy.stop()
    with pytest.raises(OutputError, match="Connection refused"):
        notifier.send(events[:1], context)
    context.backlog, context.age = len(events), 1e6
    for day in range(31):
        set_clock(DAWN + timedelta(days=day))
        notifier.tick(context)
    ntfy.start()
    for batch in (events[:1], events[1:5001], events[5001:]):
        notifier.send(batch, context)
        context.backlog -= len(batch)
    notifier.tick(context)
    (message,) = ntfy.messages()
    assert message["title"] == "6,001 alerts of 2 species at wood"
    assert message["message"].startswith("Eurasian Wren (new here): 1, 12 Apr 04:30\nEuropean Robin: 6,000, ")
    assert "30 bouts from 11 Apr 21:00 to 11 May 21:00" in message["message"]


def test_a_fault_of_ten_minutes_and_a_summary_are_told_once_through_restarts(
    output, ntfy, context, set_clock
):
    def at(hour, **source):
        set_clock(datetime(2027, 4, 12, hour, tzinfo=UTC))
        context.source |= source
        notifier.tick(context)
        return ntfy.titles()

    settings = {"notify": {"url": ntfy.url, "summary_at": "8 pm"}, "timezone": "Europe/Zurich"}
    notifier = output(**settings)
    assert at(9, state="silent", detail="a flat line", down_s=599) == []
    assert at(10, down_s=600) == at(17) == ["The source mic of wood is not working"]
    assert ntfy.messages()[0]["message"] == "Since 12 Apr 11:50: a flat line"
    assert at(18)[1:] == ["Daily summary of wood: 1 species"]
    assert "The source mic is not working" in ntfy.messages()[1]["message"]
    notifier = output(**settings)
    assert at(19, state="ok", level_dbfs=None, down_s=0)[2:] == []
    assert at(20, level_dbfs=-50)[2:] == at(21)[2:] == ["The source mic of wood works again"]
