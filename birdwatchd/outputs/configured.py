"""Makes the outputs that are on, other than MQTT. Nothing is imported for one that is off."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from birdwatchd.errors import UsageError
from birdwatchd.outputs.output import Output

if TYPE_CHECKING:
    from birdwatchd.models.model import Model
    from birdwatchd.station.config.schema import Config


class TriableOutput(Output):
    def try_out(self) -> str:
        """For `check`: reaches the far end now, and says what it found. Raises OutputError."""
        raise NotImplementedError


@contextmanager
def _section(key: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{key}: {error}") from None


def configured_outputs(config: "Config", model: "Model") -> list[TriableOutput]:
    """Reads their secrets, and reaches no network. Raises UsageError."""
    outputs: list[TriableOutput] = []
    names: Counter[str] = Counter()
    for settings in config.notify:
        from birdwatchd.outputs.notify.notifier import Notifier

        with _section("notify"):
            notifier = Notifier(settings, config)
        names[notifier.name] += 1
        if names[notifier.name] > 1:
            notifier.name += f"-{names[notifier.name]}"
        outputs.append(notifier)
    if config.webhook:
        from birdwatchd.outputs.webhook import WebhookOutput

        with _section("webhook"):
            outputs.append(WebhookOutput(config.webhook, config.station))
    if config.birdweather:
        from birdwatchd.outputs.birdweather import BirdweatherOutput

        with _section("birdweather"):
            outputs.append(BirdweatherOutput(config.birdweather, config, model))
    return outputs
