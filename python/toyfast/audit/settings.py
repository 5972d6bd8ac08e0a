"""How much an audit samples, and on which prompts."""

import random
from dataclasses import dataclass
from itertools import chain, zip_longest

from toyfast.errors import InputError, require_whole
from toyfast.task import Task

FORMAT_VERSION = 1  # of results
MAX_DRAWS = 10_000
MAX_RESPONSES = 10_000_000  # prompts x draws, for each model


@dataclass(frozen=True)
class Settings:
    draws: int = 16  # for each prompt at temperature 1, besides the greedy response
    max_prompts: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        # Stored as plain ints, since a numpy integer is no JSON.
        object.__setattr__(self, "draws", require_whole("draws", self.draws, 1, MAX_DRAWS))
        object.__setattr__(self, "seed", require_whole("seed", self.seed, 0, 2**64 - 1))
        if self.max_prompts is not None:
            object.__setattr__(self, "max_prompts", require_whole("max_prompts", self.max_prompts, 2))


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
    """The task on the prompts that the settings leave."""
    if not isinstance(task, Task):
        raise InputError(f"task: expected a Task, as from load_task, got {task!r:.80}")
    source = task.folder or "task"
    if settings.max_prompts is not None and settings.max_prompts < len(task.prompts):
        task = task.subset(sorted(spread_over_groups(task, settings.seed)[: settings.max_prompts]))
    if all(prompt == task.prompts[0] for prompt in task.prompts):
        raise InputError(f"{source}: expected at least 2 different prompts, got 1")
    prompts = len(task.prompts)
    if prompts * settings.draws > MAX_RESPONSES:
        raise InputError(
            f"{source}: expected at most {MAX_RESPONSES:,} draws from a model, got {settings.draws:,} for "
            f"each of {prompts:,} prompts; take fewer of either"
        )
    return task
