"""Keeping many models' samples in a temporary file, so that memory holds one at a time."""

import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from typing import IO, Any

from toyfast.audit.sampling import Sample
from toyfast.storage import naming
from toyfast.task import Task


@contextmanager
def shelved(task: Task, samples: Iterable[Sample]) -> Iterator[Sequence[Sample]]:
    """The samples as a sequence that reads each back when it is asked for. Go through it few times."""
    with naming("a temporary file"):
        file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        shelf = _Shelf(task, file)
        for sample in samples:
            shelf.add(sample)
            del sample  # or it would live while the next is taken
        yield shelf
    finally:
        with suppress(OSError):  # a write that failed is tried again on closing
            file.close()


class _Shelf(Sequence[Sample]):
    """The file has no name, so nothing but this object writes what it unpickles."""

    def __init__(self, task: Task, file: IO[bytes]) -> None:
        self._task, self._file = task, file
        self._starts: list[int] = []

    def add(self, sample: Sample) -> None:
        table = copy(sample.responses)
        table.words  # noqa: B018 - indexed once here, and not after each reading
        table.task, table.prompts = None, []  # a task may hold functions that do not pickle
        with naming(f"a temporary file in {tempfile.gettempdir()}"):
            self._starts.append(self._file.seek(0, os.SEEK_END))
            pickle.dump(replace(sample, responses=table), self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, number: Any) -> Any:
        self._file.seek(self._starts[number])
        sample: Sample = pickle.load(self._file)
        sample.responses.task, sample.responses.prompts = self._task, self._task.prompt_texts
        return sample
