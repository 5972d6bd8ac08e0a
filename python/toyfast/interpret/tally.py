"""Summing strengths by feature and token. A full table of them would be gigabytes for a real vocabulary."""

import numpy as np
from numpy.typing import NDArray

from toyfast.interpret.sequences import Floats

_TOKEN_RANGE = 2**32  # a pair's key is feature * _TOKEN_RANGE + token
_LEAST_MERGED = 2**16


class Tally:
    """Holds one sum for each pair of a feature and a token that has occurred."""

    def __init__(self) -> None:
        # The first part has distinct keys in order. The others wait to be merged into it.
        self._keys: list[NDArray[np.int64]] = [np.zeros(0, np.int64)]
        self._sums: list[NDArray[np.floating]] = [np.zeros(0)]
        self._waiting = 0

    def add(self, features: NDArray[np.intp], tokens: NDArray[np.int64], strengths: Floats) -> None:
        self._keys.append(features * _TOKEN_RANGE + tokens)
        self._sums.append(strengths)
        self._waiting += len(strengths)
        # Waiting for as many as are held keeps the cost of all merges in proportion to what was added.
        if self._waiting > max(_LEAST_MERGED, len(self._keys[0])):
            self._merge()

    def of(self, feature: int) -> tuple[NDArray[np.int64], NDArray[np.floating]]:
        """The tokens that occurred with a feature, in order, and the sum for each."""
        if self._waiting:
            self._merge()
        start, end = np.searchsorted(self._keys[0], [feature * _TOKEN_RANGE, (feature + 1) * _TOKEN_RANGE])
        return self._keys[0][start:end] % _TOKEN_RANGE, self._sums[0][start:end]

    def _merge(self) -> None:
        keys, places = np.unique(np.concatenate(self._keys), return_inverse=True)
        sums = np.bincount(places, np.concatenate(self._sums)).astype(np.float64, copy=False)
        self._keys, self._sums = [keys], [sums]
        self._waiting = 0
