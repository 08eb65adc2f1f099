"""Sunrise and sunset."""

from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache

from birdwatchd.place import Location

DEGREES_PER_HOUR = 15
POLAR_NOON_DEG = 1  # a sun higher than this at noon, on a day that has no sunrise, has never set


def sunrise_and_sunset(day: date, zone: tzinfo | None, location: Location) -> tuple[datetime, datetime]:
    """Of a day on the clock of `zone`. Without them, the day lasts 24 hours or no time at all."""
    # Near the date line, the civil date is not the solar one.
    noon = datetime.combine(day, time(12), zone).astimezone(UTC)
    solar_day = (noon + timedelta(hours=location.longitude / DEGREES_PER_HOUR)).date()
    return _event("sunrise", solar_day, location), _event("sunset", solar_day, location)


@lru_cache(maxsize=32)
def _event(event: str, solar_day: date, location: Location) -> datetime:
    from astral import Observer, sun

    observer = Observer(location.latitude, location.longitude)
    solar_time = timezone(timedelta(hours=location.longitude / DEGREES_PER_HOUR))
    try:
        return getattr(sun, event)(observer, solar_day, solar_time)
    except ValueError:
        noon = datetime.combine(solar_day, time(12), solar_time)
        half_day = timedelta(hours=12 if sun.elevation(observer, noon) > POLAR_NOON_DEG else 0)
        return noon - half_day if event == "sunrise" else noon + half_day
