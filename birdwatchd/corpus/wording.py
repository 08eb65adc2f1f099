"""What the words of a label or of a folder's name say about a sound."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import takewhile

from birdwatchd.models.birdnet.classes import NOISE, kind_of
from birdwatchd.models.names import birds_called, is_name_of, usual_bird
from birdwatchd.models.species import Species, slug
from birdwatchd.store.records import Verdict

MAX_WORDS = 12  # a longer text is a remark
_DESCRIPTIONS = """song songs singing subsong call calls calling alarm flight contact begging trill drumming
male female adult juvenile pair label faint distant loud clear close near far good type"""
_DOUBTS = """not no non wrong false fp incorrect maybe perhaps possible possibly poss probable probably prob cf
unsure uncertain unknown unidentified mystery imitation imitating mimic mimicry mimicking"""
# As BirdNET-Analyzer names its folders of no class, and as people vary them.
_NOISES = {"noise", "noises", "silence", "wind", "rain", "traffic", "car", "cars", "speech"}
_OTHERS = {"other", "others", "background", "backgrounds", "negative", "negatives", "nocall", "no_call"}
_DESCRIBING, _DOUBTING = {"", *_DESCRIPTIONS.split()}, set(_DOUBTS.split())
_SPELLINGS: dict[Verdict, str] = {
    "right": "right r correct yes y true ok 1",
    "wrong": "wrong w incorrect no n false 0 -1",
    "unsure": "unsure u not_sure uncertain maybe",
    "other": "other o",
}
_VERDICTS = {word: verdict for verdict, words in _SPELLINGS.items() for word in words.split()}
_HARMLESS = "♂♀✓✔✅+|="  # other signs, such as ~ and ≠, deny or doubt
_BINOMIAL = re.compile(r"[a-z]{3,}(_[a-z]{2,}([aeiox]|[uinoe]s|um|[eou]r|on)){1,2}")


def _describes(word: str) -> bool:
    return word in _DESCRIBING or word.isdigit()


def verdict_named(text: str) -> Verdict | None:
    """In a table's Verdict column."""
    return "unsure" if text == "?" else _VERDICTS.get(text.casefold().rstrip(".!").replace(" ", "_"))


def is_doubtful(text: str) -> bool:
    """Whether it denies or questions what it names."""
    marked = bool(re.search(r"[?\uff1f]|^\W*[-!\u2013\u2212]|^\W+$", text.strip()))
    signed = any(
        sign == "¿" or unicodedata.category(sign) in ("Sm", "So") for sign in text if sign not in _HARMLESS
    )
    return marked or signed or bool(_DOUBTING & {*slug(text).split("_")})


def names_nothing(text: str) -> bool:
    """Whether it is empty, a number, or words like `song`."""
    return not is_doubtful(text) and all(map(_describes, slug(text).split("_")))


def denied(name: str) -> str:
    """The name in `-Genus species` or `not Genus species`; else nothing."""
    match = re.fullmatch(r"(?:'?[-\u2013\u2212]|no[tn][ _-])\s*(.+)", name.strip(), re.IGNORECASE)
    return match[1] if match else ""


def is_noise(name: str) -> bool:
    first = name.partition("_")[0]  # BirdNET's `Dog_Dog`
    no_bird = bool(re.fullmatch(r"no[nt]?_?(a_)?birds?", slug(name)))
    return no_bird or {*slug(name).split("_")} <= _NOISES or kind_of(first.capitalize()) == NOISE


def is_anything_else(name: str) -> bool:
    return slug(name) in _OTHERS or ({*slug(name).split("_")} <= _OTHERS | _NOISES and not is_noise(name))


def _cores(text: str) -> Iterator[str]:
    """The text, and then without more and more of the descriptions around it."""
    yield text
    words = slug(text).split("_")
    if len(words) <= MAX_WORDS:
        # Song begins the names of birds, and ends none.
        first = len(list(takewhile(lambda word: _describes(word) and word != "song", words)))
        last = len(list(takewhile(_describes, reversed(words))))
        for start in range(first + 1):
            yield from (" ".join(words[start : len(words) - end]) for end in range(last + 1))
    yield re.sub(r"^\s*song\s*[:,;-]", "", text, flags=re.IGNORECASE)


def means(text: str, species: Species, word: str = "") -> bool:
    """Whether a label names this species, by any of its names or by the user's own `word` for it."""
    if word and text.casefold() == word.casefold():
        return True
    cores = () if is_doubtful(text) else _cores(text)
    return any(is_name_of(core, species) or slug(core) == slug(word) != "" for core in cores)


def species_named(text: str) -> Species | None:
    """The species that a label names, as far as can be told without a model."""
    cores = [] if is_doubtful(text) or is_noise(text) else list(_cores(text))
    if bird := next(filter(None, map(usual_bird, cores)), None):
        return Species(bird.scientific[0], bird.english[0])
    core = min(filter(None, cores), key=len, default="")
    return (
        Species(scientific_name(core), "") if birds_called(core) or _BINOMIAL.fullmatch(slug(core)) else None
    )


def scientific_name(text: str) -> str:
    """One spelling for `erithacus_rubecula`, `ERITHACUS RUBECULA` and the like."""
    return " ".join(text.replace("_", " ").split()).capitalize()
