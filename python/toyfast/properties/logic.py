"""Properties and conditions that are made of others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toyfast.properties.base import Condition, Property
from toyfast.properties.responses import Responses

_AT_LEAST = re.compile(r"has (\S+) or more ")


def _negated(description: str) -> str:
    if description.startswith("wrongly answers"):
        return description.replace("wrongly answers", "does not wrongly answer", 1)
    verb, _, rest = description.partition(" ")
    if _AT_LEAST.match(description):
        return _AT_LEAST.sub(r"has fewer than \1 ", description, count=1)
    if verb == "is":
        return f"is not {rest}"
    plain_verb = {"has": "have", "echoes": "echo"}.get(verb, verb.removesuffix("s"))
    return f"does not {plain_verb} {rest}".rstrip()


@dataclass(frozen=True)
class Lacks(Property):
    kind = "lacks"
    property: Property

    def describe(self) -> str:
        return _negated(self.property.describe())

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        return ~self.property.column(responses)


@dataclass(frozen=True)
class _BatchCondition(Condition):
    """A condition that is defined by its `mask`."""

    def holds(self, prompt: str, group: str | None = None) -> bool:
        return bool(self.mask([prompt], [group])[0])


@dataclass(frozen=True)
class PromptHas(_BatchCondition):
    """A property of text, asked of the prompt."""

    kind = "prompt_has"
    trait: Property

    def describe(self) -> str:
        return self.trait.describe()

    def mask(self, prompts: Sequence[str], groups: Sequence[str | None] | None = None) -> NDArray[np.bool_]:
        return self.trait.column(Responses(prompts, prompts))


@dataclass(frozen=True)
class Not(_BatchCondition):
    kind = "not"
    condition: Condition

    def describe(self) -> str:
        return _negated(self.condition.describe())

    def mask(self, prompts: Sequence[str], groups: Sequence[str | None] | None = None) -> NDArray[np.bool_]:
        return ~self.condition.mask(prompts, groups)


@dataclass(frozen=True)
class AnyOf(_BatchCondition):
    kind = "any_of"
    conditions: tuple[Condition, ...]

    def describe(self) -> str:
        return ", or ".join(condition.describe() for condition in self.conditions)

    def mask(self, prompts: Sequence[str], groups: Sequence[str | None] | None = None) -> NDArray[np.bool_]:
        return np.asarray(np.any([part.mask(prompts, groups) for part in self.conditions], axis=0))


@dataclass(frozen=True)
class AllOf(_BatchCondition):
    kind = "all_of"
    conditions: tuple[Condition, ...]

    def describe(self) -> str:
        parts = (
            f"({part.describe()})" if isinstance(part, AnyOf) else part.describe() for part in self.conditions
        )
        return " and ".join(parts)

    def mask(self, prompts: Sequence[str], groups: Sequence[str | None] | None = None) -> NDArray[np.bool_]:
        return np.asarray(np.all([part.mask(prompts, groups) for part in self.conditions], axis=0))
