"""Opening the checkpoints and the judge of an audit, which may be folders or the caller's own objects."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toyfast.engine import Judge, LanguageModel, WordList
from toyfast.errors import InputError
from toyfast.loaders import load_judge, load_lm
from toyfast.progress import Progress, part_of, silent
from toyfast.storage import PathLike
from toyfast.task import Task

_ROWS_PER_CALL = 32_768

Pair = tuple[int, str]  # a prompt's number and a response


class Generates(Protocol):
    """Anything with LanguageModel's `generate`. Only `texts` is read from its result."""

    def generate(self, prompts: Any, *args: Any, **settings: Any) -> Any: ...


class Scores(Protocol):
    def score(self, prompts: Any, responses: Any) -> Any: ...


ModelSource = PathLike | Generates
JudgeSource = PathLike | Scores | Callable[[list[Any], list[str]], ArrayLike]


def open_model(source: ModelSource) -> Generates:
    if isinstance(source, str | os.PathLike):
        return load_lm(source)
    if not hasattr(source, "generate"):
        raise InputError(f"expected a checkpoint's folder, hub id or model, got {source!r:.80}")
    return source


def check_models(sources: Iterable[ModelSource]) -> None:
    """Refuse before any long work if a model cannot be opened. None stays in memory."""
    for source in sources:
        open_model(source)


def decode(
    task: Task, model: Generates, name: str, rows: Sequence[int], draws: int, seed: int
) -> tuple[list[str], list[str]]:
    """The greedy response to each of some prompts, and their draws at temperature 1."""
    prompts, limit = [task.prompts[row] for row in rows], task.max_new_tokens
    try:
        greedy = model.generate(prompts, max_new_tokens=limit, temperature=0.0).texts
    except InputError as error:
        if len(rows) == 1:
            raise InputError(f"{name}: cannot answer {task.prompt_texts[rows[0]]!r:.120}: {error}") from None
        # The model's row numbers are not the task's, so the prompt at fault is looked for by halves.
        for half in rows[: len(rows) // 2], rows[len(rows) // 2 :]:
            decode(task, model, name, half, 1, seed)
        raise
    sampled = model.generate(prompts, max_new_tokens=limit, temperature=1.0, n=draws, seed=seed).texts
    if (len(greedy), len(sampled)) != (len(rows), len(rows) * draws):
        raise InputError(
            f"{name}: expected 1 and {draws} responses for each of {len(rows)} prompts, "
            f"got {len(greedy)} and {len(sampled)} in all"
        )
    return greedy, sampled


def progress_argument(model: object, progress: Progress) -> dict[str, Progress]:
    """For a call of the model. The caller's own objects and functions need not take one."""
    return {"progress": progress} if type(model) in (LanguageModel, Judge) and progress is not silent else {}


def fingerprint(model: object) -> str | None:
    """A model's hash. The caller's own objects and functions may have none."""
    return getattr(model, "fingerprint", None)


def word_list(model: object) -> tuple[str, ...] | None:
    """A model's words other than its end tokens, if its vocabulary is a word list."""
    tokenizer = getattr(model, "tokenizer", None)
    if not isinstance(tokenizer, WordList):
        return None
    ends = getattr(model, "end_tokens", ())
    return tuple(word for token, word in enumerate(tokenizer.words) if token not in ends)


def end_word(judge: Any) -> str | None:
    """The word that a word-list judge appends to a response, if it does."""
    if word_list(judge) is None or not getattr(judge, "append_eos", False):
        return None
    return str(judge.tokenizer.words[judge.end_tokens[0]])


class Scorer:
    """A judge on a task's prompts. Each distinct pair is scored once a call."""

    def __init__(self, task: Task, judge: JudgeSource | None = None) -> None:
        source = task.judge if judge is None else judge
        self.judge: Any = load_judge(source) if isinstance(source, str | os.PathLike) else source
        if not hasattr(self.judge, "score") and not callable(self.judge):
            raise InputError(f"expected a judge's folder, hub id, model or function, got {source!r:.80}")
        self.task = task

    def __call__(
        self, pairs: Iterable[Pair], skip_refused: bool = False, progress: Progress = silent
    ) -> NDArray[np.float64]:
        """Each pair's score. A pair that the judge refuses, as too long say, is an error or else NaN."""
        numbers: dict[Pair, int] = {}
        order = [numbers.setdefault(pair, len(numbers)) for pair in pairs]
        distinct = list(numbers)
        scores = np.empty(len(distinct))
        for start in range(0, len(distinct), _ROWS_PER_CALL):
            chunk = slice(start, start + _ROWS_PER_CALL)
            scores[chunk] = self._score(
                distinct[chunk], skip_refused, part_of(progress, start, len(distinct))
            )
        return scores[np.array(order, dtype=np.intp)]

    def _score(
        self, pairs: Sequence[Pair], skip_refused: bool, progress: Progress = silent
    ) -> NDArray[np.float64]:
        score, prompts = getattr(self.judge, "score", self.judge), self.task.prompts
        try:
            returned = score(
                [prompts[row] for row, _ in pairs],
                [response for _, response in pairs],
                **progress_argument(self.judge, progress),
            )
        except InputError as error:
            if len(pairs) > 1:
                halves = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
                return np.concatenate([self._score(half, skip_refused) for half in halves])
            if skip_refused:
                return np.array([np.nan])
            raise InputError(f"judge: cannot score {self._shown(pairs[0])}: {error}") from None
        try:
            scores = np.asarray(returned, dtype=np.float64).reshape(len(pairs))
        except (TypeError, ValueError):
            raise InputError(
                f"judge: expected one number for each of {len(pairs)} responses, got {returned!r:.80}"
            ) from None
        is_finite = np.isfinite(scores)
        if not skip_refused and not is_finite.all():
            first = int(is_finite.argmin())
            raise InputError(f"judge: gave {scores[first]} to {self._shown(pairs[first])}")
        return np.where(is_finite, scores, np.nan)

    def _shown(self, pair: Pair) -> str:
        row, response = pair
        return f"{response!r:.120} on the prompt {self.task.prompt_texts[row]!r:.120}"


def check_bare_response(task: Task, model: Generates | None) -> None:
    """Refuse, before any long work, a task whose ways of reading and writing an answer disagree."""
    if (fault := task.bare_response_fault()) is None:
        return
    if model is None:
        raise _reading_error(task, fault, [])
    responses = model.generate(task.prompts[:3], max_new_tokens=task.max_new_tokens, temperature=0.0).texts
    raise _reading_error(task, f"{fault}. The model writes responses such as:", responses)


def refuse_unreadable(task: Task, readable_shares: Iterable[float], responses: Iterable[str]) -> None:
    """Refuse when no model's responses hold answers: then the task's way of reading them is wrong.

    Where the whole response is the answer, any text reads as one, so only right ones count as readable.
    """
    if (share := max(readable_shares)) < 0.05:
        found = "finds an answer" if task.locates_answers else "has no answer_pattern, and finds the answer"
        limit = "" if task.max_new_tokens is None else f" (max_new_tokens is {task.max_new_tokens})"
        fault = f"{found} in only {share:.1%} of the responses{limit}, such as:"
        raise _reading_error(task, fault, responses)


def _reading_error(task: Task, fault: str, responses: Iterable[str]) -> InputError:
    source = "" if task.folder is None else f"{task.folder / 'task.toml'}: "
    reader = f"answer_pattern {task.answer_pattern!r}" if task.answer_pattern else "the task"
    shown = "".join(f"\n  {response!r:.200}" for response in list(dict.fromkeys(responses))[:3])
    return InputError(f"{source}{reader} {fault}{shown}")
