from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdwatchd.place import Location, week_of


@pytest.mark.parametrize(
    "text",
    [
        "-33.5,6.25",
        "-33.5, 6.25",
        "-33.5 6.25",
        "-33,5; 6,25",
        "-33,5,6,25",
        "33.5S 6.25E",
        "(33.5° s, 6.25° e)",
        "\N{MINUS SIGN}33.5,+6.25",
    ],
)
def test_a_location_reads_as_people_write_it(text):
    assert Location.from_text(text) == Location(-33.5, 6.25)


@pytest.mark.parametrize("text", ["", "46.5", "46,5,6", "151.2,-33.9", "1,181", "nan,0", "6E 46N", "Jura"])
def test_what_is_no_location_or_reads_in_two_ways_is_refused(text):
    with pytest.raises(ValueError, match="latitude"):
        Location.from_text(text)


@given(st.floats(-90, 90), st.floats(-180, 180))
def test_any_position_reads_back(latitude, longitude):
    found = Location.from_text(f"{latitude:.6f},{longitude:.6f}")
    assert (found.latitude, found.longitude) == pytest.approx((latitude, longitude), abs=1e-6)


def test_a_month_has_four_weeks():
    days = [date(2027, 1, 1), date(2027, 1, 8), date(2027, 1, 31), date(2027, 5, 22), date(2027, 12, 31)]
    assert list(map(week_of, days)) == [1, 2, 4, 20, 48]
