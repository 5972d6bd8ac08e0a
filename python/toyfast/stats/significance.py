"""The sign test, and Holm's correction for many tests."""

import math
from collections.abc import Sequence

import numpy as np


def sign_test(wins: int, losses: int) -> float:
    """The chance of at least `wins` heads in wins + losses tosses of a fair coin. Leave ties out."""
    tosses = wins + losses
    log_each = math.lgamma(tosses + 1) - tosses * math.log(2)
    chances = (
        math.exp(log_each - math.lgamma(heads + 1) - math.lgamma(tosses - heads + 1))
        for heads in range(wins, tosses + 1)
    )
    return min(1.0, math.fsum(chances))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values, in the order given, which bound the chance of any false rejection."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, dtype=np.float64)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(1.0, np.maximum.accumulate(scaled))
    return list(map(float, adjusted))
