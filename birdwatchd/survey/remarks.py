"""What a user should know of the recordings in a run: damage, a narrow band, and times in doubt."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import tzinfo
from pathlib import Path

from birdwatchd.cells import duration, minutes_and_seconds, plural
from birdwatchd.detection.bandwidth import NARROW_HZ
from birdwatchd.survey.job import Result

_LISTED = 5  # of the holes in a file, the files whose times disagree, and the kinds of file that were skipped


class Remarks:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._untimed: defaultdict[str, list[str]] = defaultdict(list)  # files, by the cause
        self._files = self._bouts = self._disputed = 0
        self._seconds = 0.0
        self._flat: list[str] = []
        self._narrow: list[tuple[str, float]] = []

    def add(self, file: str, result: Result, zone: tzinfo | None) -> None:
        self._files += 1
        self._bouts += len(result.packed)
        self._seconds += result.duration_s
        if result.is_flat:
            self._flat.append(file)
        elif result.top_hz <= NARROW_HZ:
            self._narrow.append((file, result.top_hz))
        time = result.time
        if time.origin(zone) is None:
            cause = "the time zone is not stated; give it with --timezone"
            if zone:
                cause = "the clocks changed in that hour; give --timezone as an offset, like UTC+1"
            self._untimed[time.why_not or cause].append(file)
        if time.start and (times := time.disagreement(zone)):
            self._disputed += 1
            taken = "name" if time.start.replace(tzinfo=None) == times[0].replace(tzinfo=None) else "header"
            if self._disputed <= _LISTED:
                self._say(
                    f"{file}: its name ({times[0]}) and its header ({times[1]}) disagree on the start; "
                    f"the {taken}'s is used"
                )

    def close(self, failed: int) -> None:
        if self._disputed > _LISTED:
            self._say(f"Name and header disagree in {plural(self._disputed - _LISTED, 'more file')}")
        for cause, files in self._untimed.items():
            self._say(f"No clock time for {_some(files)}: {cause}")
        if self._flat:
            self._say(f"Only a flat line in {_some(self._flat)}: was the microphone dead?")
        if self._narrow:
            names, tops = zip(*self._narrow, strict=True)
            self._say(f"No sound above {max(tops) / 1000:.1f} kHz in {_some(names)}: higher birds are missed")
        if self._files:
            audio = f"{plural(self._files, 'file')} ({duration(self._seconds)} of audio)"
            self._say(
                f"{plural(self._bouts, 'detection')} in {audio}{f'; {failed} failed' if failed else ''}"
            )


def _some(files: Sequence[str]) -> str:
    return files[0] + (f" and {plural(len(files) - 1, 'other file')}" if files[1:] else "")


def describe_holes(file: str, holes: Iterable[tuple[float, float]]) -> str:
    spans = [f"{minutes_and_seconds(start)} to {minutes_and_seconds(end)}" for start, end in holes]
    more = f" and in {plural(len(spans) - _LISTED, 'more place')}" if spans[_LISTED:] else ""
    is_stamped = not file.lower().endswith((".mp3", ".mp2", ".aac"))
    later = (
        "later times are kept" if is_stamped else "its format has no time stamps, so later times may be off"
    )
    return f"{file}: damaged from {', '.join(spans[:_LISTED])}{more}; {later}"


def describe_skipped(paths: list[Path]) -> str:
    kinds = Counter(path.suffix.lower() or "with no suffix" for path in paths)
    listed = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(_LISTED))
    more = ", and others" if len(kinds) > _LISTED else ""
    return f"Skipped {plural(len(paths), 'file')} of no known audio type: {listed}{more}"
