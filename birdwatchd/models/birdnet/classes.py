"""Which of BirdNET 2.4's classes are not birds, and which birds call at night."""

import re

VOICE = "Human vocal"
_NOISES = {
    *("Dog", "Engine", "Environmental", "Fireworks", "Gun", "Noise", "Power tools", "Siren"),
    *(VOICE, "Human non-vocal", "Human whistle"),
}
_FROGS = """Acris Anaxyrus Dryophytes Eleutherodactylus Gastrophryne Hyliola Incilius Lithobates Pseudacris
Scaphiopus Spea"""
_INSECTS = """Allonemobius Amblycorypha Anaxipha Apis Atlanticus Conocephalus Cyrtoxipha Eunemobius Gryllus
Microcentrum Miogryllus Neoconocephalus Neonemobius Oecanthus Orchelimum Orocharis Phyllopalpus Pterophylla
Scudderia"""
_MAMMALS = "Alouatta Canis Odocoileus Sciurus Tamias Tamiasciurus"
_OTHER_GENERA = {*_FROGS.split(), *_INSECTS.split(), *_MAMMALS.split()}

_NIGHT_BIRD = re.compile(
    r"\b(Owl|Owlet|Boobook|Morepork|Nightjar|Nighthawk|Pauraque|Poorwill|will|widow|Potoo|Frogmouth"
    r"|Woodcock|Bittern|Crake|Rail)$"
)

BIRD, ANIMAL, NOISE = range(3)


def calls_at_night(english_name: str) -> bool:
    return bool(_NIGHT_BIRD.search(english_name))


def kind_of(scientific_name: str) -> int:
    if scientific_name in _NOISES:
        return NOISE
    return ANIMAL if scientific_name.partition(" ")[0] in _OTHER_GENERA else BIRD
