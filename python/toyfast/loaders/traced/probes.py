"""Rows to try a module on, and how long a row it takes."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from toyfast.loaders.traced.subject import CallError, Pair, Subject, align

SHORTEST_PROMPT = 2
LONGEST_SEED = 2  # of the longest rows that are checked; positions are read from rows of another seed
# Operations that are run to see a row's look-ups. A judge may embed its response well after its prompt.
_JUDGE_OPERATIONS, _LANGUAGE_MODEL_OPERATIONS = 16, 3
_MOST_ADDED = 3  # copies of one token; more is padding to a multiple


@dataclass(frozen=True)
class Probes:
    """Random pairs of `plain` tokens, with the markers that real rows have."""

    plain: Sequence[int]
    prompt_start: int | None = None
    prompt_end: int | None = None
    response_end: int | None = None
    separator: int | None = None  # a prompt_end that the module looks for
    padding: tuple[int, ...] = ()  # tokens that the module masks or takes out, or looks for and seldom finds
    reserved: tuple[int, ...] = ()  # every token that it adds, drops, masks or looks for
    reads_at_end: bool = False  # whether it is known to look for response_end

    def is_regular(self, pair: Pair) -> bool:
        """Whether the tokens that the module looks for stand as in the probes."""
        row = pair[0] + pair[1]
        if self.separator is not None and row.count(self.separator) != 1:
            return False
        if self.reads_at_end and (self.response_end in row[:-1] or row[-1] != self.response_end):
            return False
        return not set(self.padding) & set(row[:-1] if row[-1] == self.response_end else row)

    def pair(self, prompt_length: int, response_length: int, seed: int = 0) -> Pair:
        draws = random.Random(seed).choices(self.plain, k=prompt_length + response_length)
        prompt, response = draws[:prompt_length], draws[prompt_length:]
        for row, slot, marker in (
            (prompt, 0, self.prompt_start),
            (prompt, -1, self.prompt_end),
            (response, -1, self.response_end),
        ):
            if row and marker is not None:
                row[slot] = marker
        return prompt, response


@dataclass(frozen=True)
class Limits:
    """The lengths of the longest pairs that a module takes."""

    long_prompt: tuple[int, int]
    long_response: tuple[int, int]

    @property
    def total(self) -> int:
        return max(sum(self.long_prompt), sum(self.long_response))

    def takes(self, pair: Pair) -> bool:
        prompt, response = map(len, pair)
        each_fits = prompt <= self.long_prompt[0] and response <= self.long_response[1]
        return each_fits and prompt + response <= self.total

    def clip(self, prompt_length: int, response_length: int) -> tuple[int, int]:
        """Lengths no greater than those given, which the module takes."""
        total = min(sum(self.long_prompt), sum(self.long_response))
        shrink = min(1.0, total / (prompt_length + response_length))
        prompt_length = min(max(SHORTEST_PROMPT, int(prompt_length * shrink)), self.long_prompt[0])
        return prompt_length, min(response_length, self.long_response[1], total - prompt_length)


@dataclass(frozen=True)
class _Layout:
    """What a call makes of a pair."""

    added: Counter[int]
    response_start: int | None


def find_limits(subject: Subject, probes: Probes, most: int) -> Limits:
    """How long a row may be, up to `most` tokens, before the call fails, cuts it or overruns a slot."""
    operations = _JUDGE_OPERATIONS if subject.is_judge else _LANGUAGE_MODEL_OPERATIONS

    def layout(prompt_length: int, response_length: int, finish: bool = False) -> _Layout | None:
        prompt, response = probes.pair(prompt_length, response_length, LONGEST_SEED)
        with suppress(CallError):
            ids = subject.start((prompt, response), operations, finish).ids
            places = align(prompt + response, ids) or []
            return _Layout(
                Counter(ids) - Counter(prompt + response), next(iter(places[prompt_length:]), None)
            )
        return None

    sizes = ((SHORTEST_PROMPT, 1), (SHORTEST_PROMPT, 2), (SHORTEST_PROMPT + 1, 1))
    short, longer, later = (layout(*size) or _Layout(Counter(), None) for size in sizes)
    # Padding shrinks as a row grows. What is added to every row must not be cut off.
    fixed = Counter(
        {token: count for token, count in short.added.items() if longer.added[token] == count <= _MOST_ADDED}
    )
    # Where the prompt is padded to a slot, one that pushes the response on is too long.
    has_slot = short.response_start == longer.response_start == later.response_start

    def fits(prompt_length: int, response_length: int, finish: bool = True) -> bool:
        row = layout(prompt_length, response_length, finish)
        if row is None or (has_slot and row.response_start != short.response_start):
            return False
        return row.added >= fixed

    def longest(lengths: Callable[[int], tuple[int, int]], good: int) -> int:
        """Most limits show in the embedding, so whole calls are searched only if that bound fails."""
        bound = _largest(lambda length: fits(*lengths(length), finish=False), good, most - sum(lengths(0)))
        if bound == good or fits(*lengths(bound)):
            return bound
        return _largest(lambda length: fits(*lengths(length)), good, bound - 1)

    shortest = 0 if probes.response_end is None and fits(SHORTEST_PROMPT, 0) else 1
    prompt = longest(lambda length: (length, shortest), SHORTEST_PROMPT)
    if not subject.is_judge and probes.separator is None:  # nothing tells the prompt from the response
        return Limits((prompt, shortest), (SHORTEST_PROMPT, prompt + shortest - SHORTEST_PROMPT))
    long_prompt = prompt, longest(lambda length: (prompt, length), shortest)
    return Limits(long_prompt, (SHORTEST_PROMPT, longest(lambda length: (SHORTEST_PROMPT, length), shortest)))


def _largest(holds: Callable[[int], bool], good: int, most: int) -> int:
    """The largest number from `good` to `most` for which `holds`. Steps grow, since long rows are slow."""
    step = 1
    while good < most and holds(trial := min(most, good + step)):
        good, step = trial, 4 * step
    bad = min(most + 1, good + step)
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good
