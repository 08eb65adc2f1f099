import subprocess

import numpy as np
import pytest

from birdwatchd.audio.files import read_audio
from birdwatchd.detection.voice import holds_voice

CLIP = 6 * 48000


@pytest.mark.parametrize("voice", ["en", "fr+m1", "de+f2"])
def test_a_few_words_under_a_dawn_chorus_are_heard_by_either_model(
    model, birdnet, recording, tmp_path, voice
):
    subprocess.run(["espeak-ng", "-v", voice, "-w", tmp_path / "words.wav", "over here"], check=True)
    words, clip = read_audio(tmp_path / "words.wav", 48000), recording("S4A03895_20190522_063000")[:CLIP]
    assert not holds_voice(model, clip) and not holds_voice(birdnet, clip)
    clip[-len(words) :] += words * clip.std() / words.std() / 2
    assert holds_voice(model, clip) and holds_voice(birdnet, clip)


@pytest.mark.parametrize("name", ["Strix_uralensis", "Cuculus_canorus_XC37447", "Columba_palumbus_XC130993"])
def test_low_birds_are_no_voice(birdnet, recording, name):
    assert not holds_voice(birdnet, recording(name)[:CLIP])


@pytest.mark.parametrize("samples", [np.zeros(1), np.zeros(CLIP), np.full(CLIP, np.nan)])
def test_nothing_is_no_voice(model, samples):
    assert not holds_voice(model, samples.astype(np.float32))
