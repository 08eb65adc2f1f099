"""A microphone's process.

PortAudio lists devices only once, and can loop for ever when one is unplugged. A process can be killed,
and the next one sees a fresh list.
"""

from birdwatchd.audio.capture import wire
from birdwatchd.audio.capture.devices import Input, find_input, list_inputs

PREFERRED_RATE = 48_000  # the cheapest to convert to the engine's
VIRTUAL_CHANNELS = 32  # a sound server or `plug` offers this many or more, and mixes to mono by itself
OTHER_RATES = (44_100, 96_000, 32_000, 22_050, 16_000)
# How long this process may be kept waiting before the card overruns. PortAudio cuts the buffer in four,
# so with any more it would deliver blocks two at a time, and the first of them late.
CARD_BUFFER_S = 3 * wire.BLOCK_S


def _record(device: Input, sender: wire.Sender) -> None:
    import sounddevice

    def offers(rate: int) -> bool:
        try:
            sounddevice.check_input_settings(device.index, channels, "float32", samplerate=rate)
        except sounddevice.PortAudioError:
            return False
        return True

    # Asked for one channel of a stereo card, PortAudio gives the left, which may be unused.
    channels = 1 if device.channels >= VIRTUAL_CHANNELS else min(device.channels, 2)
    rate = next(filter(offers, (PREFERRED_RATE, device.rate, *OTHER_RATES)), device.rate)
    frames = wire.block_frames(rate, channels)
    try:
        stream = sounddevice.RawInputStream(rate, frames, device.index, channels, "float32", CARD_BUFFER_S)
        stream.start()
        while True:
            audio, overran = stream.read(frames)
            heard = wire.uptime() - stream.read_available / rate
            sender.queue(audio, rate, channels, heard, wire.AUDIO_AFTER_OVERRUN if overran else wire.AUDIO)
            sender.send(wait=False)
            wire.still_alive()
    except sounddevice.PortAudioError as error:
        raise wire.SourceError(f"{device.name}: {error}") from None


if __name__ == "__main__":
    wire.serve(lambda wanted, sender: _record(find_input(wanted, list_inputs()), sender))
