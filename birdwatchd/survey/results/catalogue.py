"""Which of a folder's recordings a file is, and which site a new one belongs to."""

import itertools
import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from birdwatchd.audio.fingerprint import Fingerprint, format_1_key, is_recording, shares_audio
from birdwatchd.store.queries import History
from birdwatchd.store.records import Recording
from birdwatchd.survey.job import Result
from birdwatchd.survey.results.recordings import extra_of
from birdwatchd.survey.sites import card_name, card_of, is_same_place

_PADDING_S = 0.1  # that a codec may add


class Match(NamedTuple):
    same: list[Recording]  # format 1 held a file again for each place where it had been
    earlier: list[Recording]  # as the file was before it was whole, or before it was edited or renamed
    whole: list[Recording]  # of which the file is only a part


class Catalogue:
    def __init__(self, history: History) -> None:
        self._history = history
        self._keys: defaultdict[str, set[bytes]] = defaultdict(set)  # by label, or by name if there is none
        self._by_audio: dict[tuple[int, ...], bytes] = {}
        self._sites: dict[str | Path, str] = {}  # of the recorders and the cards in this run
        self._last: dict[
            tuple[str, str], Recording
        ] = {}  # by folder and site, of those with no recorder's id
        for one in history.recordings():
            self.add(one)
            if not extra_of(one).recorder:
                self._last[os.path.dirname(one.path), one.site] = one  # noqa: PTH120
        self._taken = set(history.sites())

    def add(self, recording: Recording) -> None:
        known = extra_of(recording).fingerprint
        self._keys[known.label if known else Path(recording.path).name].add(recording.key)
        if known and any(known.probes):
            self._by_audio[known.probes] = recording.key

    def match(self, path: Path, own: Fingerprint) -> Match:
        """`path` is absolute. Raises OSError."""
        keys = self._keys[own.label] | self._keys[path.name]
        keys |= {one.key for one in self._history.recordings(path=str(path))}
        match = Match([], [], [])
        for one in filter(None, map(self._history.recording, sorted(keys))):
            other = extra_of(one).fingerprint
            if other == own:
                match.same.insert(0, one)
            elif other is None:
                if one.key == format_1_key(path, one.path):
                    match.same.append(one)
            elif shares_audio(path, own, other):
                (match.earlier if other.extent < own.extent else match.whole).append(one)
            elif one.path == str(path) and _was_edited(own, other):
                match.earlier.append(one)
        if not any(match) and (old := self._history.recording(self._by_audio.get(own.probes, b""))):
            is_same_file = not extra_of(old).time.start or extra_of(old).modified_s == int(
                path.stat().st_mtime
            )
            if is_same_file and not is_recording(old.path, old.key):
                match.earlier.append(old)
        return match

    def in_other_format(self, path: Path, result: Result) -> Recording | None:
        """The recording that this file was converted from, or to: its name, start and length are the same."""
        assert result.fingerprint
        keys = self._keys[result.fingerprint.label] if result.time.start else ()
        for one in filter(None, map(self._history.recording, sorted(keys))):
            other = Path(one.path)
            is_beside = other.parent == path.parent or extra_of(one).recorder == result.recorder != ""
            is_renamed = other.stem == path.stem and other.suffix.lower() != path.suffix.lower()
            if is_beside and is_renamed and abs(one.duration_s - result.duration_s) < _PADDING_S:
                return one
        return None

    def note_site(self, file: str, recorder: str, site: str) -> None:
        """A file that is known tells the site of the new ones beside it."""
        self._sites.setdefault(recorder or card_of(file), site)

    def site(self, file: str, recorder: str) -> str:
        if recorder:
            return self._sites.get(recorder, recorder)
        card = card_of(file)
        if card not in self._sites:
            self._sites[card] = self._site_of_new(card)
            self._taken.add(self._sites[card])
        return self._sites[card]

    def _site_of_new(self, card: Path) -> str:
        """A card that has taken the place of another is a new site, whatever its name."""
        for one in self._last.values():
            other = card_of(one.path)
            if is_recording(one.path, one.key) if other == card else is_same_place(card, other):
                return one.site
        for origin, site in self._sites.items():
            if isinstance(origin, Path) and is_same_place(card, origin):
                return site
        names = (card_name(card) + (f"-{number}" if number > 1 else "") for number in itertools.count(1))
        return next(name for name in names if name not in self._taken)


def _was_edited(own: Fingerprint, other: Fingerprint) -> bool:
    """Of two files that had one path. One recorder makes one recording at a time, and an empty copy is none."""
    is_signed = own.label[0].isdigit() and own.recorder != ""
    return not other.size or (is_signed and (own.label, own.recorder) == (other.label, other.recorder))
