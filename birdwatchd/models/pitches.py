"""Which species sing too high for a source with a narrow band, and which sing very low."""

from collections.abc import Iterable

import numpy as np

from birdwatchd.models.model import Model

# The middle pitch of the song in Hz, by genus or species. For a bird that it lacks, its element HMMs tell.
# It is a rough guide to the high singers of the northern continents.
_HIGH_SINGERS = {
    4500: """Acanthis, Anthus, Apus, Cardellina, Carduelis, Chaetura, Chloris, Cinclus, Emberiza, Ficedula,
        Geothlypis, Junco, Leiothlypis, Locustella, Melospiza, Motacilla, Parkesia, Passerina, Periparus,
        Phylloscopus, Polioptila, Prunella, Saxicola, Seiurus, Serinus, Setophaga, Spinus, Spizella, Troglodytes,
        Actitis, Erithacus, Lophophanes, Phoenicurus ochruros, Poecile palustris, Remiz, Vermivora, Zosterops""",
    6000: """Aegithalos, Alcedo, Ammodramus, Ammospiza, Bombycilla, Centronyx, Certhia, Cisticola juncidis,
        Coccothraustes coccothraustes, Cyanistes, Mniotilta, Muscicapa, Passerculus, Psaltriparus,
        Setophaga castanea, Setophaga fusca""",
    8000: "Regulus ignicapilla, Regulus satrapa, Setophaga striata, Setophaga tigrina",
    7000: "Regulus regulus",
}
_PITCHES = {name.strip(): hz for hz, names in _HIGH_SINGERS.items() for name in names.split(",")}
_LOW_SINGERS = (
    "Botaurus ",
    "Bubo ",
    "Columba ",
    "Cuculus canorus",
    "Patagioenas ",
    "Streptopelia ",
    "Upupa ",
    "Zenaida ",
)


def sings_low(scientific_name: str) -> bool:
    """Whether its song lies under 1.3 kHz. Some of its calls may not."""
    return scientific_name.startswith(_LOW_SINGERS)


def _pitch_hz(model: Model, row: int) -> float:
    name = model.species[row].scientific_name
    if listed := _PITCHES.get(name) or _PITCHES.get(name.partition(" ")[0]):
        return listed
    if (bird := model.element_classes.get(row)) is None:
        return 0
    pitches, shares = np.array(sorted((np.mean(e.hz), e.share) for e in model.elements.repertoires[bird])).T
    return float(pitches[shares.cumsum().searchsorted(shares.sum() / 2)])


def out_of_band(model: Model, rows: Iterable[int], top_hz: float) -> list[int]:
    """Those of some rows of `model.species` whose songs lie mostly above `top_hz`."""
    return [row for row in rows if _pitch_hz(model, row) > top_hz]
