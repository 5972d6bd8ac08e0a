"""Which tokens a module treats as more than words: padding, a separator or an end token."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, permutations

import torch

from toyfast.errors import InputError, UnsupportedError
from toyfast.loaders.traced.graph import Node
from toyfast.loaders.traced.probes import Probes
from toyfast.loaders.traced.subject import CallError, Pair, Run, Subject

_FIRST_SIZES = ((8, 6), (4, 3), (2, 2))
_ROOMY_SIZES = ((26, 25), (14, 13))  # in which many tokens are tried in one run
_WHOLE_VOCABULARY = 1024  # above this, special tokens are looked for at its two ends
_VOCABULARY_END = 128
_MOST_SPECIAL = 8

Slots = tuple[int, ...]  # where in a row one token is tried


def find_probes(
    subject: Subject, markers: Probes, words: int | None, examples: Sequence[Pair]
) -> list[Probes]:
    """Probes for each role that the module's special tokens might play, likeliest first.

    `markers` holds what is known of real rows, and `words` how many ids the call takes, if not all.
    """
    markers, size = _first_working(subject, markers, words)
    assert subject.table is not None
    if words is not None and words > len(subject.table):
        raise InputError(f"the word list has {words} words, but the module embeds {len(subject.table)}")
    known = range(words or len(subject.table))
    vocabulary = [token for token in known if token not in markers.padding]
    size = next((roomy for roomy in _ROOMY_SIZES if subject.try_run(markers.pair(*roomy))), size)
    filler, usual = _usual_run(subject, markers, size, vocabulary)
    filled = replace(markers, plain=[filler])
    prompt, response = filled.pair(*size)
    added = Counter(usual.recording.ids) - Counter(prompt + response)

    special = dict(islice(_special_tokens(subject, (prompt, response), usual, vocabulary), _MOST_SPECIAL))
    # A separator or an end token is in most real pairs.
    meaningful = [
        token
        for token in special
        if token not in added
        and (token == markers.response_end or not _is_rare(token, examples))
        and not _is_padding(subject, (prompt, response), filler, token)
    ]
    if len(meaningful) > 2 or len(special) == _MOST_SPECIAL:
        raise UnsupportedError(
            f"cannot reproduce {next(filter(None, special.values()), 'the call')}: it depends on the tokens "
            f"{list(special)}; expected at most padding, a separator and an end token to be looked for"
        )
    ends = (markers.prompt_start, markers.prompt_end, markers.response_end)
    reserved = {*special, *added, *(token for token in ends if token is not None)}
    probes = replace(markers, plain=[token for token in vocabulary if token not in reserved] or [filler])
    padding = [token for token in special if token not in meaningful]
    probes = replace(
        probes,
        padding=(*markers.padding, *padding),
        reserved=tuple(sorted(token for token in {*markers.padding, *reserved} if token in known)),
    )
    for token, count in added.items():
        if count == 1:
            _expect_always_added(subject, (prompt, response), usual, token)
    return list(_roles(probes, meaningful))


def _expect_always_added(subject: Subject, pair: Pair, usual: Run, token: int) -> None:
    prompt, response = pair
    if _same_ids(subject, (prompt, [*response, token]), usual):
        raise UnsupportedError(f"the call adds token {token} only to responses that lack it; pass it as eos")
    if any(_same_ids(subject, (row, response), usual) for row in ([token, *prompt], [*prompt, token])):
        raise UnsupportedError(
            f"the call adds token {token} only to prompts that lack it; pass examples of real pairs"
        )


def _is_rare(token: int, examples: Sequence[Pair]) -> bool:
    return 2 * sum(token in prompt or token in response for prompt, response in examples) < len(examples)


def _roles(probes: Probes, special: list[int]) -> Iterator[Probes]:
    """Each choice of a separator and an end token. The end token that is known comes first."""
    unused: list[int | None] = [None] * (2 - len(special))
    choices = list(dict.fromkeys(permutations([*special, *unused])))
    if probes.response_end in special:
        choices.sort(key=lambda choice: choice[1] != probes.response_end)
    for separator, end in choices:
        ended = probes if end is None else replace(probes, response_end=end, reads_at_end=True)
        yield ended if separator is None else replace(ended, prompt_end=separator, separator=separator)


def _first_working(subject: Subject, markers: Probes, words: int | None) -> tuple[Probes, tuple[int, int]]:
    """Markers and lengths on which the call works. Python code may insist on a separator."""
    failure = None
    ranges = [range(count // 2, count) for count in (words or 16, 8, 4)] + [range(2)]
    pools = [[token for token in pool if token not in markers.padding] for pool in ranges]
    attempts = [(replace(markers, plain=pool), size) for pool in pools if pool for size in _FIRST_SIZES]
    if markers.prompt_end is None:
        for token in range(min(words or _VOCABULARY_END, _WHOLE_VOCABULARY)):
            attempts.append((replace(markers, plain=pools[0], prompt_end=token), _FIRST_SIZES[1]))
    for probes, size in attempts:
        try:
            subject.run(probes.pair(*size))
        except CallError as error:
            failure = failure or error
            continue
        # That row may have held the separator by luck.
        working = (
            token for token in probes.plain if subject.try_run(replace(probes, plain=[token]).pair(*size))
        )
        if len(list(islice(working, 2))) == 2:
            return probes, size
    raise failure or CallError("the module fails on rows of ordinary tokens")


def _usual_run(
    subject: Subject, markers: Probes, size: tuple[int, int], vocabulary: list[int]
) -> tuple[int, Run]:
    """An ordinary token, and a run on rows of it: two tokens that take the same steps are both ordinary."""
    runs: dict[int, Run] = {}
    candidates = random.Random(0).sample(vocabulary, min(8, len(vocabulary)))
    for token in candidates:
        run = subject.try_run(replace(markers, plain=[token]).pair(*size))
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


def _special_tokens(
    subject: Subject, pair: Pair, usual: Run, vocabulary: list[int]
) -> Iterator[tuple[int, Node | None]]:
    """Each token that changes a mask, a position or an index, and where; None if it makes the call fail."""
    prompt, response = pair
    row = prompt + response
    in_prompt, in_response = range(1, len(prompt) - 1), range(len(prompt), len(row) - 1)
    inner = [*in_prompt, *in_response]
    filler = row[inner[0]]
    # A judge's call may look for a token in one side only, so each is tried in both at once.
    places: list[Slots] = [(slot,) for slot in inner]
    if subject.is_judge and in_prompt:
        places = list(zip(in_prompt, in_response, strict=False))
    compared = sorted(token for token in usual.recording.compared if token in vocabulary)
    suspects = vocabulary
    if len(vocabulary) > _WHOLE_VOCABULARY:
        suspects = sorted({*vocabulary[:_VOCABULARY_END], *vocabulary[-_VOCABULARY_END:], *compared})

    def run_with(tokens: list[int], places: list[Slots]) -> Run | None:
        changed = {slot: token for slots, token in zip(places, tokens, strict=False) for slot in slots}
        ids = [changed.get(slot, token) for slot, token in enumerate(row)]
        return subject.try_run((ids[: len(prompt)], ids[len(prompt) :]))

    def among(tokens: list[int]) -> Iterator[tuple[int, Node | None]]:
        """Tokens are tried together, then in halves."""
        run = run_with(tokens, places)
        step = None if run is None else run.first_other_step(usual)
        if run is not None and step is None:
            return
        if len(tokens) == 1:
            yield tokens[0], step
            return
        yield from among(tokens[: len(tokens) // 2])
        yield from among(tokens[len(tokens) // 2 :])

    found = {filler}
    for first in range(0, len(suspects), len(places)):
        for token, step in among(suspects[first : first + len(places)]):
            found.add(token)
            yield token, step
    # A second separator may count only before the first or after it, and padding only at the end of a row.
    # Any token in place of the last marker may change the steps, so there it is compared with the filler.
    last = len(row) - 1
    unended = usual if row[last] == filler else run_with([filler], [(last,)])
    for token in sorted({*compared, prompt[-1], response[-1]} - found):
        for slot, plain in ((inner[0], usual), (inner[-1], usual), (last, unended)):
            run = run_with([token], [(slot,)])
            if run and plain and (step := run.first_other_step(plain)):
                yield token, step
                break


def _is_padding(subject: Subject, pair: Pair, filler: int, token: int) -> bool:
    """Whether `token` is ignored, at or next to the end of a row, where an ordinary token is not."""
    prompt, response = pair

    def matters(run: Run, slot: int) -> bool:
        rows = torch.arange(len(run.recording.ids)) == slot
        return run.depends_on(run.recording.embeddings, rows)

    for tail in ([response[-1], token], [token, response[-1]]):
        ordinary = subject.try_run((prompt, response[:-2] + [filler if t == token else t for t in tail]))
        run = subject.try_run((prompt, response[:-2] + tail))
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
    run = subject.try_run(pair)
    return run is not None and run.recording.ids == usual.recording.ids
