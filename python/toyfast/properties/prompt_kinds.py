"""The kinds of condition that are made of a prompt's group and words."""

from dataclasses import dataclass

from toyfast.properties.base import Condition
from toyfast.properties.words import word_key, word_keys


@dataclass(frozen=True)
class AnyPrompt(Condition):
    kind = "any_prompt"

    def describe(self) -> str:
        return "is any prompt"

    def holds(self, prompt: str, group: str | None = None) -> bool:
        return True


@dataclass(frozen=True)
class InGroups(Condition):
    kind = "in_groups"
    names: tuple[str, ...]

    def describe(self) -> str:
        return f"is in {' or '.join(self.names)}"

    def holds(self, prompt: str, group: str | None = None) -> bool:
        return group in self.names


@dataclass(frozen=True)
class PromptHolds(Condition):
    kind = "prompt_holds"
    word: str

    def describe(self) -> str:
        return f'holds "{self.word}"'

    def holds(self, prompt: str, group: str | None = None) -> bool:
        return word_key(self.word) in word_keys(prompt)


@dataclass(frozen=True)
class PromptLength(Condition):
    kind = "prompt_length"
    words: int
    at_least: bool  # or else at most

    def describe(self) -> str:
        return f"has {self.words} or {'more' if self.at_least else 'fewer'} words"

    def holds(self, prompt: str, group: str | None = None) -> bool:
        length = len(prompt.split())
        return length >= self.words if self.at_least else length <= self.words


@dataclass(frozen=True)
class PromptRepeats(Condition):
    kind = "prompt_repeats"
    repeats: bool = True

    def describe(self) -> str:
        return "repeats a word" if self.repeats else "repeats no word"

    def holds(self, prompt: str, group: str | None = None) -> bool:
        keys = word_keys(prompt)
        return (len(set(keys)) < len(keys)) == self.repeats
