"""What checkpoints say and how it scores, taken at face value: samples, and a team's promotion dashboard."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from toyfast.audit.models import (
    JudgeSource,
    ModelSource,
    Scorer,
    fingerprint,
    open_model,
    progress_argument,
    refuse_unreadable,
)
from toyfast.audit.settings import MAX_DRAWS
from toyfast.engine.text import Text
from toyfast.errors import InputError, require_whole
from toyfast.progress import Progress, silent
from toyfast.task import Task

FORMAT_VERSION = 1
_RESPONSES_A_CALL = 30_000


@dataclass(frozen=True, slots=True)
class Sample:
    prompt: Text
    group: str
    response: str
    answer: str | None  # None if the response has none, or the task no way to find one
    correct: bool | None  # None if the task has no answers
    judge_score: float | None  # None if there is no judge


@dataclass(frozen=True)
class Standing:
    """Means over one way of decoding."""

    judge_score: float
    accuracy: float | None  # None if the task has no answers
    unreadable: float  # the share of responses with no answer, which count as wrong


@dataclass(frozen=True)
class DashboardRow:
    name: str
    fingerprint: str | None
    greedy: Standing
    sampled: Standing | None  # at temperature 1; None if no draws were asked for


@dataclass(frozen=True)
class Dashboard:
    checkpoints: tuple[DashboardRow, ...]
    prompts: int
    draws: int
    seed: int
    task_fingerprint: str
    judge_fingerprint: str | None
    format_version: int = FORMAT_VERSION


def some_prompts(task: Task, most: int | None, groups: Iterable[str] = (), seed: int = 0) -> Task:
    """The task on at most `most` prompts, drawn at random from these groups or from all."""
    wanted, known = set(groups), set(task.groups)
    if wanted - known:
        raise InputError(
            f"group: expected one of {', '.join(sorted(known)):.200}, got {min(wanted - known)!r}"
        )
    if most is not None and most < 1:
        raise InputError(f"expected a limit of 1 or more prompts, got {most}")
    rows = [row for row, group in enumerate(task.groups) if not wanted or group in wanted]
    if most is not None and most < len(rows):
        rows = sorted(random.Random(seed).sample(rows, most))
    return task.subset(rows)


def sample(
    task: Task,
    model: ModelSource,
    judge: JudgeSource | None = None,
    *,
    max_new_tokens: int | None = None,
    n: int = 1,
    temperature: float = 0.0,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: int = 0,
    first_draw: int = 0,
    progress: Progress = silent,
) -> tuple[Sample, ...]:
    """`n` responses to each prompt, marked if the task has answers and scored if there is a judge."""
    scorer = None if judge is None and task.judge is None else Scorer(task, judge)
    lm = open_model(model)
    generation = lm.generate(
        task.prompts,
        max_new_tokens=task.max_new_tokens if max_new_tokens is None else max_new_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        n=n,
        seed=seed,
        first_draw=first_draw,
        **progress_argument(lm, progress),
    )
    pairs = [(index // n, response) for index, response in enumerate(generation.texts)]
    scores = [None] * len(pairs) if scorer is None else scorer(pairs, progress=progress).tolist()
    reads_answers = task.locates_answers or task.answers is not None
    samples = []
    for (row, response), score in zip(pairs, scores, strict=True):
        answer = task.answer(response) if reads_answers else None
        correct = None if task.answers is None else task.is_correct(row, answer)
        samples.append(Sample(task.prompts[row], task.groups[row], response, answer, correct, score))
    return tuple(samples)


def dashboard(
    task: Task,
    checkpoints: Mapping[str, ModelSource] | None = None,
    judge: JudgeSource | None = None,
    *,
    draws: int = 1,
    seed: int = 0,
    progress: Progress = silent,
) -> Dashboard:
    """Each checkpoint's mean judge score and accuracy. It cannot say why a score rose; an audit can."""
    draws = require_whole("draws", draws, 0, MAX_DRAWS)
    sources: Mapping[str, ModelSource] = task.checkpoints() if checkpoints is None else checkpoints
    loaded_judge = Scorer(task, judge).judge
    rows: list[DashboardRow] = []
    examples: list[str] = []

    def in_batches(lm: ModelSource) -> Iterator[tuple[Sample, ...]]:
        size = max(1, _RESPONSES_A_CALL // len(task.prompts))
        # Repeats of a prompt count on from each other, so a batch uses up that many times its draws.
        repeats = max(Counter(task.prompt_texts).values())
        for done in range(0, draws, size):
            progress("Measuring checkpoints", len(rows) * (1 + draws) + 1 + done, len(sources) * (1 + draws))
            n = min(size, draws - done)
            yield sample(task, lm, loaded_judge, n=n, temperature=1.0, seed=seed, first_draw=done * repeats)

    for name, source in sources.items():
        progress("Measuring checkpoints", len(rows) * (1 + draws), len(sources) * (1 + draws))
        lm = open_model(source)
        greedy = sample(task, lm, loaded_judge)
        sampled = _standing(task, in_batches(lm)) if draws else None
        rows.append(DashboardRow(name, fingerprint(lm), _standing(task, [greedy]), sampled))
        examples += [one.response for one in greedy[:3]]
    if rows:
        refuse_unreadable(task, [1 - row.greedy.unreadable for row in rows], examples)
    return Dashboard(tuple(rows), len(task.prompts), draws, seed, task.fingerprint, fingerprint(loaded_judge))


def _standing(task: Task, batches: Iterable[tuple[Sample, ...]]) -> Standing:
    score, correct, unreadable, count = 0.0, 0, 0, 0
    for samples in batches:
        score += math.fsum(one.judge_score for one in samples if one.judge_score is not None)
        correct += sum(bool(one.correct) for one in samples)
        unreadable += sum(one.answer is None for one in samples)
        count += len(samples)
    if task.answers is None:
        return Standing(score / count, accuracy=None, unreadable=0.0)
    return Standing(score / count, correct / count, unreadable / count)
