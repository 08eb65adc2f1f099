"""Verdicts from a Raven table that its user has edited."""

import functools
from collections import Counter, defaultdict
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from birdwatchd.corpus.tables import read_rows, read_text
from birdwatchd.corpus.wording import verdict_named
from birdwatchd.errors import UsageError
from birdwatchd.models.species import Species, slug
from birdwatchd.review.names import Names
from birdwatchd.store.records import Recording, Row, Verdict
from birdwatchd.store.writing import Store

SLACK_S = 0.01
_COLUMNS = {
    "id": (),
    "verdict": ("valid", "correct"),
    "common_name": (),
    "scientific_name": (),
    "begin_path": ("begin_file",),
    "file_offset_s": (),
}
# Where the songs of one bout disagree: one that is right shows that the bird was there.
_STRONGEST_FIRST: tuple[Verdict, ...] = ("right", "other", "unsure", "wrong")


class Judgement(NamedTuple):
    verdict: Verdict
    species: Species | None = None


class Outcome(NamedTuple):
    counts: Counter[str]  # by verdict, and of those that were `known` already or `superseded` since
    problems: list[str]


class TableReader:
    def __init__(self, store: Store, names: Names) -> None:
        self._store = store
        self._find = functools.cache(lambda name: names.find(name, store))
        self._rows_of = functools.lru_cache(1)(store.rows_of)
        self._names = defaultdict[str, set[str]](set)  # all that a species has gone by here, as slugs
        for scientific, common in store.all_names():
            self._names[scientific] |= {slug(scientific), slug(common)}

    def read(self, path: Path) -> Outcome:
        """Stores the table's verdicts, but for the bouts that have a problem. Raises UsageError."""
        text = read_text(path)
        tries = (read_rows(path, text, key, _COLUMNS) for key in ("id", "begin_path"))
        lines = next((one for one in tries if one is not None), None)
        if lines is None:
            raise UsageError(f"{path}: it has no column Id or Begin Path, so it is no Raven table of ours")
        found, problems, refused = defaultdict[Row, set[Judgement]](set), [], set()
        has_ids = any(cells["id"] for _, cells in lines)
        for number, cells in lines:
            # A box that the user has drawn has no id.
            row = self._store.row(cells["id"].lower()) or (
                self._at(cells) if cells["id"] or not has_ids else None
            )
            try:
                if row and (judgement := self._judgement(row, cells)):
                    found[row].add(judgement)
                elif not row and (cells["verdict"] or cells["id"] or not has_ids):
                    raise UsageError("this box is none of the folder's detections.")
            except UsageError as error:
                problems.append(f"{path}, line {number}: {error}")
                refused.add(row)
        counts = Counter[str]()
        with self._store.transaction():
            for row, given in found.items():
                chosen = min(given, key=lambda one: _STRONGEST_FIRST.index(one.verdict))
                if sum(one.verdict == chosen.verdict for one in given) > 1:
                    problems.append(f"{path}: the songs of the bout {row.id} are given different species.")
                elif row not in refused:
                    counts[self._apply(row, chosen, path.stat().st_mtime)] += 1
        return Outcome(counts, problems)

    def _judgement(self, row: Row, cells: dict[str, str]) -> Judgement | None:
        typed = cells["verdict"]
        verdict = verdict_named(typed)
        own = self._names[row.heard_as] | self._names[row.scientific_name] | {""}
        edited = [name for name in (cells["common_name"], cells["scientific_name"]) if slug(name) not in own]
        if typed and not verdict:
            try:
                self._find(typed)
            except UsageError as error:
                raise UsageError(f"a verdict is right, wrong, unsure or a species. {error}") from None
            edited.append(typed)
        named = {one.scientific_name: one for one in map(self._find, edited)}
        if len(named) > 1:
            raise UsageError(f"it names two species: {' and '.join(named)}.")
        if named and verdict != "unsure":
            ((name, species),) = named.items()
            return (
                Judgement("other", species)
                if name != row.heard_as
                else Judgement("wrong" if verdict == "wrong" else "right")
            )
        is_corrected = row.verdict == "other" and slug(cells["scientific_name"]) == slug(row.scientific_name)
        if is_corrected and verdict in ("right", "other"):
            return Judgement("other", self._find(row.scientific_name))
        if verdict == "other":
            raise UsageError("say which species it is, in place of `other`.")
        return verdict and Judgement(verdict)

    def _apply(self, row: Row, judgement: Judgement, saved_s: float) -> str:
        verdict, species = judgement
        if row.verdict == verdict and (not species or species.scientific_name == row.scientific_name):
            return "known"
        query = "SELECT 1 FROM verdicts WHERE id = ? AND time > ?"
        if self._store.db.execute(query, (row.id, saved_s * 1000)).fetchone():
            return "superseded"
        self._store.judge(row.id, verdict, species)
        return verdict

    @functools.cached_property
    def _recordings(self) -> dict[str, list[Recording]]:
        """By path, and by file name: Raven writes the paths of the computer that it runs on."""
        found = defaultdict(list)
        for one in self._store.recordings():
            for key in (one.path, Path(one.path).name):
                found[key].append(one)
        return found

    def _at(self, cells: dict[str, str]) -> Row | None:
        """The one detection at a box's place, for the tables of release 0.1.0 and those of an earlier analysis."""
        path = cells["begin_path"]
        recordings = self._recordings[path] or self._recordings[PureWindowsPath(path).name]
        try:
            (recording,), at_s = recordings, float(cells["file_offset_s"].replace(",", "."))
        except ValueError:
            return None
        names = {slug(cells["common_name"]), slug(cells["scientific_name"])}
        delays = ((at_s - (row.start_s or 0), row) for row in self._rows_of(recording))
        around = [(delay, row) for delay, row in delays if -SLACK_S < delay < row.duration_s]
        rows = [row for _, row in around if names & self._names[row.heard_as]]
        rows = rows or [row for delay, row in around if delay < SLACK_S and not cells["id"]]
        return self._store.row(rows[0].id) if len(rows) == 1 else None
