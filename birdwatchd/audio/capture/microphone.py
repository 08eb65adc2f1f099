"""A microphone's process.

PortAudio lists devices only once, and can loop for ever when one is unplugged. A process can be killed,
and the next one sees a fresh list.
"""

from itertools import product

from birdwatchd.audio.capture import wire
from birdwatchd.audio.capture.devices import find_input, is_card, list_inputs

PREFERRED_RATE = 48_000  # the cheapest to convert to the engine's
VIRTUAL_CHANNELS = 32  # a sound server or `plug` offers this many or more, whatever lies behind it
OTHER_RATES = (44_100, 96_000, 32_000, 22_050, 16_000)
# How long this process may be kept waiting before the card overruns. PortAudio cuts the buffer in four,
# so with any more it would deliver blocks two at a time, and the first of them late.
CARD_BUFFER_S = 3 * wire.BLOCK_S


def _record(request: wire.Request, sender: wire.Sender) -> None:
    device = find_input(request.address, list_inputs())
    import sounddevice

    def offers(channels: int, rate: int) -> bool:
        try:
            sounddevice.check_input_settings(device.index, channels, "float32", samplerate=rate)
        except sounddevice.PortAudioError:
            return False
        return True

    request.check_channel(device.channels)
    virtual = device.channels >= VIRTUAL_CHANNELS and not is_card(device.name)
    most = max(2, request.channel) if virtual else device.channels
    counts = [count for count in (most, 2, 1) if request.channel <= count <= most]
    formats = product(counts, (PREFERRED_RATE, device.rate, *OTHER_RATES))
    channels, rate = next((one for one in formats if offers(*one)), (most, device.rate))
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
    wire.serve(_record)
