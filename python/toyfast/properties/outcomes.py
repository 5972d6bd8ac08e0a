"""Properties of a response's answer, for tables whose prompts need not all be a task's."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from toyfast.errors import InputError
from toyfast.properties.base import Property
from toyfast.properties.responses import Responses


@dataclass(frozen=True)
class HasAnswer(Property):
    kind = "has_answer"

    def describe(self) -> str:
        return "has a readable answer"

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        return np.array([answer is not None for answer in responses.words.answers], dtype=bool)[
            responses.text_ids
        ]


@dataclass(frozen=True)
class RightAnswer(Property):
    """It needs a table made by Responses.to_task."""

    kind = "right_answer"

    def describe(self) -> str:
        return "gives the right answer"

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        task, answers = responses.task, responses.words.answers
        assert task is not None
        if not task.locates_answers:
            answers = list(map(task.answer, responses.texts))
        rows = zip(responses.prompt_ids.tolist(), responses.text_ids.tolist(), strict=True)
        return np.array([task.is_correct(prompt, answers[text]) for prompt, text in rows], dtype=bool)


@dataclass(frozen=True)
class OnTaskPrompts(Property):
    """A property that needs the task's answers. No response to a prompt outside the task has it."""

    kind = "on_task_prompts"
    property: Property

    def describe(self) -> str:
        return self.property.describe()

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        if responses.task is None or responses.task.answers is None:
            raise InputError(f"telling whether a response {self.describe()} needs its task (--task)")
        table, known = _numbered_as_task(responses)
        return self.property.column(table) & known


@lru_cache(maxsize=1)
def _numbered_as_task(responses: Responses) -> tuple[Responses, NDArray[np.bool_]]:
    assert responses.task is not None
    rows = {prompt: row for row, prompt in enumerate(responses.task.prompt_texts)}
    prompt_ids = np.array([rows.get(prompt, -1) for prompt in responses.prompts], dtype=np.intp)[
        responses.prompt_ids
    ]
    table = Responses.to_task(responses.task, np.maximum(prompt_ids, 0), responses.texts, responses.text_ids)
    return table, prompt_ids >= 0
