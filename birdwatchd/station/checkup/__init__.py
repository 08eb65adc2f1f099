"""Tries each part of a station for real. A check returns what it found, or raises with what is wrong."""


class Caution(str):
    """A finding that is no fault, but is not all well either."""
