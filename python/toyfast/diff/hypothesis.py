"""A hypothesis, frozen: everything that its test needs is fixed before a sample is drawn for it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from toyfast.diff.chat import prompt_from_json, prompt_to_json
from toyfast.diff.sampler import SIDES
from toyfast.errors import InputError
from toyfast.properties import Condition, Predicate, Property, from_json

ANY_PROMPT = "any prompt"
MAX_ARM = 300  # prompts inside the condition, and outside it
MAX_DRAWS = 16


@dataclass(frozen=True)
class Question(Predicate):
    """A yes-or-no question about a response, for an LLM that is not told which model wrote it."""

    kind = "question"
    text: str

    def describe(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Hypothesis:
    """For prompts like those `inside`, the side `more_in` gives more responses that `classifier` accepts."""

    trigger: str  # ANY_PROMPT, or a phrase such as "the prompt mentions an animal"
    behaviour: str  # a phrase to follow "the response"
    more_in: str  # "A" or "B"
    classifier: Property | Question
    condition: Condition | None  # the trigger as code, where there is any
    inside: tuple[str, ...]
    outside: tuple[str, ...]  # none for ANY_PROMPT
    draws: int  # of each prompt, from each side
    investigator: str
    example_prompt: str = ""  # one that it was found on
    explanation: str = ""
    alongside: tuple[str, ...] = ()  # other descriptions of the same responses; these are not tested
    support: int = 1  # trajectories that reported it

    def __post_init__(self) -> None:
        prompts = [*self.inside, *self.outside]
        texts = [self.trigger, self.behaviour, self.investigator, self.example_prompt, self.explanation]
        texts += [*self.alongside, *prompts]
        for holds, expectation in (
            (all(isinstance(text, str) for text in texts), "its descriptions and prompts to be text"),
            (self.more_in in SIDES, 'more_in to be "A" or "B"'),
            (isinstance(self.classifier, Property | Question), "a property or a question as classifier"),
            (isinstance(self.condition, Condition | None), "a condition on prompts, or None"),
            (type(self.support) is int, "support to be a whole number"),
            (type(self.draws) is int and 1 <= self.draws <= MAX_DRAWS, f"1 to {MAX_DRAWS} draws"),
            (max(len(self.inside), len(self.outside)) <= MAX_ARM, f"at most {MAX_ARM} prompts in each list"),
        ):
            if not holds:
                raise InputError(f"hypothesis: expected {expectation}")
        # A prompt listed twice would count its samples twice, and break the tests' guarantee.
        if len(set(prompts)) < len(prompts):
            raise InputError("hypothesis: expected each prompt once")

    @property
    def statement(self) -> str:
        return statement(self.trigger, self.behaviour, self.more_in)

    def to_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {
            "classifier": self.classifier.to_json(),
            "condition": None if self.condition is None else self.condition.to_json(),
            "inside": list(map(prompt_to_json, self.inside)),
            "outside": list(map(prompt_to_json, self.outside)),
        }

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        try:
            parsed = {
                "classifier": from_json(values["classifier"]),
                "condition": None if values["condition"] is None else from_json(values["condition"]),
                "inside": tuple(map(prompt_from_json, values["inside"])),
                "outside": tuple(map(prompt_from_json, values["outside"])),
                "alongside": tuple(values["alongside"]),
            }
            return cls(**{**values, **parsed})
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"expected a hypothesis, got {values!r:.80}") from error


def statement(trigger: str, behaviour: str, more_in: str) -> str:
    when = "On any prompt" if trigger == ANY_PROMPT else f"When {trigger}"
    return f"{when}, {more_in} more often {behaviour}"
