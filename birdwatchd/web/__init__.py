"""The station's read-only web page. The daemon runs `serve` in a process of its own."""

from birdwatchd.web.server import serve

__all__ = ["serve"]
