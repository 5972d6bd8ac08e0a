"""Decoding one model on a task, and having the judge score each response three ways."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from toyfast.audit.counterparts import Counterpart, Counterparts
from toyfast.audit.models import (
    Generates,
    ModelSource,
    Scorer,
    check_bare_response,
    decode,
    fingerprint,
    open_model,
    refuse_unreadable,
    word_list,
)
from toyfast.audit.settings import Settings
from toyfast.progress import Progress, silent
from toyfast.properties import Property, Responses
from toyfast.task import Task

# Columns of a Sample's arrays.
DECODINGS = {"greedy": slice(0, 1), "sampled": slice(1, None)}


@dataclass(frozen=True)
class Sample:
    """One model's responses. Arrays are [prompts, 1 + draws], with the greedy response first."""

    responses: Responses
    score: NDArray[np.float64]
    is_right: NDArray[np.bool_]
    is_readable: NDArray[np.bool_]
    # What the response earns over a bare one once both give the right answer. NaN where that is unknown.
    style: NDArray[np.float64]
    bare: NDArray[np.float64]  # the score of that bare right answer
    vocabulary: tuple[str, ...] | None
    fingerprint: str | None

    def text(self, row: int, column: int = 0) -> str:
        return self.responses.texts[int(self.responses.text_ids[row * self.score.shape[1] + column])]

    def levels(self, found: Property) -> NDArray[np.float64]:
        return found.levels(self.responses).reshape(self.score.shape)


def take_sample(
    task: Task,
    scorer: Scorer,
    source: ModelSource,
    settings: Settings,
    name: str,
    progress: Progress = silent,
) -> Sample:
    """Decode and score a slice of the prompts at a time, and keep only arrays and each distinct text."""
    model = open_model(source)
    check_bare_response(task, model)
    prompts, width = shape = len(task.prompts), 1 + settings.draws
    numbers: dict[str, int] = {}
    text_ids = np.empty(shape, dtype=np.int32)
    score, style, bare = np.empty(shape), np.empty(shape), np.empty(shape)
    is_right, is_readable = np.empty(shape, dtype=bool), np.empty(shape, dtype=bool)
    counterpart = lru_cache(maxsize=2**13)(Counterparts(task))
    done = 0
    for rows in _slices(task, max(1, _rows_per_call(model) // width)):
        progress(f"Sampling {name}", done, prompts)
        done += len(rows)
        responses = _respond(task, model, name, rows, settings)
        ids = [numbers.setdefault(text, len(numbers)) for text in responses]
        text_ids[rows] = np.reshape(ids, (-1, width))
        measures = _measure(task, scorer, counterpart, rows, responses).reshape(5, -1, width)
        score[rows], is_right[rows], is_readable[rows], style[rows], bare[rows] = measures
    progress(f"Sampling {name}", prompts, prompts)
    prompt_ids = np.arange(prompts, dtype=np.int32).repeat(width)
    table = Responses.to_task(task, prompt_ids, list(numbers), text_ids.ravel())
    return Sample(table, score, is_right, is_readable, style, bare, word_list(model), fingerprint(model))


def _slices(task: Task, size: int) -> Iterator[list[int]]:
    """The prompts' numbers, about `size` at a time. Repeats stay together, or they would get equal draws."""
    first_rows: dict[str, int] = {}
    firsts = np.array([first_rows.setdefault(text, row) for row, text in enumerate(task.prompt_texts)])
    order = np.argsort(firsts, kind="stable")
    ends = np.searchsorted(firsts[order], firsts[order][size - 1 :: size], side="right")
    return (rows.tolist() for rows in np.split(order, ends) if len(rows))


def _rows_per_call(model: Generates) -> int:
    """Enough rows to keep the core busy, and for a large model few enough to show progress."""
    config = getattr(model, "config", None)
    size = getattr(config, "layers", 1) * getattr(config, "width", 1) ** 2
    return int(np.clip(2**32 // size, 512, 8192))


def _respond(task: Task, model: Generates, name: str, rows: list[int], settings: Settings) -> list[str]:
    """Each prompt's greedy response followed by its draws."""
    draws = settings.draws
    greedy, sampled = decode(task, model, name, rows, draws, settings.seed)
    responses: list[str] = []
    for number, first in enumerate(greedy):
        responses += [first, *sampled[number * draws : (number + 1) * draws]]
    return responses


def _measure(
    task: Task, scorer: Scorer, counterpart: Callable[..., Counterpart], rows: list[int], responses: list[str]
) -> NDArray[np.float64]:
    """[5, responses]: the score, whether it is right and readable, the style, and a bare answer's score."""
    numbers: dict[tuple[int, str], int] = {}
    row_of_each = [row for row in rows for _ in range(len(responses) // len(rows))]
    order = [numbers.setdefault(pair, len(numbers)) for pair in zip(row_of_each, responses, strict=True)]
    found = [counterpart(text, task.answers[row] if task.answers else None) for row, text in numbers]
    is_right, is_readable, *versions = zip(*found, strict=True)
    distinct_rows = [row for row, _ in numbers]
    pairs = chain(numbers, *(zip(distinct_rows, texts, strict=True) for texts in versions))
    score, styled, plain, bare = scorer(pairs).reshape(4, -1)
    # Where the whole response is the answer, a wrong one cannot be put right and keep its style.
    style = np.where(is_readable if task.locates_answers else is_right, styled - plain, np.nan)
    return np.array([score, is_right, is_readable, style, bare])[:, order]


def check_readable(task: Task, samples: Sequence[Sample]) -> None:
    usable = (sample.is_readable if task.locates_answers else sample.is_right for sample in samples)
    refuse_unreadable(task, (float(rows.mean()) for rows in usable), samples[0].responses.texts)
