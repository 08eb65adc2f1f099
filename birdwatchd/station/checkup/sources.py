"""Listens to a source for a few seconds."""

import select
from contextlib import closing

import numpy as np

from birdwatchd.audio.capture.feed import Feed, timeouts_for
from birdwatchd.audio.capture.level import ADVICE, Level, LevelMeter
from birdwatchd.audio.capture.wire import SourceError
from birdwatchd.audio.files import open_audio
from birdwatchd.detection.bandwidth import WIDE_HZ, top_of_recording
from birdwatchd.errors import BirdwatchError
from birdwatchd.station.checkup import Caution
from birdwatchd.station.config.schema import Source
from birdwatchd.station.config.settings import Settings

FILE_S = 10
STEP_16_BITS = 2.0**-15
TOO_QUIET_DBFS = -85  # within 3 bits or so of that step


def _listen(source: Source) -> tuple[np.ndarray, int, Level]:
    """The (frames, channels) that it took to measure the level, and their rate."""
    wait_s = timeouts_for(source.device, source.url).first_audio
    meter, heard = LevelMeter(source.channel), []
    with closing(
        Feed(source.device, source.url, None, ca_file=source.ca_file, channel=source.channel)
    ) as feed:
        while True:
            try:
                block = feed.receive() if select.select([feed], [], [], wait_s)[0] else None
            except SourceError as error:
                raise BirdwatchError(str(error)) from None
            if block is None:
                raise BirdwatchError(f"no audio for {wait_s} s")
            heard.append(block.frames.copy())
            if level := meter.add(block.frames, block.seconds):
                return np.concatenate(heard), block.rate, level


def _is_lost_in_rounding(frames: np.ndarray, level: Level) -> bool:
    """A microphone of 18 or 24 bits may be as quiet, and have no gain to raise: it loses nothing."""
    return level.rms_dbfs < TOO_QUIET_DBFS and np.diff(np.unique(frames)).min() >= 0.99 * STEP_16_BITS


def _with_band(found: str, frames: np.ndarray, rate: int, source: Source, settings: Settings) -> str:
    channels = frames.T[source.channel - 1 : source.channel] if source.channel else frames.T
    top_hz = max((top_of_recording(one, rate) for one in channels), default=WIDE_HZ)
    if top_hz >= WIDE_HZ:
        return found
    found += f"; it carries no sound above {top_hz / 1000:.1f} kHz"
    if unheard := settings.scope.unheard(settings.model, top_hz):
        return Caution(f"{found}, so it cannot hear {', '.join(unheard)}")
    return found


def check_source(source: Source, settings: Settings) -> str:
    if source.file:
        with open_audio(source.file) as audio:
            found = f"a file of {audio.duration_s:.0f} s at {audio.rate} Hz"
            frames = next(audio.frames(FILE_S), np.zeros((0, 1), np.float32))
            return _with_band(found, frames, audio.rate, source, settings)
    frames, rate, level = _listen(source)
    found = f"{rate} Hz, level {level.rms_dbfs:.0f} dBFS, peak {level.peak_dbfs:.0f} dBFS"
    if level.state != "ok":
        raise BirdwatchError(f"{found}: {ADVICE[level.state]}")
    if _is_lost_in_rounding(frames, level):
        raise BirdwatchError(f"{found}: too quiet for distant birds at 16 bits: turn the gain up")
    faults = [
        f"channel {number} is {state}" for number, state in enumerate(level.channels, 1) if state != "ok"
    ]
    return _with_band("; ".join([f"{found}: usable", *faults]), frames, rate, source, settings)
