"""Counting a prompt once however often a task repeats it: its repeats are not independent evidence."""

import numpy as np
from numpy.typing import NDArray

from toyfast.stats import Interval, mean_interval
from toyfast.task import Task

Array = NDArray[np.float64]


class DistinctPrompts:
    """A task's rows, clustered by prompt and group."""

    def __init__(self, task: Task) -> None:
        numbers: dict[tuple[str, str], int] = {}
        keys = zip(map(str, task.prompts), task.groups, strict=True)
        self._numbers = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        _, self.first_rows, self._counts = np.unique(self._numbers, return_index=True, return_counts=True)

    def __len__(self) -> int:
        return len(self.first_rows)

    def means(self, values: Array) -> Array:
        """From a value for each row to one for each distinct prompt."""
        return np.bincount(self._numbers, values) / self._counts

    def interval(self, values: Array) -> Interval:
        """The mean over all rows, as uncertain as the distinct prompts leave it."""
        mean = float(values.mean())
        deviations = (self.means(values) - mean) * self._counts / self._counts.mean()
        reach = mean_interval(deviations).high - float(deviations.mean())
        return Interval(mean, mean - reach, mean + reach)
