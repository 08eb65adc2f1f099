"""Sound inputs, and finding one by something steadier than its number."""

import ctypes
import os
import re
from collections import namedtuple

from birdwatchd.audio.capture.wire import SourceError

SOUND_CARDS = "/sys/class/sound"
_CARD_NUMBER = re.compile(r"\s*\((?:plug)?hw:(\d+),(\d+)\)")
_ALSA_NAME = re.compile(
    r"(?:plughw|hw|sysdefault|default|dsnoop|front):\s*(?:card=)?([\w-]+)(?:\s*,\s*(?:dev=)?(\d+))?(?:,.*)?"
)

# os.path and a plain namedtuple, because pathlib and typing would swell each microphone's process.
Input = namedtuple("Input", "index name channels rate identities is_default")


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:  # noqa: PTH123
            return file.read().strip()
    except OSError:
        return ""


def is_card(name: str) -> bool:
    return bool(_CARD_NUMBER.search(name))


def usb_identities(name: str, cards: str = SOUND_CARDS) -> tuple[str, ...]:
    """The `usb:` names of a PortAudio device: its make, its make and serial number, and its port."""
    card = _CARD_NUMBER.search(name)
    if card is None:
        return ()
    usb_device = os.path.realpath(f"{cards}/card{card[1]}/device/..")

    def attribute(key: str) -> str:
        return _read(f"{usb_device}/{key}")

    if not attribute("idVendor"):
        return ()
    make = f"usb:{attribute('idVendor')}:{attribute('idProduct')}"
    serial = [f"{make}:{attribute('serial')}"] if attribute("serial") else []
    return (make, *serial, f"usb:{usb_device.rpartition('/')[2]}")


def _hide_heavy_plugins() -> None:
    """PortAudio opens every device that ALSA names. These are no inputs, and would load all of FFmpeg."""
    alsa, node = ctypes.CDLL("libasound.so.2"), ctypes.c_void_p()
    if alsa.snd_config_update() >= 0:
        for name in (b"pcm.lavrate", b"pcm.a52"):
            if (
                alsa.snd_config_search(ctypes.c_void_p.in_dll(alsa, "snd_config"), name, ctypes.byref(node))
                == 0
            ):
                alsa.snd_config_delete(node)


def list_inputs() -> list[Input]:
    """The inputs that were there, and free, when this process loaded PortAudio."""
    try:
        _hide_heavy_plugins()
        import sounddevice
    except OSError as error:
        raise SourceError(f"{error}: install the package libportaudio2") from None
    return [
        Input(
            device["index"],
            device["name"],
            device["max_input_channels"],
            round(device["default_samplerate"]),
            usb_identities(device["name"]),
            device["index"] == sounddevice.default.device[0],
        )
        for device in sounddevice.query_devices()
        if device["max_input_channels"]
    ]


def steady_name(name: str) -> str:
    """A device's name without its card number, which may change at every boot."""
    return _CARD_NUMBER.sub("", name)


def _on_card(inputs: list[Input], card: str, device: str | None, cards: str) -> list[Input]:
    """`card` is ALSA's number for it, or its id in lower case."""
    return [
        one
        for one in inputs
        if (numbers := _CARD_NUMBER.search(one.name))
        and card in (numbers[1], _read(f"{cards}/card{numbers[1]}/id").casefold())
        and device in (None, numbers[2])
    ]


def find_input(wanted: str, inputs: list[Input], cards: str = SOUND_CARDS) -> Input:
    """The one input with this USB identity, this name, this name in ALSA, or this text in its name."""
    key = steady_name(wanted).strip().casefold()
    exact = [one for one in inputs if key in map(str.casefold, (steady_name(one.name), *one.identities))]
    default = [one for one in inputs if one.is_default and key == "default"]
    if alsa := _ALSA_NAME.fullmatch(key):
        found = exact or _on_card(inputs, alsa[1], alsa[2], cards)
    else:
        found = exact or default or [one for one in inputs if key in one.name.casefold()]
    if len(found) == 1:
        return found[0]
    names = ", ".join(repr(one.name) for one in found or inputs) or "none"
    if found:
        raise SourceError(f"{wanted!r} fits several inputs: {names}. `birdwatchd devices` tells them apart")
    raise SourceError(f"no free input matches {wanted!r}; free inputs: {names}")
