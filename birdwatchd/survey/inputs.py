"""From the paths that a user names to the recordings in them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from birdwatchd.audio.files import find_audio
from birdwatchd.errors import InputError


class Input(NamedTuple):
    file: str  # as the user would type it
    name: Path  # its place in a results folder: from the named folder's own name down


def absolute(file: str) -> Path:
    """With no `..` in it. Links stay as they are."""
    path = Path(file).absolute()
    return path.parent.resolve() / path.name if ".." in path.parts else path


def find_inputs(
    paths: Sequence[str],
    on_error: Callable[[InputError], None],
    on_skip: Callable[[Path], None] | None = None,
) -> list[Input]:
    """Each named file, and the audio under each named folder. A path that comes twice counts once."""
    inputs: dict[str, Input] = {}
    for text in paths:
        path = Path(text)
        if os.path.isdir(text):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            top = Path(path.resolve().name)
            files = find_audio(path, on_error, on_skip)
            found = [Input(str(one), top / one.relative_to(path)) for one in files]
            if not found:
                on_error(InputError(f"{text}: no audio files in this folder"))
        else:
            found = [Input(text, Path(path.name))]
        for one in found:
            inputs.setdefault(os.path.abspath(one.file), one)  # noqa: PTH100 (links stay apart)
    return list(inputs.values())
