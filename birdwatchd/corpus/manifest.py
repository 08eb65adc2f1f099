"""The recordings to train or evaluate on, from CSV manifests or a folder for each species."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from birdwatchd.audio.files import AUDIO_SUFFIXES, find_audio
from birdwatchd.corpus.labels import labels_beside, read_labels
from birdwatchd.corpus.tables import read_rows, read_text
from birdwatchd.errors import InputError, UsageError
from birdwatchd.models.species import slug

MANIFEST_NAME = "manifest.csv"
_COLUMNS = {
    "path": ("file", "filename", "file_name", "filepath", "file_path"),
    "species": ("scientific_name",),
    "common_name": ("commonname",),
    "fold": (),
    "recordist": ("credit",),
    "licence": ("license",),
    "source": (),
    "background_species": ("backgroundspecies",),
    "birds_possible": ("birdspossible",),
    "label": (),
    "labels": (),
}
_YES, _NO = {"yes", "y", "true", "1"}, {"no", "n", "false", "0", ""}
_NO_VALUE = {"", "na", "n_a", "nan", "null", "none"}  # as slugs; what R, pandas and people put in a blank
_SOUND_TYPES = {"", "song", "songs", "call", "calls", "alarm", "flight", "male", "female", "label"}


class Recording(msgspec.Struct, frozen=True):
    path: Path
    species: str = ""  # scientific name, as in "Erithacus rubecula"
    common_name: str = ""  # the scientific name, if no row gives one
    fold: int | None = None
    recordist: str = ""
    licence: str = ""
    source: str = ""
    background_species: tuple[str, ...] = ()
    birds_possible: bool = False
    label: str = ""  # what a sound that is no bird is, or the label file's word for the species
    spans: tuple[tuple[float, float], ...] = ()  # seconds; empty for the whole file
    synthetic: bool = False  # no file: training makes it, from the number in `path`


def read_sources(
    sources: Sequence[Path], *, folds: Collection[int] | None = None, labelled: bool = True
) -> list[Recording]:
    """Every recording of the sources, once. Raises UsageError with the file and line at fault.

    `folds` picks among the rows that have a fold; those without one are always kept. With `labelled` false,
    a recording needs no species, and a folder's name is only the `label` of the sounds in it.
    """
    found = [one for source in sources for one in _read_source(Path(source), labelled)]
    common_names = {one.species: one.common_name for one in reversed(found) if one.common_name}
    unique: dict[object, Recording] = {}
    for one in found:
        if folds is None or one.fold is None or one.fold in folds:
            named = replace(one, common_name=common_names.get(one.species, one.species))
            unique.setdefault((one.path.resolve(), one.species, one.spans), named)
    if found and not unique:
        raise UsageError(f"no recording of {', '.join(map(str, sources))} is in folds {sorted(folds or ())}")
    return list(unique.values())


def scientific_name(text: str) -> str:
    """One spelling for `erithacus_rubecula`, `ERITHACUS RUBECULA` and the like."""
    return " ".join(text.replace("_", " ").split()).capitalize()


def _read_source(source: Path, labelled: bool) -> list[Recording]:
    if (source / MANIFEST_NAME).is_file():
        source /= MANIFEST_NAME
    if source.is_dir():
        recordings = list(_read_folder(source, labelled))
    elif source.suffix.lower() in AUDIO_SUFFIXES and source.is_file():
        recordings = _apply_labels(Recording(source), labels_beside(source), labelled)
    else:
        recordings = list(_read_manifest(source, labelled))
    if not recordings:
        raise UsageError(f"{source}: holds no recordings")
    return recordings


def _read_folder(folder: Path, labelled: bool) -> Iterator[Recording]:
    def refuse(error: InputError) -> NoReturn:
        raise UsageError(str(error))

    for path in find_audio(folder, refuse):
        parents = path.relative_to(folder).parts[:-1]
        name = parents[0] if parents else folder.resolve().name
        if not labelled:
            recording = Recording(path, label=name)
        elif both := re.fullmatch(r"(\S+ [^_]+)_(.+)", name):  # BirdNET's "Genus species_Common Name"
            recording = Recording(path, scientific_name(both[1]), both[2])
        elif parents or re.fullmatch(r"[A-Z][a-z]+[ _][a-z]+", name):
            recording = Recording(path, scientific_name(name))
        else:
            recording = Recording(path)
        yield from _apply_labels(recording, labels_beside(path), labelled)


def _read_manifest(manifest: Path, labelled: bool) -> Iterator[Recording]:
    rows = read_rows(manifest, read_text(manifest), "path", _COLUMNS)
    if rows is None:
        raise UsageError(f"{manifest}: no header with a `path` column; the first line should be path,species")
    for line, row in rows:
        try:
            cells = {name: "" if name != "path" and _is_blank(text) else text for name, text in row.items()}
            recording = _parse_row(cells, manifest.parent)
            labels = _find(cells["labels"], manifest.parent) if cells["labels"] else None
            yield from _apply_labels(recording, labels or labels_beside(recording.path), labelled)
        except UsageError as error:
            raise UsageError(f"{manifest}, line {line}: {error}") from error


def _is_blank(text: str) -> bool:
    return len(text) <= len("#N/A") and slug(text) in _NO_VALUE


def _parse_row(row: dict[str, str], folder: Path) -> Recording:
    fold = re.fullmatch(r"(\d{1,9})(?:[.,]0*)?", row["fold"])
    if row["fold"] and not fold:
        raise UsageError(f"the fold {row['fold']!r} is not a whole number")
    if row["birds_possible"].lower() not in _YES | _NO:
        raise UsageError(f"birds_possible is {row['birds_possible']!r}, and should be yes or no")
    others = map(scientific_name, re.split("[;,|]", row["background_species"]))
    return Recording(
        path=_find(row["path"], folder),
        species=scientific_name(row["species"]),
        common_name=" ".join(row["common_name"].split()),
        fold=int(fold[1]) if fold else None,
        recordist=row["recordist"],
        licence=row["licence"],
        source=row["source"],
        background_species=tuple(filter(None, others)),
        birds_possible=row["birds_possible"].lower() in _YES,
        label=row["label"],
    )


def _find(text: str, folder: Path) -> Path:
    if not text:
        raise UsageError("the path is empty")
    path = folder / text.replace("\\", "/")
    try:
        if path.is_file():
            return path
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    raise UsageError(f"no file {path} (paths start from the manifest's folder)")


def _apply_labels(recording: Recording, path: Path | None, labelled: bool) -> list[Recording]:
    """The recording with its spans. One without a species becomes one for each that its labels name."""
    labels = read_labels(path, recording.path) if path else []

    def only(texts: Collection[str], species: str) -> Recording:
        spans = sorted({(one.start_s, one.end_s) for one in labels if one.text in texts})
        return replace(recording, species=species, spans=tuple(spans))

    texts = {label.text for label in labels}
    unnamed = {text for text in texts if all(w in _SOUND_TYPES or w.isdigit() for w in slug(text).split("_"))}
    if labelled and not recording.species:
        names = {text: scientific_name(text) for text in texts - unnamed}
        if not names:
            raise UsageError(
                f"{recording.path} has no species: give it one in a manifest's `species` column, "
                "or put it in a folder named like Emberiza_cirlus"
            )
        return [only([t for t in names if names[t] == name], name) for name in sorted(set(names.values()))]
    if not labels or not recording.species:
        return [only(texts, recording.species)]
    own = [slug(name) for name in (recording.species, recording.common_name, recording.label) if name]
    wanted = unnamed | {text for text in texts if any(f"_{name}_" in f"_{slug(text)}_" for name in own)}
    if not wanted:
        raise UsageError(
            f"{path}: no label names {recording.species}, only {', '.join(map(repr, sorted(texts)[:5]))}. "
            "If one of these means it, put that in a manifest's `label` column"
        )
    return [only(wanted, recording.species)]
