"""Where and when the species of a model occur."""

import numpy as np

from birdwatchd.place import Location
from birdwatchd.tracks.binding import Floats

LEAST_PEAK_SHARE = 0.01  # a species that never reaches this does not occur
# A species is away in a week in which its share is under both of these.
LEAST_SHARE, LEAST_OF_PEAK = 0.01, 0.1

# South, north, west and east, in degrees. They are generous, and hold the winter quarters too.
_NORTH_AMERICA = [(5, 72, -170, -50)]
_WEST_PALEARCTIC = [(12, 75, -32, 115)]
_PALEARCTIC = [(5, 75, -32, 180)]
_AFRICA, _SOUTH_ASIA = [(-36, 38, -20, 52)], [(-11, 38, 52, 155)]
_AUSTRALIA, _NEW_ZEALAND = [(-44, -10, 112, 155)], [(-55, -28, 158, 180), (-45, -28, -180, -175)]
_REGIONS = {
    "Cardinalis cardinalis": [*_NORTH_AMERICA, (18, 23, -161, -154)],  # and Hawaii
    "Icterus galbula": [*_NORTH_AMERICA, (-5, 13, -82, -58)],
    "Poecile atricapillus": _NORTH_AMERICA,
    "Tyrannus forficatus": _NORTH_AMERICA,
    "Vireo griseus": _NORTH_AMERICA,
    "Acrocephalus arundinaceus": _WEST_PALEARCTIC + _AFRICA,
    "Acrocephalus dumetorum": _WEST_PALEARCTIC + _SOUTH_ASIA,
    "Acrocephalus palustris": _WEST_PALEARCTIC + _AFRICA,
    "Acrocephalus schoenobaenus": _WEST_PALEARCTIC + _AFRICA,
    "Cecropis daurica": [(-36, 56, -20, 155)],
    "Certhia familiaris": _PALEARCTIC,
    "Cisticola juncidis": [(-36, 54, -20, 155)],
    "Cyanistes caeruleus": _WEST_PALEARCTIC,
    "Erithacus rubecula": _WEST_PALEARCTIC,
    "Ficedula parva": _WEST_PALEARCTIC + _SOUTH_ASIA,
    "Fringilla coelebs": [*_WEST_PALEARCTIC, *_NEW_ZEALAND, (-35, -33, 18, 20)],  # and Cape Town
    "Lophophanes cristatus": _WEST_PALEARCTIC,
    "Monticola saxatilis": [(-12, 56, -20, 122)],
    "Parus major": _PALEARCTIC,
    "Periparus ater": _PALEARCTIC,
    "Phylloscopus collybita": _PALEARCTIC + _AFRICA,
    "Phylloscopus sibilatrix": _WEST_PALEARCTIC + _AFRICA,
    "Phylloscopus trochilus": _PALEARCTIC + _AFRICA,
    "Poecile palustris": _PALEARCTIC,
    "Prunella modularis": _WEST_PALEARCTIC + _NEW_ZEALAND,
    "Pyrrhula pyrrhula": _PALEARCTIC,
    "Sylvia atricapilla": _WEST_PALEARCTIC + _AFRICA,
    "Troglodytes troglodytes": _PALEARCTIC,
    "Turdus merula": _WEST_PALEARCTIC + _AUSTRALIA + _NEW_ZEALAND,
}


def may_occur(scientific_name: str, location: Location) -> bool:
    """For models without a range network. It knows the bundled birds' continents; any other may be anywhere."""
    return scientific_name not in _REGIONS or any(
        south <= location.latitude <= north and west <= location.longitude <= east
        for south, north, west, east in _REGIONS[scientific_name]
    )


def shares_in_week(shares: Floats, week: int | None) -> Floats:
    """[weeks, species] -> [species], 0 for those that do not occur. With no week, each one's highest."""
    peak = shares.max(0)
    share = peak if week is None else shares[week - 1]
    return share * ((peak >= LEAST_PEAK_SHARE) & (share >= np.minimum(LEAST_SHARE, LEAST_OF_PEAK * peak)))
