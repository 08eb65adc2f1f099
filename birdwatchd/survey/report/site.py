"""One site's figures: where it is, how long it was listened to, and its species."""

from collections import Counter
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

import numpy as np

from birdwatchd.place import Location
from birdwatchd.store.queries import History
from birdwatchd.sun import sunrise_and_sunset
from birdwatchd.survey.analysis import clock_zone
from birdwatchd.survey.report.activity import Activity
from birdwatchd.survey.report.effort import Effort
from birdwatchd.survey.report.gathering import Gathered
from birdwatchd.survey.report.precision import precision_of
from birdwatchd.survey.results.recordings import extra_of

FAR_FROM_UTC_H = 2.5  # by the sun; no country that far east or west keeps UTC


class Place(NamedTuple):
    location: Location | None = None
    zone: tzinfo | None = None  # None is the system's


def places(history: History, given: Place) -> dict[str, Place]:
    """Of each site: as given, else as most of its recordings say, else as the store does."""
    sites = history.sites()
    locations = {site: Counter[Location]() for site in sites}
    zones = {site: Counter[tzinfo]() for site in sites}
    for recording in history.recordings():
        extra = extra_of(recording)
        if extra.location:
            locations[recording.site][extra.location] += 1
        if zone := clock_zone(extra.time, extra.zone):
            zones[recording.site][zone] += 1
    found = {}
    for site in sites:
        # The store's own location may be just that of another site.
        stored = None if any(locations.values()) else history.location()
        location = given.location or max(locations[site], key=locations[site].__getitem__, default=stored)
        zone = max(zones[site], key=zones[site].__getitem__, default=history.zone())
        found[site] = Place(location, given.zone or _local_zone(zone, location))
    return found


def _local_zone(zone: tzinfo | None, location: Location | None) -> tzinfo | None:
    """Many recorders are left at UTC wherever they are, and their days would change in the afternoon."""
    hours = location.longitude / 15 if location else 0
    if abs(hours) > FAR_FROM_UTC_H and not datetime.now(UTC).astimezone(zone).utcoffset():
        return timezone(timedelta(hours=round(hours)))
    return zone


class Site:
    def __init__(self, name: str, gathered: Gathered, place: Place, names: dict[str, str]) -> None:
        self.name, self.location = name or "unnamed", place.location
        self.sources, self.unsynced = sorted(gathered.sources - {""}), gathered.unsynced
        starts = np.concatenate([np.empty(0), *(one.bouts["start"] for one in gathered.species.values())])
        self.effort = effort = Effort(gathered.minutes, starts, place.zone)
        self.sun = np.full((len(effort.days), 2), np.nan)
        for row, day in zip(self.sun, effort.days if place.location else (), strict=False):
            assert place.location
            rise, set_ = (one.timestamp() for one in sunrise_and_sunset(day, place.zone, place.location))
            if 0 < set_ - rise < 86400:
                row[:] = rise, set_
        heard = gathered.species.items()
        species = (Activity(key, names.get(key, key), one, effort, self.sun) for key, one in heard)
        self.species = sorted(species, key=lambda one: (-one.bouts, -one.songs, one.common_name))
        self.precisions = sorted(
            (names.get(key, key), key, precision_of(claims))
            for key, claims in gathered.claims.items()
            if claims.verdicts
        )

    def total(self, figure: str) -> int:
        return sum(getattr(one, figure) for one in self.species)

    @property
    def unrated(self) -> int:
        """The bouts that have a time, at which no recording is on record."""
        return sum(int((one.daily - one.daily_rated).sum()) for one in self.species)

    @property
    def zone_name(self) -> str:
        if self.effort.zone:
            return str(self.effort.zone)
        noons = (datetime(day.year, day.month, day.day, 12).astimezone() for day in self.effort.days)
        return " and ".join(dict.fromkeys(str(noon.tzname()) for noon in noons))
