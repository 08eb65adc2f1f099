"""Counted results with their 95 % confidence bounds."""

import math
from collections.abc import Callable, Iterable

import msgspec

TAIL = 0.025  # on each side
Z = 1.959964  # the normal deviate that leaves TAIL above it


class Estimate(msgspec.Struct, frozen=True):
    value: float
    low: float
    high: float

    def percent(self) -> str:
        return f"{100 * self.value:.1f} % ({100 * self.low:.1f} to {100 * self.high:.1f})"


class Share(Estimate, frozen=True):
    count: int
    total: int

    def __str__(self) -> str:
        return f"{self.percent()}, {self.count} of {self.total}"


class HourlyRate(Estimate, frozen=True):
    count: int
    hours: float

    def __str__(self) -> str:
        bounds = f"({self.low:.2f} to {self.high:.2f})"
        return f"{self.value:.2f} an hour {bounds}, {self.count} in {60 * self.hours:.1f} min"


def share(outcomes: Iterable[bool]) -> Share | None:
    """The share that is true, with Wilson's interval. None if there is nothing to count."""
    listed = [bool(outcome) for outcome in outcomes]
    count, total = sum(listed), len(listed)
    if not total:
        return None
    bounds = wilson(count, total)
    return Share(bounds.value, bounds.low, bounds.high, count, total)


def wilson(count: float, total: float) -> Estimate:
    centre = (count + Z**2 / 2) / (total + Z**2)
    reach = Z * math.sqrt(count * (total - count) / total + Z**2 / 4) / (total + Z**2)
    low = centre - reach if count else 0.0
    high = centre + reach if count < total else 1.0
    return Estimate(count / total, low, high)


def hourly_rate(count: int, seconds: float) -> HourlyRate | None:
    """Events an hour, with the exact Poisson interval, which stays honest at a count of 0."""
    if seconds <= 0:
        return None
    hours, ceiling = seconds / 3600, 2.0 * count + 10
    low = _root(lambda mean: _poisson_cdf(count - 1, mean) - (1 - TAIL), ceiling) if count else 0.0
    high = _root(lambda mean: _poisson_cdf(count, mean) - TAIL, ceiling)
    return HourlyRate(count / hours, low / hours, high / hours, count, hours)


def _poisson_cdf(count: int, mean: float) -> float:
    return sum(math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(count + 1))


def _root(falling: Callable[[float], float], high: float) -> float:
    """Bisection from 0. It spares the base install scipy."""
    low = 0.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) > 0 else (low, middle)
    return high
