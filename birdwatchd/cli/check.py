import argparse
from collections.abc import Callable
from functools import partial

from birdwatchd.errors import BirdwatchError
from birdwatchd.station.checkup import Caution, access, parts, sources
from birdwatchd.station.config.schema import add_config_argument
from birdwatchd.station.config.settings import load_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args.config)
    config, model = settings.config, settings.model
    checks: dict[str, Callable[[], str]] = {
        "configuration": lambda: (
            f"station {config.station}, {len(settings.species)} species, model {model.id}"
        ),
        "files": partial(access.check_access, args.config, config),
        "state": partial(parts.check_state, config),
        "clock": parts.check_clock,
        **{f"source {one.name}": partial(sources.check_source, one, settings) for one in config.sources},
        "broker": partial(parts.check_broker, settings) if config.mqtt else lambda: "none is configured",
        **{output.name: output.try_out for output in settings.outputs},
    }
    failed = False
    for name, check in checks.items():
        try:
            found = check()
            print(f"{'warn' if isinstance(found, Caution) else 'ok':6}{name}: {found}", flush=True)
        except (BirdwatchError, OSError) as error:
            print(f"FAIL  {name}: {error}", flush=True)
            failed = True
    return int(failed)
