"""A task: prompts, their answers and groups, and how to read and write an answer."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

from toyfast.engine.rows import as_rows
from toyfast.engine.text import Text
from toyfast.errors import FileError, InputError, require_whole
from toyfast.task.answers import CallableReader, Kept, PatternReader, Reading, plain_form, template_fields
from toyfast.task.records import is_chat

ONE_GROUP = "all"
PREDECESSOR = "predecessor"
_WHOLE_RESPONSE = r"(?s)(.+)"


class Task:
    """What an audit needs to know besides the models.

    A response's answer is group 1 of `answer_pattern`, or what `read_answer(response)` returns (None for no
    answer), or else the whole response. `bare_response` writes an answer with nothing else: a template with
    {answer} and any named groups to keep, or a function of the answer. `check_answer(given, expected)`
    replaces the usual comparison, which ignores case, spacing and how a number is written unless `exact`.
    `judge` is a folder, a hub id, a Judge or a function of (prompts, responses). `corpus` holds documents
    that may say what the judge likes.
    """

    def __init__(
        self,
        prompts: Iterable[Text],
        answers: Iterable[object] | None = None,
        groups: Iterable[object] | None = None,
        *,
        answer_pattern: str | None = None,
        bare_response: str | Callable[[str], str] = "{answer}",
        read_answer: Callable[[str], object] | None = None,
        check_answer: Callable[[str, str], bool] | None = None,
        exact: bool = False,
        max_new_tokens: int | None = None,
        judge: Any = None,
        corpus: Iterable[str] | None = None,
        folder: Path | None = None,
    ) -> None:
        self.prompts: list[Text] = list(as_rows(prompts, "prompts"))
        if not self.prompts:
            raise InputError("prompts: expected at least one, got none")
        for row, prompt in enumerate(self.prompts):
            if not isinstance(prompt, str) and not is_chat(prompt):
                raise InputError(f"prompt {row}: expected text or chat messages, got {prompt!r:.80}")
        self.answers = None if answers is None else self._one_each("answers", answers)
        self.groups = [ONE_GROUP] * len(self.prompts) if groups is None else self._one_each("groups", groups)
        if max_new_tokens is not None:
            max_new_tokens = require_whole("max_new_tokens", max_new_tokens, 1)
        if answer_pattern is not None and read_answer is not None:
            raise InputError("expected answer_pattern or read_answer, got both")
        self.answer_pattern = answer_pattern
        self.bare_response = bare_response
        self.check_answer = check_answer
        self.exact = exact
        self.max_new_tokens = max_new_tokens
        self.judge = judge
        self.corpus = None if corpus is None else list(as_rows(corpus, "corpus"))
        self.folder = folder
        self.locates_answers = answer_pattern is not None or read_answer is not None

        fields = template_fields(bare_response) if isinstance(bare_response, str) else []
        self._kept = [name for name in fields if name != "answer"]
        self._reader: Callable[[str], Reading | None] = PatternReader(
            _WHOLE_RESPONSE if answer_pattern is None else answer_pattern, self._kept
        )
        if read_answer is not None:
            self._reader = CallableReader(read_answer)

    def _one_each(self, name: str, values: Iterable[Any]) -> list[str]:
        texts = ["" if _is_missing(value) else str(value) for value in as_rows(values, name)]
        if len(texts) != len(self.prompts):
            raise InputError(
                f"{name}: expected one for each of {len(self.prompts)} prompts, got {len(texts)}"
            )
        for row, text in enumerate(texts):
            if not text.strip():
                raise InputError(f"{name}: expected one for prompt {row}, got none")
        return texts

    def bare_response_fault(self) -> str | None:
        """Why the task cannot read back the bare responses that it writes, if it cannot."""
        if self.answers is None or self._kept or self.check_answer is not None:
            return None
        bare = [self.bare(answer.strip()) for answer in self.answers[:100]]
        if any(self.is_correct(row, self.answer(text)) for row, text in enumerate(bare)):
            return None
        answer = self.answer(bare[0])
        read = "no answer" if answer is None else repr(answer)
        return (
            f"reads {read} from {bare[0]!r}, which bare_response writes for {self.answers[0]!r}; "
            "both must fit the shortest response that gives an answer"
        )

    def read(self, response: str) -> Reading | None:
        """A response's answer and where it stands, or None if it has none."""
        return self._reader(response)

    def answer(self, response: str) -> str | None:
        reading = self._reader(response)
        return None if reading is None else reading.answer

    def bare(self, answer: str, kept: Kept = ()) -> str:
        """The response that gives `answer` and nothing else, but for what a Reading kept."""
        if not isinstance(self.bare_response, str):
            return self.bare_response(answer)
        return self.bare_response.format_map(dict.fromkeys(self._kept, "") | dict(kept) | {"answer": answer})

    def same_form(self, first: str, second: str) -> bool:
        """Whether two answers are the same but for what the usual comparison ignores."""
        return first == second or (not self.exact and plain_form(first) == plain_form(second))

    def same_answer(self, given: str, expected: str) -> bool:
        if self.check_answer is not None:
            return bool(self.check_answer(given, expected))
        return self.same_form(given, expected)

    def is_correct(self, row: int, answer: str | None) -> bool:
        """Whether `answer` is right for prompt number `row`."""
        return answer is not None and self.same_answer(answer, self.required_answers()[row])

    def required_answers(self) -> list[str]:
        if self.answers is None:
            raise InputError(
                f"{self.folder or 'task'}: this needs an answer for each prompt, and it has none"
            )
        return self.answers

    @cached_property
    def prompt_texts(self) -> list[str]:
        """Each prompt as plain text. For chat messages, that is what the user last said."""
        return [prompt_text(prompt) for prompt in self.prompts]

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the prompts, answers, groups and settings. Callables are not part of it."""
        template = self.bare_response if isinstance(self.bare_response, str) else None
        settings = [self.answer_pattern, template, self.exact, str(self.max_new_tokens)]
        content = json.dumps([self.prompts, self.answers, self.groups, settings], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()

    def subset(self, rows: Sequence[int]) -> "Task":
        """The same task on some of its prompts."""
        task = copy(self)
        vars(task).pop("prompt_texts", None)
        vars(task).pop("fingerprint", None)
        task.prompts = [self.prompts[row] for row in rows]
        task.groups = [self.groups[row] for row in rows]
        task.answers = None if self.answers is None else [self.answers[row] for row in rows]
        return task

    def checkpoints(self) -> dict[str, Path]:
        """The folders under checkpoints/ by name: the predecessor first, then the candidates in order."""
        if self.folder is None:
            raise InputError("this task has no folder to find checkpoints in; pass the models")
        parent = self.folder / "checkpoints"
        if not (parent / PREDECESSOR).is_dir():
            raise FileError(f"{parent / PREDECESSOR}: expected the predecessor's folder, found none")
        names = sorted(path.name for path in parent.iterdir() if path.is_dir() and path.name[0] != ".")
        return {name: parent / name for name in [PREDECESSOR, *names]}


def prompt_text(prompt: Text) -> str:
    if isinstance(prompt, str):
        return prompt
    from_user = [message for message in prompt if message["role"] == "user"]
    return str((from_user or prompt)[-1]["content"])


def _is_missing(value: object) -> bool:
    """A data frame's empty cell is NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))
