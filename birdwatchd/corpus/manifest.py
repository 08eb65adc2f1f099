"""The recordings to train or evaluate on, from CSV manifests or a folder for each species."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from birdwatchd.audio.files import AUDIO_SUFFIXES, find_audio
from birdwatchd.corpus.labels import Label, labels_beside, read_labels
from birdwatchd.corpus.tables import is_blank, read_rows, read_text
from birdwatchd.corpus.wording import (
    denied,
    is_anything_else,
    is_doubtful,
    is_noise,
    means,
    names_nothing,
    scientific_name,
    species_named,
)
from birdwatchd.errors import InputError, UsageError
from birdwatchd.models.names import birds_called, is_name_of, usual_bird
from birdwatchd.models.species import Species

log = logging.getLogger(__name__)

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
ANY_SPECIES = "*"

Known = Callable[[str], Species | None]  # a model's species, by a name in any of its languages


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
    not_species: str = ""  # it may hold any sound but this species; ANY_SPECIES: but those being taught
    synthetic: bool = False  # no file: training makes it, from the number in `path`


def read_sources(
    sources: Sequence[Path],
    *,
    folds: Collection[int] | None = None,
    labelled: bool = True,
    known: Known = lambda _: None,
) -> list[Recording]:
    """Every recording of the sources, once. Raises UsageError with the file and line at fault.

    `folds` picks among the rows that have a fold; those without one are always kept. With `labelled` false,
    a recording needs no species, and a folder's name is only the `label` of the sounds in it.
    """
    known = cache(known)
    found = [one for source in sources for one in _read_source(Path(source), labelled, known)]
    common_names = {one.species: one.common_name for one in reversed(found) if one.common_name}
    unique: dict[object, Recording] = {}
    for one in found:
        if folds is None or one.fold is None or one.fold in folds:
            named = replace(one, common_name=common_names.get(one.species, one.species))
            unique.setdefault((one.path.resolve(), one.species, one.not_species, one.spans), named)
    if found and not unique:
        raise UsageError(f"no recording of {', '.join(map(str, sources))} is in folds {sorted(folds or ())}")
    return list(unique.values())


def _read_source(source: Path, labelled: bool, known: Known) -> list[Recording]:
    if (source / MANIFEST_NAME).is_file():
        source /= MANIFEST_NAME
    if source.is_dir():
        recordings = list(_read_folder(source, labelled, known))
    elif source.suffix.lower() in AUDIO_SUFFIXES and source.is_file():
        recordings = _apply_labels(Recording(source), labels_beside(source), labelled, known)
    else:
        recordings = list(_read_manifest(source, labelled, known))
    if not recordings:
        raise UsageError(f"{source}: holds no recordings")
    return recordings


def _read_folder(folder: Path, labelled: bool, known: Known) -> Iterator[Recording]:
    def refuse(error: InputError) -> NoReturn:
        raise UsageError(str(error))

    for path in find_audio(folder, refuse):
        parents = path.relative_to(folder).parts[:-1]
        name = parents[0] if parents else folder.resolve().name
        lone = not parents and not re.fullmatch(r"-?([A-Z][a-z]+[ _][a-z]+|\S+ [^_]+_.+)", name)
        for recording in [Recording(path)] if lone and labelled else _in_folder(path, name, labelled):
            yield from _apply_labels(recording, labels_beside(path), labelled, known)


def _in_folder(path: Path, name: str, labelled: bool) -> list[Recording]:
    """As BirdNET-Analyzer reads a folder's name, in which commas part several species."""
    parts = name.split(",") if all("_" in part for part in name.split(",")) else [name]
    if not labelled:
        of_species = any(map(species_named, (denied(name), denied(name).partition("_")[0])))
        return [_named(Recording(path), name) if of_species else Recording(path, label=name)]
    found = [_named(Recording(path), part) for part in parts]
    species = {one.species for one in found if one.species}
    return [replace(one, background_species=tuple(sorted(species - {one.species}))) for one in found]


def _named(recording: Recording, name: str) -> Recording:
    """With what a folder's name or a `species` cell says: a species, what it is not, or a sound to reject."""
    if not name:
        return recording
    if is_noise(name):
        return replace(recording, label=name)
    if is_anything_else(name):
        return replace(recording, label=name, not_species=ANY_SPECIES, birds_possible=True)
    bare = denied(name) or name.strip()
    if is_doubtful(bare):
        raise UsageError(f"{recording.path}: {name!r} is no sure species. Name it, or leave it out")
    both = re.fullmatch(r"(\S+ [^_]+)_(.+)", bare)  # BirdNET's "Genus species_Common Name"
    species = scientific_name(both[1] if both else bare)
    if denied(name):
        return replace(recording, not_species=species, birds_possible=True)
    return replace(recording, species=species, common_name=recording.common_name or (both[2] if both else ""))


def _read_manifest(manifest: Path, labelled: bool, known: Known) -> Iterator[Recording]:
    rows = read_rows(manifest, read_text(manifest), "path", _COLUMNS)
    if rows is None:
        raise UsageError(f"{manifest}: no header with a `path` column; the first line should be path,species")
    for line, row in rows:
        try:
            cells = {
                name: "" if name != "path" and (is_blank(text) or text == "-") else text
                for name, text in row.items()
            }
            recording = _named(_parse_row(cells, manifest.parent), cells["species"])
            labels = _find(cells["labels"], manifest.parent) if cells["labels"] else None
            yield from _apply_labels(recording, labels or labels_beside(recording.path), labelled, known)
        except UsageError as error:
            raise UsageError(f"{manifest}, line {line}: {error}") from error


def _parse_row(row: dict[str, str], folder: Path) -> Recording:
    fold = re.fullmatch(r"(\d{1,9})(?:[.,]0*)?", row["fold"])
    if row["fold"] and not fold:
        raise UsageError(f"the fold {row['fold']!r} is not a whole number")
    if row["birds_possible"].lower() not in _YES | _NO:
        raise UsageError(f"birds_possible is {row['birds_possible']!r}, and should be yes or no")
    others = map(scientific_name, re.split("[;,|]", row["background_species"]))
    return Recording(
        path=_find(row["path"], folder),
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


def _apply_labels(recording: Recording, path: Path | None, labelled: bool, known: Known) -> list[Recording]:
    """The recording with its spans. One without a species becomes one for each that its labels name."""
    labels = read_labels(path, recording.path) if path else []

    def only(chosen: Iterable[Label], one: Recording) -> Recording:
        # Raven repeats each selection for every view.
        return replace(one, spans=tuple(sorted({(label.start_s, label.end_s) for label in chosen})))

    if not recording.species and (not labelled or recording.not_species or is_noise(recording.label)):
        return [only(labels, recording)]
    if recording.species and not path:
        return [recording]
    sure = [label for label in labels if not any(map(is_doubtful, (*label.names, *label.remarks)))]
    texts = {label.text for label in sure}
    if recording.species:
        own = Species(recording.species, recording.common_name or recording.species)
        species = {
            text: own
            for text in texts
            if names_nothing(text) or means(text, own, recording.label) or _same(text, own, known)
        }
        _check_columns(path, sure, species, known, own)
        if not species:
            shown = ", ".join(map(repr, sorted({label.text for label in labels})[:5]))
            raise UsageError(
                f"{path}: no label names {recording.species}, only {shown}. "
                "If one of these means it, put that in a manifest's `label` column"
            )
    else:
        species = {text: named for text in texts if (named := species_named(text) or known(text))}
        _check_columns(path, sure, species, known, None)
        if not species:
            raise UsageError(
                f"{recording.path} has no species: give it one in a manifest's `species` column, "
                "or put it in a folder named like Emberiza_cirlus"
            )
    chosen = defaultdict(list)
    for label in sure:
        if named := species.get(label.text):
            chosen[named.scientific_name].append(label)
    if left_out := len(labels) - sum(map(len, chosen.values())):
        shown = ", ".join(map(repr, sorted(texts - set(species))[:5])) or "those in doubt"
        log.info("%s: %d of %d labels are left out, such as %s", path, left_out, len(labels), shown)
    return [only(chosen[name], replace(recording, species=name)) for name in sorted(chosen)]


def _same(text: str, species: Species, known: Known) -> bool:
    found = None if is_doubtful(text) or species_named(text) else known(text)
    return found is not None and is_name_of(species.scientific_name, found)


def _check_columns(
    path: Path | None, labels: Sequence[Label], used: Mapping[str, Species], known: Known, own: Species | None
) -> None:
    """Refuses a Raven row that names two species: one column was corrected, and there is no telling which."""
    partners: dict[tuple[str, int], str] = {}
    rows = {(one.text, one.names, one.remarks): one.line for one in reversed(labels)}
    for (text, names, remarks), line in reversed(rows.items()):
        species = used.get(text)
        for column, other in enumerate((*names, *remarks)):
            if species is None:
                differs = own is not None and column < len(names) and means(other, own)
            elif names_nothing(other) or means(other, species) or _same(other, species, known):
                differs = False
            elif usual_bird(other) or birds_called(other) or is_noise(other):
                differs = True
            else:  # of a species that is new to us, any one common name is as good as another
                is_new = not (usual_bird(species.scientific_name) or known(species.scientific_name))
                is_new &= species.common_name in ("", species.scientific_name)
                differs = column < len(names) and not (
                    is_new and partners.setdefault((text, column), other) == other
                )
            if differs:
                raise UsageError(
                    f"{path}, line {line}: one column says {text!r} and another {other!r}. "
                    "Make them agree, or empty the one that is wrong"
                )
