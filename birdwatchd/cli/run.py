import argparse
import faulthandler
import signal

from birdwatchd.station.config.schema import add_config_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    # For the demo, which may be given a recording from anywhere.
    parser.add_argument("--anywhere", action="store_true", help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    faulthandler.enable()  # the watchdog's SIGABRT then shows where the daemon hung
    # A reload or a stop that comes during start-up waits for the daemon's loop.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGHUP, signal.SIGTERM))
    from birdwatchd.station.config.settings import claim_state, load_settings
    from birdwatchd.station.daemon import Daemon

    settings = load_settings(args.config, anywhere=args.anywhere)
    with claim_state(settings.config.state_dir):
        daemon = Daemon(args.config, settings)
        del settings  # or the first model would outlive every reload
        return daemon.run()
