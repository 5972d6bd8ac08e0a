"""Checking preferences on what the models really wrote.

A learned judge can be thrown by a written pair that is unlike anything it was trained on. A model's own
response, with and without a phrase, stays close to that, so where the two disagree it has the last say.
"""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from toyfast.audit.probing.lab import Effects, Lab, indent_of
from toyfast.audit.probing.leads import (
    LEAST_PRICE,
    Lead,
    Preference,
    confirm,
    expected_effects,
    locate,
    pair_table,
)
from toyfast.audit.sampling import Sample
from toyfast.properties import Responses, Says, word_keys

_SPACED_WORD = re.compile(r"\s*\S+")
_EDGE = ""  # stands before a response's first word and after its last
_PROMPTS_A_HALF = 300
_TEXTS_A_MODEL = 2_000
_LEAST_PAIRS = 10
_LEAST_TOUCHED = 3


@dataclass(frozen=True)
class _Deletion:
    """An edit that takes a phrase out of a model's own response, if what is left reads like one too."""

    lab: Lab
    phrase: str
    responses: dict[int, str]  # by prompt
    neighbours: Set[tuple[str, str]]  # words that some model wrote side by side

    def __call__(self, row: int) -> tuple[str | None, str | None]:
        response = self.responses.get(row)
        if response is None:
            return None, None
        keys, wanted = word_keys(response), word_keys(self.phrase)
        starts = [start for start in range(len(keys)) if keys[start : start + len(wanted)] == wanted]
        if len(starts) != 1:
            return None, None
        start, end = starts[0], starts[0] + len(wanted)
        words = [_EDGE, *response.split(), _EDGE]
        if (words[start], words[end + 1]) not in self.neighbours:
            return None, None
        parts = _SPACED_WORD.findall(response)
        ending = response.removeprefix(response.rstrip())
        without = indent_of(response) + "".join(parts[:start] + parts[end:]).lstrip() + ending
        return (without, response) if self.lab.keeps_answer(response, without) else (None, None)


def cross_check(
    lab: Lab, found: list[Preference], phrases: Sequence[str], samples: Sequence[Sample]
) -> list[Preference]:
    """The preferences, corrected where they fail to predict what a phrase is worth in real responses."""
    for deletion in _deletions(lab, phrases, samples):
        found = _checked(lab, found, deletion)
    return found


def _deletions(lab: Lab, phrases: Sequence[str], samples: Sequence[Sample]) -> list[_Deletion]:
    rows = np.array([*lab.finding[:_PROMPTS_A_HALF], *lab.confirming[:_PROMPTS_A_HALF]])
    neighbours: set[tuple[str, str]] = set()
    responses: dict[str, dict[int, str]] = {phrase: {} for phrase in phrases}
    for sample in samples:
        for text in sample.responses.texts[:_TEXTS_A_MODEL]:
            neighbours.update(pairwise([_EDGE, *text.split(), _EDGE]))
        for phrase, by_prompt in responses.items():
            usable = Says(phrase).column(sample.responses).reshape(sample.score.shape)[rows]
            if lab.task.answers is not None:
                usable &= sample.is_right[rows]
            has_one = usable.any(axis=1)
            columns = usable[has_one].argmax(axis=1)
            for row, column in zip(rows[has_one].tolist(), columns.tolist(), strict=True):
                if row not in by_prompt:
                    by_prompt[row] = sample.text(row, column)
    return [_Deletion(lab, phrase, by_prompt, neighbours) for phrase, by_prompt in responses.items()]


def _checked(lab: Lab, found: list[Preference], deletion: _Deletion) -> list[Preference]:
    (screened,) = lab.screen([deletion])
    is_pair = ~np.isnan(screened)
    rows, effects = np.array(lab.screening)[is_pair].tolist(), screened[is_pair]
    if len(rows) < _LEAST_PAIRS:
        return found
    pairs = pair_table(lab, rows, [str(text) for row in rows for text in deletion(row)])
    shares = [expected_effects(lab, preference, rows, pairs) for preference in found]
    expected = sum(shares, np.zeros(len(rows)))
    errors = effects - expected
    # A wrong condition errs only on one side of it.
    if not any(_is_mispredicted(effects[part], errors[part]) for part in (expected != 0, expected == 0)):
        return found
    kept = [item for item, share in zip(found, shares, strict=True) if _holds_up(effects, share)]
    lead = Lead(_placed(deletion.phrase, pairs), deletion, screened)
    priced = confirm(lab, locate(lab, [lead]), kept)
    return [*kept, *(item for item in priced if not item.is_slight)]


def _is_mispredicted(effects: Effects, errors: Effects) -> bool:
    """Whether the preferences err one way, beyond noise, and by most of what there was to predict."""
    if len(errors) < _LEAST_PAIRS:
        return False
    bias = abs(errors.mean()) - 3 * errors.std() / np.sqrt(len(errors))
    return bool(bias > max(LEAST_PRICE, abs(effects.mean()) / 3))


def _holds_up(effects: Effects, share: Effects) -> bool:
    """Whether the pairs hardly touch a preference, or it helps to explain how they differ from each other."""
    return bool(np.count_nonzero(share) < _LEAST_TOUCHED or (effects - share).var() < effects.var() - 1e-9)


def _placed(phrase: str, pairs: Responses) -> Says:
    """Real responses show a phrase's price only on the side of the answer where they have it."""
    for found in Says(phrase, "before"), Says(phrase, "after"):
        if found.column(pairs)[1::2].all():
            return found
    return Says(phrase)
