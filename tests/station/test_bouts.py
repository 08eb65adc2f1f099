"""From an alert to the finished record: what is stored, and what is announced."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import soundfile

from birdwatchd.models.model import with_learnt
from birdwatchd.station import scene
from birdwatchd.station.demo import free_port
from birdwatchd.store.queries import open_history
from birdwatchd.store.rows import unpack_event
from birdwatchd.store.writing import open_store
from birdwatchd.training import verdicts
from tests.station.rig import Station, wait_for
from tests.store.kept import ids_of
from tests.store.stored import store_detections


def played(station, samples, speed=1000):
    soundfile.write(station.folder / "scene.wav", samples, scene.RATE)
    return [{"file": "scene.wav", "speed": speed}]


def test_a_bout_that_was_open_at_a_kill_is_closed_with_what_was_stored(station, subscriber, song):
    station.env["WATCHDOG_USEC"] = "400000"  # which also makes the daemon store open bouts more often
    station.start(sources=played(station, np.tile(song.samples, 40), speed=10))
    (alert,) = wait_for(subscriber.detections)
    wait_for(lambda: [row for row in station.rows() if row["songs"] >= 2])
    station.kill()
    (left,) = station.rows()
    assert (left["finished"], subscriber.bouts()) == (False, [])
    assert station.start(sources=played(station, np.zeros(100))).wait() == 0
    (bout,) = wait_for(subscriber.bouts)
    assert bout == left["payload"] | {"interrupted": True}
    assert (bout["id"], bout["end_s"] > alert["end_s"]) == (alert["id"], True)
    assert [(row["finished"], row["payload"]) for row in station.rows()] == [(True, bout)]


@pytest.mark.parametrize("record", ["all", "targets"])
def test_targets_choose_the_alerts_and_record_chooses_what_is_stored(station, subscriber, songs, record):
    both = np.pad(np.concatenate([one.samples for one in songs]), (55 * scene.RATE, 0))
    assert station.start(sources=played(station, both), targets=[songs[1].name], record=record).wait() == 0
    subscriber.catch_up()
    rows = station.rows()
    expected = [(songs[0].name, "local"), (songs[1].name, "sent")][record == "targets" :]
    assert [(row["common_name"], row["delivery"]) for row in rows] == expected
    assert ids_of(subscriber.detections()) == [rows[-1]["id"]]
    assert subscriber.bouts() == [rows[-1]["payload"]]
    with open_history(station.state_dir) as history:
        minutes = list(history.minutes())
        assert history.details(history.row(rows[-1]["id"])).embedding
    assert sum(one.seconds for one in minutes) == pytest.approx(len(both) / scene.RATE)
    assert sum(one.notes for one in minutes) >= len(rows[-1]["payload"]["elements"])


@pytest.mark.parametrize(("pause_s", "alerts"), [(0, 0), (5, 1)])
def test_min_bouts_counts_a_bird_again_only_after_a_pause(station, subscriber, song, pause_s, alerts):
    sung = np.flatnonzero(abs(song.samples) > 0.3 * abs(song.samples).max())
    phrase = np.pad(song.samples[sung[0] : sung[-1]], (0, int((pause_s + 0.2) * scene.RATE)))
    sources = played(station, np.resize(phrase, 45 * scene.RATE))
    assert station.start(sources=sources, targets=[{"species": song.name, "min_bouts": 2}]).wait() == 0
    subscriber.catch_up()
    assert "held: bout 1 of 2" in station.log
    assert (len(subscriber.detections()), len(subscriber.bouts())) == (alerts, alerts)
    assert [row["delivery"] for row in station.rows()] == ["sent" if alerts else "held"]


def test_the_time_in_which_the_microphone_was_dead_is_not_stored_as_recorded(station, tmp_path):
    noise = np.random.default_rng(0).normal(size=180 * 16_000)
    noise[60 * 16_000 :] = noise[60 * 16_000 :].round().clip(-1, 1) / 100
    soundfile.write(tmp_path / "dying.wav", (noise * 100).astype(np.int16), 16_000)
    station.start(sources=[{"file": "dying.wav", "speed": 1000}]).wait()
    with open_history(station.state_dir) as history:
        assert sum(one.seconds for one in history.minutes()) == pytest.approx(60)


def test_a_running_station_takes_up_what_is_learnt_from_its_verdicts(singing, subscriber, model):
    singing.env["WATCHDOG_USEC"] = "1000000"
    singing.start()
    wait_for(lambda: subscriber.bouts()[2:])
    with open_store(singing.state_dir) as store:
        for bout in subscriber.bouts():
            wait_for(lambda bout=bout: store.row(bout["id"]) and store.row(bout["id"]).finished)
            store.judge(bout["id"], "wrong")
    assert verdicts.learn(singing.state_dir, None).accepted
    learnt = with_learnt(model, singing.state_dir).id
    subscriber.health(lambda one: one["model"] == learnt != model.id)


def test_only_a_species_first_bout_here_or_this_year_is_news(tmp_path, songs, model):
    with Station(tmp_path, free_port()) as station:  # no broker, so its outbox keeps the events
        station.state_dir.mkdir()
        both = np.pad(np.concatenate([one.samples for one in songs]), (0, 5 * scene.RATE))
        old = model.find(songs[0].name)
        store_detections(station.state_dir, [(old, datetime(2020, 5, 1, tzinfo=UTC), 0.9)])
        station.start(sources=played(station, np.tile(both, 2)))
        station.wait()
    with open_history(station.state_dir) as history:
        events = [unpack_event(one) for (one,) in history.db.execute("SELECT event FROM outbox ORDER BY seq")]
    news = [(one.kind, one.first_of_year, one.new_species) for one in events]
    assert [one for one in news if any(one[1:])] == [("alert", True, False), ("alert", False, True)]


def test_health_tells_how_long_a_source_has_been_down_and_until_when_it_rests(station, subscriber):
    station.start(sources=[{"url": f"http://127.0.0.1:{free_port()}/"}], timezone="UTC")
    subscriber.health(lambda one: one["sources"]["mic"]["down_s"] >= 1 and not one["resting_until"])
    opens = datetime.now(UTC) + timedelta(hours=3)
    station.reload(listen=f"{opens:%H}:00 to {opens:%H}:30")
    assert subscriber.source("resting")["down_s"] >= 1
    assert subscriber.health()["resting_until"] == f"{opens:%FT%H}:00:00.000Z"
