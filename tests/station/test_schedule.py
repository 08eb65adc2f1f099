from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdwatchd.station.alerts import AlertGate
from birdwatchd.station.config.schedule import Location, Window, is_open, next_opening
from birdwatchd.station.config.schema import Config, TargetRule

LONDON = ZoneInfo("Europe/London"), Location(51.51, -0.13)
TROMSO = ZoneInfo("Europe/Oslo"), Location(69.65, 18.96)
AUCKLAND = ZoneInfo("Pacific/Auckland"), Location(-36.85, 174.76)


def open_minutes(text, day, place):
    """The local times, to the minute, at which the window is open on that day."""
    midnight = datetime.fromisoformat(day).replace(tzinfo=place[0]).astimezone(UTC)
    moments = [(midnight + timedelta(minutes=count)).astimezone(place[0]) for count in range(25 * 60)]
    windows = [Window.from_text(text)]
    return [f"{one:%H:%M}" for one in moments if f"{one:%F}" == day and is_open(windows, one, *place)]


@pytest.mark.parametrize("text", ["04:00 to 10:30", "4:00-10:30", "4.00 \u2013 10.30", "04:00 TO 10:30"])
def test_a_window_may_be_typed_in_several_ways(text):
    minutes = open_minutes(text, "2027-05-01", LONDON)
    assert (minutes[0], minutes[-1]) == ("04:00", "10:29")


def test_sun_windows_agree_with_the_almanac():
    # At midsummer the sun rises in London at 04:43 and sets at 21:21; in Auckland at 05:58 and 20:39.
    minutes = open_minutes("sunrise-1h to sunset+1h30m", "2027-06-21", LONDON)
    assert "03:42" <= minutes[0] <= "03:45" and "22:49" <= minutes[-1] <= "22:52"
    minutes = open_minutes("sunrise-sunset", "2027-12-21", AUCKLAND)
    assert "05:57" <= minutes[0] <= "06:00" and "20:37" <= minutes[-1] <= "20:41"


@pytest.mark.parametrize(
    ("text", "day", "place", "hours"),
    [
        ("22:00 to 04:00", "2027-05-01", LONDON, 6),
        ("22:00 to 04:00", "2027-03-28", LONDON, 5),
        ("22:00 to 04:00", "2027-10-31", LONDON, 7),
        ("00:00 to 24:00", "2027-05-01", LONDON, 24),
        ("sunset to sunrise", "2027-06-21", LONDON, 7.4),
        ("05:00 to sunrise", "2027-06-21", LONDON, 0),
        ("sunrise to sunset", "2027-06-21", TROMSO, 24),
        ("sunrise to sunset", "2027-12-21", TROMSO, 0),
    ],
)
def test_windows_cross_midnight_daylight_saving_and_the_arctic_circle(text, day, place, hours):
    assert len(open_minutes(text, day, place)) / 60 == pytest.approx(hours, abs=0.1)


@given(
    st.datetimes(datetime(2020, 1, 1), datetime(2040, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.floats(-60, 60),
    st.floats(-180, 180),
)
def test_it_is_always_either_day_or_night(moment, latitude, longitude):
    day, night = ([Window.from_text(text)] for text in ("sunrise to sunset", "sunset to sunrise"))
    place = UTC, Location(latitude, longitude)
    assert is_open(day, moment, *place) != is_open(night, moment, *place)


def test_a_resting_station_knows_when_it_will_listen_again():
    windows = [Window.from_text(text) for text in ("05:00 to sunrise", "22:00 to 02:00", "08:00 to 09:00")]
    night = datetime(2027, 6, 21, 3, tzinfo=LONDON[0])
    assert next_opening(windows, night, *LONDON) == night.replace(hour=8)
    assert next_opening(windows[:1], night, *LONDON) is None


def alerts(times_s, **rule):
    gate, config, midnight = AlertGate(), Config(timezone="UTC"), datetime(2027, 5, 1, tzinfo=UTC)
    return [
        at_s
        for at_s in times_s
        if not gate.hold("a", at_s, midnight + timedelta(seconds=at_s), TargetRule("a", **rule), config)
    ]


def test_a_cooldown_counts_from_the_last_alert_and_a_target_may_have_its_own():
    assert alerts([0, 10, 14, 15, 29, 31]) == [0, 15, 31]
    assert alerts([0, 0, 10], cooldown_s=0) == [0, 0, 10]


def test_a_target_can_need_several_bouts_in_a_while():
    assert alerts([0, 100, 130, 150, 155, 400], min_bouts=3, within_s=60, cooldown_s=0) == [150, 155]


def test_a_target_alerts_only_in_its_own_window():
    assert alerts([0, 3599, 3600, 7300], listen=(Window.from_text("01:00 to 02:00"),)) == [3600]


def test_a_sound_that_goes_on_unbroken_is_one_bout_however_often_it_is_cut():
    gate, rule, now = AlertGate(), TargetRule("a", min_bouts=2), datetime.now(UTC)
    holds = [gate.hold("a", at_s, now, rule, Config(), continued=0 < at_s < 90) for at_s in (0, 30, 60, 90)]
    assert holds == ["bout 1 of 2"] * 3 + [None]
