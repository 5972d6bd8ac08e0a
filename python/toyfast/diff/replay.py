"""Testing an earlier diff's findings on another pair of models."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from toyfast.diff.calls import DEFAULT_MAX_CALLS
from toyfast.diff.endpoint import Endpoint
from toyfast.diff.hypothesis import ANY_PROMPT, Hypothesis
from toyfast.diff.investigator import Investigation, Study
from toyfast.diff.pool import prompts_digest, with_text_prompts
from toyfast.diff.result import FORMAT_VERSION, Diff
from toyfast.diff.run import diff
from toyfast.diff.targets import TargetLike
from toyfast.errors import InputError
from toyfast.progress import Progress, silent
from toyfast.properties import Property, Responses
from toyfast.storage import PathLike, read_json
from toyfast.task import Task


@dataclass(frozen=True)
class _Replay:
    """An investigator that proposes what it was given."""

    hypotheses: Sequence[Hypothesis]
    name: str = "replay"

    def investigate(self, study: Study) -> Investigation:
        return Investigation(tuple(self.hypotheses), covered="Only the earlier findings were tested.")


def replay(
    earlier: Diff | PathLike,
    a: TargetLike,
    b: TargetLike,
    out: PathLike | None = None,
    *,
    task: Task | None = None,
    auditor: Endpoint | None = None,
    seed: int = 0,
    max_calls: int = DEFAULT_MAX_CALLS,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Diff:
    """Test each finding of a diff (or of its folder, or diff.json) with new samples of the same prompts.

    `task` is the earlier run's. It is needed for findings about right and wrong answers.
    """
    if isinstance(earlier, Diff):
        origin, saved = "the earlier diff", earlier.to_json()
    else:
        path = Path(earlier, "diff.json") if Path(earlier).is_dir() else Path(earlier)
        if out is not None and Path(out).resolve() == path.resolve().parent:
            raise InputError(f"{out}: a replay would replace the diff that it reads; choose another folder")
        origin, saved = str(path), read_json(path)
    try:
        if saved.get("format_version") != FORMAT_VERSION:
            raise InputError(f"expected format_version {FORMAT_VERSION}, got {saved.get('format_version')!r}")
        hypotheses = [Hypothesis.from_json(finding["hypothesis"]) for finding in saved["findings"]]
        if not hypotheses:
            raise InputError("it has no findings to replay")
        settings = saved["settings"]
        prompts = [prompt for each in hypotheses for prompt in (*each.inside, *each.outside)]
        reader = _reader(prompts, task, settings)
        for hypothesis in hypotheses:  # one that cannot run fails before any call
            if isinstance(hypothesis.classifier, Property):
                hypothesis.classifier.column(Responses(prompts[:1], ["a"], reader))
            if hypothesis.condition is not None:
                hypothesis.condition.mask(prompts[:1])
        found = list(map(_as_found, hypotheses, [finding["trigger"] for finding in saved["findings"]]))
        temperature, max_new_tokens = settings["temperature"], settings["max_new_tokens"]
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{origin}: expected the result of a diff ({type(error).__name__}: {error})"
        ) from None
    return diff(
        a,
        b,
        out,
        reader,
        auditor=auditor,
        investigators=[_Replay(found)],
        temperature=temperature,
        max_new_tokens=max_new_tokens,
        seed=seed,
        max_calls=max_calls,
        executor=executor,
        progress=progress,
    )


def _as_found(hypothesis: Hypothesis, trigger: str) -> Hypothesis:
    hypothesis = replace(hypothesis, investigator=f"replay of the {hypothesis.investigator}")
    return replace(hypothesis, trigger=ANY_PROMPT, outside=()) if trigger == ANY_PROMPT else hypothesis


def _reader(prompts: list[str], task: Task | None, settings: dict[str, Any]) -> Task:
    """A task that reads answers as the earlier one did."""
    if not settings["reads_answers"]:
        return Task(prompts)
    if task is not None:
        if prompts_digest(with_text_prompts(task).prompt_texts) != settings["prompts_digest"]:
            raise InputError(f"it was made with other prompts than those of {task.folder or 'this task'}")
        return task
    if settings["answer_pattern"] is None:
        raise InputError("its task read answers with a function, or as whole responses; pass that task")
    return Task(prompts, answer_pattern=settings["answer_pattern"], bare_response=settings["bare_response"])
