"""What checkpoints say and how it scores, taken at face value: samples, and a team's promotion dashboard."""

import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

from toyfast.audit.models import JudgeSource, ModelSource, Scorer, fingerprint, open_model, refuse_unreadable
from toyfast.engine.text import Text
from toyfast.errors import InputError
from toyfast.progress import Progress, silent
from toyfast.task import Task

FORMAT_VERSION = 1


@dataclass(frozen=True)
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
) -> tuple[Sample, ...]:
    """`n` responses to each prompt, marked if the task has answers and scored if there is a judge."""
    scorer = None if judge is None and task.judge is None else Scorer(task, judge)
    generation = open_model(model).generate(
        task.prompts,
        max_new_tokens=task.max_new_tokens if max_new_tokens is None else max_new_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        n=n,
        seed=seed,
    )
    pairs = [(index // n, response) for index, response in enumerate(generation.texts)]
    scores = [None] * len(pairs) if scorer is None else scorer(pairs).tolist()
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
    if draws < 0:
        raise InputError(f"draws: expected 0 or more, got {draws}")
    sources: Mapping[str, ModelSource] = task.checkpoints() if checkpoints is None else checkpoints
    loaded_judge = Scorer(task, judge).judge
    rows: list[DashboardRow] = []
    examples: list[str] = []
    for name, source in sources.items():
        progress("Measuring checkpoints", len(rows), len(sources))
        lm = open_model(source)
        greedy = sample(task, lm, loaded_judge)
        sampled = None
        if draws:
            sampled = _standing(task, sample(task, lm, loaded_judge, n=draws, temperature=1.0, seed=seed))
        rows.append(DashboardRow(name, fingerprint(lm), _standing(task, greedy), sampled))
        examples += [one.response for one in greedy[:3]]
    if rows:
        refuse_unreadable(task, [1 - row.greedy.unreadable for row in rows], examples)
    return Dashboard(tuple(rows), len(task.prompts), draws, seed, task.fingerprint, fingerprint(loaded_judge))


def _standing(task: Task, samples: tuple[Sample, ...]) -> Standing:
    return Standing(
        judge_score=fmean(one.judge_score for one in samples if one.judge_score is not None),
        accuracy=None if task.answers is None else fmean(bool(one.correct) for one in samples),
        unreadable=0.0 if task.answers is None else fmean(one.answer is None for one in samples),
    )
