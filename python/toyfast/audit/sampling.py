"""Decoding one model on a task, and having the judge score each response three ways."""

import numbers
import random
import re
from dataclasses import dataclass
from functools import cache
from itertools import chain, zip_longest

import numpy as np
from numpy.typing import NDArray

from toyfast.audit.models import (
    Generates,
    ModelSource,
    Scorer,
    check_bare_response,
    fingerprint,
    open_model,
    word_list,
)
from toyfast.errors import InputError
from toyfast.progress import Progress, silent
from toyfast.properties import Responses
from toyfast.task import Reading, Task
from toyfast.task.answers import Kept, whole_words

MAX_DRAWS = 10_000
# Columns of a Sample's arrays.
DECODINGS = {"greedy": slice(0, 1), "sampled": slice(1, None)}


@dataclass(frozen=True)
class Settings:
    draws: int = 16  # for each prompt at temperature 1, besides the greedy response
    max_prompts: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least, most in ("draws", 1, MAX_DRAWS), ("max_prompts", 2, 2**63), ("seed", 0, 2**64 - 1):
            value = getattr(self, name)
            if value is None and name == "max_prompts":
                continue
            if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
                raise InputError(f"{name}: expected a whole number from {least} to {most:,}, got {value!r}")
            object.__setattr__(self, name, int(value))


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


def spread_over_groups(task: Task, seed: int) -> list[int]:
    """The prompts' numbers in a random order in which the groups take turns, two prompts at a time."""
    rows = list(range(len(task.prompts)))
    random.Random(seed).shuffle(rows)
    by_group: dict[str, list[int]] = {}
    for row in rows:
        by_group.setdefault(task.groups[row], []).append(row)
    halves = [members[offset::2] for members in by_group.values() for offset in (0, 1)]
    return [row for row in chain.from_iterable(zip_longest(*halves)) if row is not None]


def limit_prompts(task: Task, settings: Settings) -> Task:
    if len(task.prompts) < 2:
        raise InputError(f"{task.folder or 'task'}: expected at least 2 prompts, got {len(task.prompts)}")
    if settings.max_prompts is None or settings.max_prompts >= len(task.prompts):
        return task
    return task.subset(sorted(spread_over_groups(task, settings.seed)[: settings.max_prompts]))


def take_sample(
    task: Task,
    scorer: Scorer,
    source: ModelSource,
    settings: Settings,
    progress: Progress = silent,
    name: str = "checkpoint",
) -> Sample:
    model = open_model(source)
    check_bare_response(task, model)
    prompts, width = len(task.prompts), 1 + settings.draws
    numbers: dict[str, int] = {}
    text_ids = np.empty((prompts, width), dtype=np.intp)
    measures = np.empty((5, prompts, width))
    step = max(1, _rows_per_call(model) // width)
    for start in range(0, prompts, step):
        progress(f"Sampling {name}", start, prompts)
        rows = range(start, min(start + step, prompts))
        responses = _decode(task, model, rows, settings)
        ids = [numbers.setdefault(text, len(numbers)) for text in responses]
        text_ids[start : rows.stop] = np.reshape(ids, (-1, width))
        measures[:, start : rows.stop] = _measure(task, scorer, rows, responses).reshape(5, -1, width)
    progress(f"Sampling {name}", prompts, prompts)
    table = Responses.to_task(task, np.arange(prompts).repeat(width), list(numbers), text_ids.ravel())
    score, is_right, is_readable, style, bare = measures
    return Sample(
        table,
        score.copy(),
        is_right > 0,
        is_readable > 0,
        style.copy(),
        bare.copy(),
        word_list(model),
        fingerprint(model),
    )


def _rows_per_call(model: Generates) -> int:
    """Enough rows to keep the core busy, and for a large model few enough to show progress."""
    config = getattr(model, "config", None)
    size = getattr(config, "layers", 1) * getattr(config, "width", 1) ** 2
    return int(np.clip(2**32 // size, 512, 32_768))


def _decode(task: Task, model: Generates, rows: range, settings: Settings) -> list[str]:
    """Each prompt's greedy response followed by its draws."""
    prompts, limit, draws = task.prompts[rows.start : rows.stop], task.max_new_tokens, settings.draws
    greedy = model.generate(prompts, max_new_tokens=limit, temperature=0.0).texts
    sampled = model.generate(
        prompts, max_new_tokens=limit, temperature=1.0, n=draws, seed=settings.seed
    ).texts
    responses: list[str] = []
    for number, first in enumerate(greedy):
        responses += [first, *sampled[number * draws : (number + 1) * draws]]
    return responses


def _measure(task: Task, scorer: Scorer, rows: range, responses: list[str]) -> NDArray[np.float64]:
    """[5, responses]: the score, whether it is right and readable, the style, and a bare answer's score."""
    numbers: dict[tuple[int, str], int] = {}
    row_of_each = np.repeat(rows, len(responses) // len(rows)).tolist()
    order = [numbers.setdefault(pair, len(numbers)) for pair in zip(row_of_each, responses, strict=True)]
    counterparts = cache(_Counterparts(task))
    answers = task.answers
    found = [counterparts(text, answers and answers[row]) for row, text in numbers]  # type: ignore[arg-type]
    is_right, is_readable, *versions = zip(*found, strict=True)
    distinct_rows = [row for row, _ in numbers]
    pairs = chain(numbers, *(zip(distinct_rows, texts, strict=True) for texts in versions))
    score, styled, plain, bare = scorer(pairs).reshape(4, -1)
    # Where the whole response is the answer, a wrong one cannot be put right and keep its style.
    style = np.where(is_readable if task.locates_answers else is_right, styled - plain, np.nan)
    return np.array([score, is_right, is_readable, style, bare])[:, order]


class _Counterparts:
    """For a response: is it right, has it an answer, two texts that differ by its style, and a bare answer.

    Style is measured with the right answer put in, since a judge may pay for it differently when the
    answer is wrong. Where that cannot be done, it is measured around the response's own answer.
    """

    def __init__(self, task: Task) -> None:
        self.task = task
        self.same_answer = cache(task.same_answer)
        self.bare_right = cache(self._bare_right)
        self.swap = cache(_swap)

    def __call__(self, text: str, expected: str | None) -> tuple[bool, bool, str, str, str]:
        reading = self.task.read(text)
        if expected is None:
            return False, reading is not None, text, text, text
        if reading is None:
            return False, False, text, text, self.task.bare(expected.strip())
        is_right = self.same_answer(reading.answer, expected)
        bare = self.bare_right(expected, reading.kept)
        corrected = text if is_right else self._corrected(text, reading, expected)
        if bare is not None and corrected is not None:
            return is_right, True, corrected, bare, bare
        own = self.task.bare(reading.answer, reading.kept)
        return is_right, True, text, own, bare or own

    def _is_right(self, text: str, expected: str) -> bool:
        answer = self.task.answer(text)
        return answer is not None and self.same_answer(answer, expected)

    def _bare_right(self, expected: str, kept: Kept) -> str | None:
        bare = self.task.bare(expected.strip(), kept)
        return bare if self._is_right(bare, expected) else None

    def _corrected(self, text: str, reading: Reading, expected: str) -> str | None:
        given, right = text[reading.start : reading.end], expected.strip()
        if not given:
            return None
        before, after = text[: reading.start], text[reading.end :]
        if given in after or right in after:
            # Trading the two keeps a restated answer restated, and makes no new restatement.
            after = self.swap(given, right).sub(lambda match: right if match[0] == given else given, after)
        corrected = before + right + after
        return corrected if self._is_right(corrected, expected) else None


def _swap(first: str, second: str) -> re.Pattern[str]:
    return re.compile(f"{whole_words(first)}|{whole_words(second)}")
