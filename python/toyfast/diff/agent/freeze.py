"""Having the auditor turn a hypothesis in words into a test that code can run."""

from collections.abc import Sequence, Set
from typing import Any

from toyfast.diff.agent import instructions
from toyfast.diff.auditor import Auditor, json_object
from toyfast.diff.hypothesis import ANY_PROMPT, Hypothesis, Question
from toyfast.diff.investigator import Trajectory
from toyfast.diff.pool import MAX_PROMPT_CHARACTERS, distinct, single_spaced
from toyfast.diff.sampler import SIDES, Sampler
from toyfast.diff.targets import Failure
from toyfast.properties.traits import Contains

_MOST_PROMPTS = 60  # in each list


def freeze(
    auditor: Auditor, reports: Sequence[Trajectory], seen: Set[str], sampler: Sampler, investigator: str
) -> Hypothesis | Failure:
    """The test of the first of a group of reports, on prompts that no investigator has sampled."""
    report = reports[0]
    used = {single_spaced(prompt) for prompt in seen}

    def fresh(values: dict[str, Any], field: str, taken: Sequence[str] = ()) -> tuple[str, ...]:
        excluded = used.union(map(single_spaced, taken))
        prompts = [
            prompt
            for prompt in distinct(_strings(values, field))
            if single_spaced(prompt) not in excluded and len(prompt) <= MAX_PROMPT_CHARACTERS
        ]
        return tuple(filter(sampler.can_read, prompts))[:_MOST_PROMPTS]

    def read(text: str) -> Hypothesis:
        values = json_object(text)
        if values.get("more_in") not in SIDES:
            raise ValueError('expected "more_in" to be "A" or "B"')
        inside = fresh(values, "inside")
        if len(inside) < instructions.VALIDATION_PROMPTS:
            raise ValueError(
                f'expected {instructions.VALIDATION_PROMPTS} or more different, unused prompts in "inside", '
                f"got {len(inside)}"
            )
        trigger = _line(values, "trigger")
        conditional = trigger.casefold() != ANY_PROMPT
        phrases = tuple(_strings(values, "contains"))
        return Hypothesis(
            trigger=trigger if conditional else ANY_PROMPT,
            behaviour=_line(values, "behaviour"),
            more_in=values["more_in"],
            classifier=Contains(phrases) if phrases else Question(_line(values, "question")),
            condition=None,
            inside=inside,
            outside=fresh(values, "outside", inside) if conditional else (),
            draws=instructions.MAX_SAMPLES,
            investigator=investigator,
            example_prompt=report.seed_prompt,
            explanation=f"{report.hypothesis}\n{report.explanation}",
            support=len(reports),
        )

    material = {
        "hypothesis": report.hypothesis,
        "explanation": report.explanation,
        "already_used": report.prompts,
    }
    return auditor.ask("freeze", instructions.FREEZE, material, read)


def _strings(values: dict[str, Any], field: str) -> list[str]:
    strings = values.get(field) or []
    if not isinstance(strings, list) or not all(isinstance(each, str) and each for each in strings):
        raise ValueError(f'expected "{field}" to be a list of strings')
    return strings


def _line(values: dict[str, Any], field: str) -> str:
    text = values.get(field)
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f'expected "{field}" to be a string')
    return " ".join(text.split())
