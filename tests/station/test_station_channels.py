import numpy as np
import soundfile


def test_a_source_is_heard_on_every_channel_or_on_the_one_that_it_names(station, song):
    samples, rate = soundfile.read(song.once)
    noise = np.random.default_rng(0).normal(0, 0.2, len(samples))
    soundfile.write(
        station.folder / "array.wav", np.column_stack([noise, 0 * noise, samples, -samples]), rate
    )
    pins = {"all": None, "noise": 1, "bird": 3, "absent": 5}
    sources = [
        {"name": name, "file": "array.wav", "speed": 100} | ({"channel": pin} if pin else {})
        for name, pin in pins.items()
    ]
    assert station.start(sources=sources).wait() == 1
    assert sorted(row["source"] for row in station.rows()) == ["all", "bird"]
