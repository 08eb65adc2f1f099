"""A species' best bout, small enough to go into the document."""

import base64
import io
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import soundfile

from birdwatchd.detection.records import Bout
from birdwatchd.playback.sonogram import Sonogram, draw
from birdwatchd.playback.sounds import MARGIN_S, NoSoundError, Sound, Sounds
from birdwatchd.store.queries import History
from birdwatchd.store.records import Row

LONGEST_S = 6.0


class Example(NamedTuple):
    row: Row
    where: str = ""  # its file's name, or its source
    sonogram: Sonogram | None = None
    sound_url: str = ""
    why_none: str = ""


def _shortened(sound: Sound, bout: Bout) -> Sound:
    """The stretch with the most of the bird in it, which begins just before a song if it can."""
    spare_s = sound.seconds - LONGEST_S
    if spare_s <= 0:
        return sound
    cuts = np.clip([0, *(song.offset_s - sound.offset_s - MARGIN_S / 2 for song in bout.songs)], 0, spare_s)
    sounds = [(one.offset_s - sound.offset_s, one.duration_s) for one in bout.notes or bout.songs]
    at, length = np.reshape(sounds, (-1, 2, 1)).transpose(1, 0, 2)
    filled = ((at + length).clip(cuts, cuts + LONGEST_S) - at.clip(cuts, cuts + LONGEST_S)).sum(0)
    first = round(cuts[filled.argmax()] * sound.rate)
    pcm = sound.pcm[first : first + round(LONGEST_S * sound.rate)]
    return Sound(pcm, sound.rate, sound.offset_s + first / sound.rate)


def _url_of(sound: Sound) -> str:
    """MP3, which every browser plays."""
    file = io.BytesIO()
    soundfile.write(file, sound.pcm, sound.rate, format="MP3")
    return "data:audio/mpeg;base64," + base64.b64encode(file.getvalue()).decode()


def example_of(history: History, sounds: Sounds, candidates: list[Row], *, audible: bool) -> Example:
    """The first candidate that still has its sound."""
    reasons = []
    for row in candidates:
        if not (details := history.details(row)):
            reasons.append("Its record is damaged.")
            continue
        try:
            sound = _shortened(sounds.of(history, row, details), details.bout)
        except NoSoundError as error:
            reasons.append(str(error))
        else:
            where = PurePath(details.payload["file"]).name if row.recording else row.source
            return Example(row, where, draw(sound, details.bout), _url_of(sound) if audible else "")
    return Example(candidates[0], why_none=reasons[0])
