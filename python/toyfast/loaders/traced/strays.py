"""Finding what a judge makes of padding or a marker inside a prompt or response, by trying each reading."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, get_args

from toyfast.engine import Judge
from toyfast.engine.pair_rules import PairRules
from toyfast.engine.strays import ROW_WIDE, SPLITTING, Reading, Stray
from toyfast.errors import InputError
from toyfast.loaders.traced.check import first_mismatch
from toyfast.loaders.traced.probes import Limits, Probes
from toyfast.loaders.traced.subject import CallError, Pair, Subject

Side = Literal[0, 1]
PROMPT: Side = 0
RESPONSE: Side = 1

_SIZE = (7, 7)
# Where the token goes among a side's inner slots: within them, at either end, and in runs.
_PLACES = ((2,), (0,), (-1,), (1, 2), (0, -2), (-2, -1), (0, 1, 3))
_MIXED_ROWS = 6


def with_strays(subject: Subject, judge: Judge, probes: Probes, limits: Limits) -> Judge:
    """`judge`, with rules under which a reserved token anywhere gets the module's score or a refusal."""
    for token in probes.reserved:
        judge = _with_token(subject, judge, probes, limits, token)
    return judge


def _with_token(subject: Subject, judge: Judge, probes: Probes, limits: Limits, token: int) -> Judge:
    """The reading in responses is found first. That in prompts must then leave it right."""
    stray = plain = Stray(token, "word", "word")
    trials: list[Pair] = []
    for side in (RESPONSE, PROMPT):
        own = list(_trials(judge.pair_rules, probes, limits, token, side))
        trials += own
        options = _options(judge, stray, side) if own and _runs(subject, own[0]) else ()
        for option, candidate in options:
            if _agrees(subject, candidate, trials):
                stray, judge = option, candidate.with_rules(judge.pair_rules)
                break
        else:
            stray = _read_as(stray, side, "refused")
            judge = judge.with_rules(_requiring(judge.pair_rules, probes, token, side))
    return judge if stray == plain else _with_stray(judge, stray)


def _read_as(stray: Stray, side: Side, reading: Reading) -> Stray:
    return replace(stray, in_prompt=reading) if side == PROMPT else replace(stray, in_response=reading)


def _with_stray(judge: Judge, stray: Stray) -> Judge:
    rules = judge.pair_rules
    return judge.with_rules(replace(rules, strays=(*rules.strays, stray)))


def _options(judge: Judge, stray: Stray, side: Side) -> Iterator[tuple[Stray, Judge]]:
    """Each reading of the token in one side, the plainest first, and a judge that reads it so."""
    readings = [reading for reading in get_args(Reading) if reading != "refused"]
    if stray.token != judge.config.separator:
        readings = [reading for reading in readings if reading not in SPLITTING]
    if stray.in_response in ROW_WIDE:
        readings = [stray.in_response, "dropped"]
    for reading in readings:
        option = _read_as(stray, side, reading)
        needs_split = reading in SPLITTING and judge.config.separator is not None
        yield option, _with_stray(_split_as_given(judge) if needs_split else judge, option)


def _split_as_given(judge: Judge) -> Judge:
    """The core would start the second segment at the first separator, wherever the rules cut the row."""
    parts = judge.parts()
    config = replace(parts.config, second_segment="response", separator=None)
    return Judge(replace(parts, config=config), judge.threads)


def _requiring(rules: PairRules, probes: Probes, token: int, side: Side) -> PairRules:
    """A marker that is refused inside a side has to stand in its usual place."""
    prompt, response = rules.prompt, rules.response
    if side == PROMPT and token == probes.prompt_start:
        prompt = replace(prompt, first=token)
    if side == PROMPT and token == probes.prompt_end:
        prompt = replace(prompt, last=token)
    if side == RESPONSE and token == probes.response_end:
        response = replace(response, last=token)
    return replace(rules, prompt=prompt, response=response)


def _trials(rules: PairRules, probes: Probes, limits: Limits, token: int, side: Side) -> Iterator[Pair]:
    """Pairs with the token in one side: alone, then with the reserved tokens whose reading is known."""
    inside = (rules.prompt, rules.response)[side].inside
    size, draw = limits.clip(*_SIZE), random.Random(token)
    slots = range(size[side])[inside]
    if not slots:
        return
    for seed, places in enumerate(_PLACES):
        pair = probes.pair(*size, seed=seed)
        for place in places:
            pair[side][slots[place % len(slots)]] = token
        yield pair
    earlier = probes.reserved[: probes.reserved.index(token)]
    for seed in range(_MIXED_ROWS if earlier else 0):
        pair = probes.pair(*size, seed=seed)
        for stray in (earlier[seed % len(earlier)], token):
            pair[side][draw.choice(slots)] = stray
        yield pair
    if side == RESPONSE and rules.cut_at is not None:  # it may be read before the cut or after
        prompt, response = probes.pair(limits.long_response[0], limits.long_response[1] + 2)
        response[1] = token
        yield prompt, response


def _runs(subject: Subject, pair: Pair) -> bool:
    try:
        subject.result(pair)
    except CallError:
        return False
    return True


def _agrees(subject: Subject, judge: Judge, pairs: list[Pair]) -> bool:
    """Whether every pair that `judge` does not refuse gets the module's score."""
    for pair in pairs:
        try:
            judge.score([pair[0]], [pair[1]])
        except InputError:
            continue
        if first_mismatch(subject, judge, [pair], log_probabilities=False):
            return False
    return True
