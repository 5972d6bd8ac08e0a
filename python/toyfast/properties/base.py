"""Properties of responses and conditions on prompts: plain data that can be described, saved and tested.

A new kind is a frozen dataclass with a `kind` of its own. Defining it registers it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from toyfast.errors import InputError
from toyfast.properties.responses import Responses

_KINDS: dict[str, type["Predicate"]] = {}


@dataclass(frozen=True)
class Predicate:
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls) and _KINDS.setdefault(cls.kind, cls) is not cls:
            raise TypeError(f"the kind {cls.kind!r} is already {_KINDS[cls.kind].__name__}")

    def describe(self) -> str:
        """A phrase to follow "the response" or "the prompt"."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            **{field.name: _plain(getattr(self, field.name)) for field in fields(self)},
        }


@dataclass(frozen=True)
class Property(Predicate):
    """Something that a response has or lacks."""

    def holds(self, prompt: str, response: str) -> bool:
        return bool(self.column(Responses([prompt], [response]))[0])

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        """Whether each row has the property."""
        raise NotImplementedError

    def levels(self, responses: Responses) -> NDArray[np.float64]:
        """How much of the property each row has, from 0 to 1."""
        return self.column(responses).astype(np.float64)


@dataclass(frozen=True)
class Condition(Predicate):
    """Something that a prompt meets or does not."""

    def holds(self, prompt: str, group: str | None = None) -> bool:
        raise NotImplementedError

    def mask(self, prompts: Sequence[str], groups: Sequence[str | None] | None = None) -> NDArray[np.bool_]:
        """Whether each prompt meets the condition."""
        return np.array(list(map(self.holds, prompts, groups or [None] * len(prompts))), dtype=bool)


def matrix(properties: Sequence[Property], responses: Responses) -> NDArray[np.bool_]:
    """[properties, rows]: which responses have which properties."""
    found = np.empty((len(properties), len(responses)), dtype=bool)
    for number, candidate in enumerate(properties):
        found[number] = candidate.column(responses)
    return found


def from_json(values: Mapping[str, Any]) -> Any:
    """The property or condition whose `to_json` gave `values`."""
    try:
        settings = {name: _frozen(value) for name, value in values.items() if name != "kind"}
        return _KINDS[values["kind"]](**settings)
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"expected a property or a condition, got {values!r:.120}") from None


def _plain(value: object) -> object:
    if isinstance(value, Predicate):
        return value.to_json()
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _frozen(value: object) -> object:
    if isinstance(value, Mapping):
        return from_json(value)
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
