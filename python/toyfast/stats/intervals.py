"""Intervals for means, from Student's t."""

import math
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from toyfast.errors import InputError


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float


@cache
def t_quantile(probability: float, degrees: int) -> float:
    """The value that Student's t with `degrees` of freedom falls below with a probability of 0.5 or more."""
    if degrees > 40:
        # The Cornish-Fisher series around the normal quantile.
        z = NormalDist().inv_cdf(probability)
        first = (z**3 + z) / 4
        second = (5 * z**5 + 16 * z**3 + 3 * z) / 96
        third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
        return z + first / degrees + second / degrees**2 + third / degrees**3
    low, high = 0.0, math.pi / 2
    for _ in range(48):
        middle = (low + high) / 2
        if _central_mass(middle, degrees) < 2 * probability - 1:
            low = middle
        else:
            high = middle
    return math.sqrt(degrees) * math.tan(low)


def _central_mass(angle: float, degrees: int) -> float:
    """P(|t| < sqrt(degrees) * tan(angle)), which is a finite series for whole degrees."""
    is_odd = degrees % 2
    term, series = math.cos(angle) if is_odd else 1.0, 0.0
    for power in range(is_odd, degrees - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * series) if is_odd else math.sin(angle) * series


def mean_interval(values: ArrayLike, confidence: float = 0.95) -> Interval:
    """The mean of independent values. For an interval clustered by prompt, pass one mean for each prompt."""
    sample = np.asarray(values, dtype=np.float64)
    if len(sample) < 2:
        raise InputError(f"an interval needs at least 2 values, got {len(sample)}")
    mean, error = float(sample.mean()), float(sample.std(ddof=1)) / math.sqrt(len(sample))
    reach = t_quantile((1 + confidence) / 2, len(sample) - 1) * error
    return Interval(mean, mean - reach, mean + reach)
