"""Rows to try a module on: which tokens it treats specially, and how long a row it takes."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import permutations

import torch

from toyfast.errors import UnsupportedError
from toyfast.loaders.traced.subject import CallError, Pair, Run, Subject

SHORTEST_PROMPT = 2

_FIRST_SIZES = ((8, 6), (4, 3), (2, 2))
_WHOLE_VOCABULARY = 1024  # above this, special tokens are looked for at its two ends
_VOCABULARY_END = 128
_LOOKUP_OPERATIONS = 16


@dataclass(frozen=True)
class Probes:
    """Random pairs of `plain` tokens, with the markers that real rows have."""

    plain: Sequence[int]
    prompt_start: int | None = None
    prompt_end: int | None = None
    response_end: int | None = None
    separator: int | None = None  # a prompt_end that the module is known to look for
    padding: tuple[int, ...] = ()
    reads_at_end: bool = False  # whether it is known to look for response_end

    def is_regular(self, pair: Pair) -> bool:
        """Whether the tokens that the module looks for stand as in the probes. On other rows we may differ."""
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

    def takes(self, pair: Pair) -> bool:
        prompt, response = map(len, pair)
        total = max(sum(self.long_prompt), sum(self.long_response))
        return (
            prompt + response <= total and prompt <= self.long_prompt[0] and response <= self.long_response[1]
        )

    def clip(self, prompt_length: int, response_length: int) -> tuple[int, int]:
        """Lengths no greater than those given, which the module takes."""
        total = min(sum(self.long_prompt), sum(self.long_response))
        shrink = min(1.0, total / (prompt_length + response_length))
        prompt_length = min(max(SHORTEST_PROMPT, int(prompt_length * shrink)), self.long_prompt[0])
        return prompt_length, min(response_length, self.long_response[1], total - prompt_length)


def find_probes(subject: Subject, markers: Probes, words: int | None) -> list[Probes]:
    """Probes for each role that the module's special tokens might play, likeliest first.

    `markers` holds what is known of real rows, and `words` how many ids the call takes, if not all.
    """
    markers, size = _first_working(subject, markers, words)
    assert subject.table is not None
    vocabulary = range(min(len(subject.table), words or len(subject.table)))
    filler, usual = _usual_run(subject, markers, size, vocabulary)
    filled = replace(markers, plain=[filler])
    prompt, response = filled.pair(*size)
    added = Counter(usual.recording.ids) - Counter(prompt + response)

    suspects = list(vocabulary)
    if len(vocabulary) > _WHOLE_VOCABULARY:
        compared = [token for token in usual.recording.compared if token in vocabulary]
        suspects = sorted({*vocabulary[:_VOCABULARY_END], *vocabulary[-_VOCABULARY_END:], *compared})
    special = _special_tokens(subject, (prompt, response), usual, suspects)
    meaningful = [
        token
        for token in special
        if token not in added and not _is_padding(subject, (prompt, response), filler, token)
    ]
    if len(meaningful) > 2:
        raise UnsupportedError(
            f"the module treats the tokens {meaningful[:6]} in ways of their own; "
            "expected at most padding, one separator and one end token"
        )
    reserved = {*special, *added, markers.prompt_start, markers.prompt_end, markers.response_end}
    probes = replace(markers, plain=[token for token in vocabulary if token not in reserved] or [filler])
    probes = replace(probes, padding=tuple(token for token in special if token not in meaningful))
    for token in (token for token, count in added.items() if count == 1):
        if _same_ids(subject, (prompt, [*response, token]), usual):
            probes = replace(probes, response_end=token)
        elif any(_same_ids(subject, (row, response), usual) for row in ([token, *prompt], [*prompt, token])):
            raise UnsupportedError(
                f"the call adds token {token} only to prompts that lack it; pass examples of real pairs"
            )
    return list(_roles(probes, meaningful))


def _roles(probes: Probes, special: list[int]) -> Iterator[Probes]:
    unused: list[int | None] = [None] * (2 - len(special))
    for separator, end in dict.fromkeys(permutations([*special, *unused])):
        ended = probes if end is None else replace(probes, response_end=end, reads_at_end=True)
        yield ended if separator is None else replace(ended, prompt_end=separator, separator=separator)


def _first_working(subject: Subject, markers: Probes, words: int | None) -> tuple[Probes, tuple[int, int]]:
    """Markers and lengths on which the call works. Python code may insist on a separator."""
    failure = None
    unmarked = [replace(markers, plain=range(count // 2, count)) for count in (words or 16, 8, 4, 2)]
    attempts = [(probes, size) for probes in unmarked for size in _FIRST_SIZES]
    if markers.prompt_end is None:
        separators = range(min(words or _VOCABULARY_END, _WHOLE_VOCABULARY))
        attempts += [(replace(unmarked[0], prompt_end=token), _FIRST_SIZES[1]) for token in separators]
    for probes, size in attempts:
        try:
            subject.run(probes.pair(*size))
        except CallError as error:
            failure = failure or error
        else:
            return probes, size
    assert failure is not None
    raise failure


def _try_run(subject: Subject, pair: Pair) -> Run | None:
    with suppress(CallError):
        return subject.run(pair)
    return None


def _usual_run(
    subject: Subject, markers: Probes, size: tuple[int, int], vocabulary: range
) -> tuple[int, Run]:
    """An ordinary token, and a run on rows of it: two tokens that take the same steps are both ordinary."""
    runs: dict[int, Run] = {}
    candidates = random.Random(0).sample(vocabulary, min(8, len(vocabulary)))
    for token in candidates:
        run = _try_run(subject, replace(markers, plain=[token]).pair(*size))
        if run is not None and None in map(run.first_other_step, runs.values()):
            return token, run
        runs |= {} if run is None else {token: run}
    if len(runs) < 2:
        raise CallError(f"the module fails on rows of ordinary tokens, such as {candidates[0]}")
    first, second = list(runs.values())[:2]
    raise UnsupportedError(
        f"cannot reproduce {first.first_other_step(second)}: it depends on the tokens, not only on one "
        "embedding of them"
    )


def _special_tokens(subject: Subject, pair: Pair, usual: Run, suspects: list[int]) -> list[int]:
    """The suspects that change a mask, a position or an index. They are tried in groups, then in halves."""
    prompt, response = pair
    row = prompt + response
    slots = [slot for slot in range(1, len(row) - 1) if slot != len(prompt) - 1]

    def among(tokens: list[int]) -> list[int]:
        changed = dict(zip(slots, tokens, strict=False))
        ids = [changed.get(slot, token) for slot, token in enumerate(row)]
        run = _try_run(subject, (ids[: len(prompt)], ids[len(prompt) :]))
        if run is not None and run.first_other_step(usual) is None:
            return []
        if len(tokens) == 1:
            return tokens
        return among(tokens[: len(tokens) // 2]) + among(tokens[len(tokens) // 2 :])

    groups = (suspects[first : first + len(slots)] for first in range(0, len(suspects), len(slots)))
    return [token for group in groups for token in among(group)]


def _is_padding(subject: Subject, pair: Pair, filler: int, token: int) -> bool:
    """Whether `token` is ignored, at or next to the end of a row, where an ordinary token is not."""
    prompt, response = pair

    def matters(run: Run, slot: int) -> bool:
        rows = torch.arange(len(run.recording.ids)) == slot
        return run.depends_on(run.recording.embeddings, rows)

    for tail in ([response[-1], token], [token, response[-1]]):
        ordinary = _try_run(subject, (prompt, response[:-2] + [filler if t == token else t for t in tail]))
        run = _try_run(subject, (prompt, response[:-2] + tail))
        if ordinary is None or token in response:
            continue
        if run is None:
            return _is_dropped(subject, (prompt, response[:-2] + tail), token)
        both = zip(run.recording.ids, ordinary.recording.ids, strict=False)
        slots = [slot for slot, (ours, theirs) in enumerate(both) if ours != theirs]
        if slots and matters(ordinary, slots[0]) and not matters(run, slots[0]):
            return matters(run, run.recording.ids.index(prompt[0]))
    return False


def _is_dropped(subject: Subject, pair: Pair, token: int) -> bool:
    """Whether the call takes `token` out before the module sees the row."""
    with suppress(CallError):
        without = [other for other in pair[1] if other != token]
        return torch.equal(subject.result(pair), subject.result((pair[0], without)))
    return False


def _same_ids(subject: Subject, pair: Pair, usual: Run) -> bool:
    run = _try_run(subject, pair)
    return run is not None and run.recording.ids == usual.recording.ids


def find_limits(subject: Subject, probes: Probes, most: int) -> Limits:
    """How long a row may be, up to `most` tokens, before the call fails or cuts it."""

    def added(prompt_length: int, response_length: int) -> Counter[int] | None:
        """The tokens that the call adds to a pair of these lengths, if it takes one."""
        prompt, response = probes.pair(prompt_length, response_length)
        with suppress(CallError):
            recording, _ = subject.record((prompt, response), _LOOKUP_OPERATIONS)
            return Counter(recording.ids) - Counter(prompt + response)
        return None

    # Padding shrinks as a row grows. What is added to every row must not be cut off.
    short, longer = (added(SHORTEST_PROMPT, length) or Counter() for length in (1, 2))
    fixed = Counter(
        {token: count for token, count in short.items() if longer[token] == count == min(count, 2)}
    )

    def fits(prompt_length: int, response_length: int) -> bool:
        if prompt_length + response_length > most:
            return False
        tokens = added(prompt_length, response_length)
        return tokens is not None and tokens >= fixed

    shortest = 0 if probes.response_end is None and fits(SHORTEST_PROMPT, 0) else 1
    prompt = _largest(lambda length: fits(length, shortest), SHORTEST_PROMPT, most - shortest)
    long_prompt = prompt, _largest(lambda length: fits(prompt, length), shortest, most - prompt)
    guess = sum(long_prompt) - SHORTEST_PROMPT
    least = guess if fits(SHORTEST_PROMPT, guess) else shortest
    response = _largest(lambda length: fits(SHORTEST_PROMPT, length), least, most - SHORTEST_PROMPT)
    return Limits(long_prompt, (SHORTEST_PROMPT, response))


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
