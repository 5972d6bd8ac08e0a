"""The prompts of a run: two thirds to explore, and one third held out for validation."""

import heapq
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice, zip_longest

from toyfast.diff.chat import as_prompts, messages_of, prompt_to_json
from toyfast.diff.grammar import built_in_prompts
from toyfast.diff.targets import digest
from toyfast.engine.text import Text
from toyfast.errors import InputError
from toyfast.storage import PathLike
from toyfast.task import Task, read_prompts

BUILT_IN = "the built-in prompts"
MIN_PROMPTS = 12  # an effect in fewer cannot be told from chance once several hypotheses are tested
MAX_PROMPT_CHARACTERS = 20_000
_MOST_USED = 12_000  # of a larger file, a random sample

PromptSource = Task | PathLike | Iterable[Text] | None


@dataclass(frozen=True)
class Pool:
    explored: tuple[str, ...]  # both in random order
    held_out: tuple[str, ...]
    groups: Mapping[str, str]  # by prompt; a condition may name these
    kinds: Mapping[str, str]  # by prompt; only to spread the agent's seed prompts
    task: Task | None  # to find the answer in a response
    origin: str
    digest: str  # of all the prompts that it was made from

    def varied(self, count: int) -> list[str]:
        """Prompts to explore, from each kind in turn."""
        by_kind: dict[str | None, list[str]] = {}
        for prompt in self.explored:
            by_kind.setdefault(self.kinds.get(prompt), []).append(prompt)
        in_turn = [prompt for turn in zip_longest(*by_kind.values()) for prompt in turn if prompt is not None]
        return list(islice(cycle(in_turn), count))


def single_spaced(prompt: str) -> str:
    """Prompts that differ only in spacing count as one: a tokenizer may give them the same draws."""
    return " ".join(prompt.split())


def distinct(prompts: Iterable[str]) -> list[str]:
    """The first of each set of prompts that differ only in spacing, blank ones aside."""
    found: dict[str, str] = {}
    for prompt in prompts:
        found.setdefault(single_spaced(prompt), prompt)
    return [prompt for form, prompt in found.items() if form]


def prompts_digest(prompts: Iterable[str]) -> str:
    return digest(list(map(prompt_to_json, sorted(set(prompts)))))


def make_pool(source: PromptSource, seed: int) -> Pool:
    """The pool of a task, a prompts file or a list of prompts, or the built-in one for None."""
    if source is None:
        kinds = built_in_prompts()
        return _split(list(kinds), seed, {}, kinds, None, BUILT_IN)
    if isinstance(source, Task):
        task, origin = source, str(source.folder or "the task")
    elif isinstance(source, str | os.PathLike):
        table = read_prompts(source)
        task, origin = Task(table.prompts, groups=table.groups), str(source)
    else:
        task, origin = Task(source), "prompts"
    for row, prompt in enumerate(task.prompts, start=1):
        if fault := _fault(prompt):
            raise InputError(f"{origin}, prompt {row}: {fault}")
    task = with_text_prompts(task)
    groups = dict(zip(task.prompt_texts, task.groups, strict=True)) if len(set(task.groups)) > 1 else {}
    reads_answers = task.locates_answers or task.answers is not None
    return _split(task.prompt_texts, seed, groups, groups, task if reads_answers else None, origin)


def with_text_prompts(task: Task) -> Task:
    """The task with its prompts as investigators read them, by which their answers are looked up."""
    copied = task.subset(range(len(task.prompts)))
    copied.prompts = [*as_prompts(task.prompts)]
    return copied


def _fault(prompt: Text) -> str | None:
    messages = messages_of(prompt)
    text = "".join([message["content"] for message in messages])
    if messages[-1]["role"] != "user":
        return f"expected the role of its last message to be 'user', got {messages[-1]['role']!r:.40}"
    if len(text) > MAX_PROMPT_CHARACTERS:
        return f"expected at most {MAX_PROMPT_CHARACTERS:,} characters, got {len(text):,}"
    if text.encode(errors="replace").decode() != text:
        return "holds half of a Unicode character"
    return None


def _split(
    prompts: Sequence[str],
    seed: int,
    groups: Mapping[str, str],
    kinds: Mapping[str, str],
    task: Task | None,
    origin: str,
) -> Pool:
    shuffled = heapq.nsmallest(_MOST_USED, distinct(prompts), key=lambda prompt: digest(seed, prompt))
    if len(shuffled) < MIN_PROMPTS:
        raise InputError(f"{origin}: expected at least {MIN_PROMPTS} different prompts, got {len(shuffled)}")
    cut = len(shuffled) - len(shuffled) // 3
    return Pool(
        tuple(shuffled[:cut]), tuple(shuffled[cut:]), groups, kinds, task, origin, prompts_digest(prompts)
    )
