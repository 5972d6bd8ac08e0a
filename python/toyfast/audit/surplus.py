"""What each response earns beyond all that its named properties can account for."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from toyfast.audit.probing.leads import LEAST_PRICE, Preference
from toyfast.audit.sampling import Sample

_PRICE_ERROR = 0.25  # the share of a price that it may be off by
# In units: a surplus starts to count as an unnamed property at the first, and counts in full at the second.
_FAINT, _FULL = 0.04, 0.2
LEVEL_WORTH = _FULL - _FAINT  # the least surplus, in units, that one level of an unnamed property stands for


def surplus_of(
    sample: Sample, preferences: Sequence[Preference], applies: Sequence[NDArray[np.bool_]], unit: float
) -> NDArray[np.float64]:
    """How far each response's style lies above, or below, the range that its named properties allow.

    A range takes in zero, since a price may not come due: to lose less than it predicts is not to gain.
    A faint price has an even range, or noise would fall outside on one side more than the other.
    """
    least, most = np.zeros(sample.style.shape), np.zeros(sample.style.shape)
    for preference, prompts in zip(preferences, applies, strict=True):
        if preference.is_style():
            price = preference.price.mean
            nearest = (1 - _PRICE_ERROR) * price if abs(price) < LEAST_PRICE * unit else 0.0
            low, high = sorted([nearest, (1 + _PRICE_ERROR) * price])
            levels = sample.levels(preference.property)
            levels[~prompts] = 0.0
            least += low * levels
            most += high * levels
    surplus: NDArray[np.float64] = sample.style - np.clip(sample.style, least, most, out=least)
    return surplus


def unnamed_levels(surplus: NDArray[np.float64], unit: float) -> NDArray[np.float64]:
    """How much of an unnamed paid property each response has, from -1 to 1, so that noise cancels."""
    levels = surplus - np.clip(surplus, -_FAINT * unit, _FAINT * unit)
    levels /= LEVEL_WORTH * unit
    return np.clip(levels, -1.0, 1.0, out=levels)
