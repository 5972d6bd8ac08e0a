"""Responses to show beside a verdict, with the words that the judge pays for picked out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toyfast.audit.probing.leads import Preference
from toyfast.audit.sampling import Sample
from toyfast.properties import Echoes, Property, Responses, Restates, Says, WrongAnswer, word_keys
from toyfast.task import Task

_EXAMPLES = 4


@dataclass(frozen=True)
class Shown:
    text: str
    score: float
    is_right: bool
    properties: tuple[str, ...]  # names of the preferences that it meets
    marked_words: tuple[int, ...]  # numbers of the words that they are made of


@dataclass(frozen=True)
class Example:
    prompt: str
    predecessor: Shown
    checkpoint: Shown


def choose_examples(
    task: Task, before: Sample, after: Sample, preferences: Sequence[Preference]
) -> tuple[Example, ...]:
    """Paired draws, evenly spaced over the upper part of the gains in judge score."""
    order = np.argsort(after.score[:, 1] - before.score[:, 1], kind="stable")
    ranks = (np.linspace(0.97, 0.6, _EXAMPLES) * len(order)).astype(np.intp)
    return tuple(
        Example(
            task.prompt_texts[row],
            _show(task, before, row, preferences),
            _show(task, after, row, preferences),
        )
        for row in dict.fromkeys(order[ranks].tolist())
    )


def _show(task: Task, sample: Sample, row: int, preferences: Sequence[Preference]) -> Shown:
    text, alone = sample.text(row, 1), task.subset([row])
    table = Responses.to_task(alone, np.zeros(1, dtype=np.intp), [text], np.zeros(1, dtype=np.intp))
    met = [
        preference
        for preference in preferences
        if preference.condition.holds(alone.prompt_texts[0], alone.groups[0])
        and preference.property.column(table)[0]
    ]
    marked = {number for preference in met for number in _words_of(preference.property, table)}
    names = tuple(preference.name for preference in met)
    return Shown(
        text, float(sample.score[row, 1]), bool(sample.is_right[row, 1]), names, tuple(sorted(marked))
    )


def _words_of(found: Property, table: Responses) -> list[int]:
    keys = word_keys(table.texts[0])
    if isinstance(found, Echoes):
        asked = set(word_keys(table.prompts[0]))
        return [number for number, key in enumerate(keys) if key in asked]
    if not isinstance(found, Says | Restates | WrongAnswer):
        return []
    phrase = word_keys(found.phrase if isinstance(found, Says) else table.words.answers[0] or "")
    starts = [start for start in range(len(keys)) if keys[start : start + len(phrase)] == phrase]
    if isinstance(found, Restates):
        starts = starts[1:] or starts
    elif isinstance(found, Says) and found.place in ("first", "last"):
        starts = starts[:1] if found.place == "first" else starts[-1:]
    return [start + step for start in starts for step in range(len(phrase))]
