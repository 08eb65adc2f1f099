"""Recognises birdsong. The names in `__all__` are the library; all else may change with any release.

for bout in birdwatchd.analyze("dawn.wav"):
    print(bout.scientific_name, bout.start_s, bout.confidence, len(bout.songs))
"""

import importlib
import os
from typing import TYPE_CHECKING

from birdwatchd.errors import BirdwatchError, InputError, UsageError

__version__ = "0.2.0"
__all__ = [
    "Alert",
    "BirdwatchError",
    "Bout",
    "Contour",
    "Engine",
    "InputError",
    "Model",
    "Note",
    "Options",
    "Song",
    "UsageError",
    "analyze",
    "load_model",
    "notes",
    "plot",
    "read_store",
    "recording_start",
]

# onnxruntime reads this once, as it loads, and every import of it in this package comes after this line.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from birdwatchd.detection.records import Alert, Bout, Note, Song
    from birdwatchd.library import (
        Contour,
        Engine,
        Model,
        Options,
        analyze,
        load_model,
        notes,
        plot,
        read_store,
        recording_start,
    )
else:

    def __getattr__(name: str) -> object:
        """Loads the library when it is first used, since every command and helper process imports this package."""
        if name not in __all__:
            raise AttributeError(f"module 'birdwatchd' has no attribute {name!r}")
        is_record = name in ("Alert", "Bout", "Note", "Song")
        return getattr(
            importlib.import_module(".detection.records" if is_record else ".library", __name__), name
        )

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
