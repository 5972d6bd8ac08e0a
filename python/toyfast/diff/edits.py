"""Small changes to a prompt, each of which alters as little else as it can."""

import os
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from toyfast.properties import lexicon

_WORD = re.compile(r"\S+\s*")
_LETTERS = re.compile(r"[A-Za-z]+")
_MARKS = re.compile(r"[^\w\s]")
_MOST_DROPS = 16


@dataclass(frozen=True)
class Frame:
    """The words that open and close every prompt, such as "Q:" and "A:". Edits go between them."""

    opening: str
    closing: str

    @classmethod
    def of(cls, prompts: Sequence[str]) -> "Frame":
        opening = _shared_words(prompts)
        backwards = [prompt.removeprefix(opening)[::-1] for prompt in prompts]
        return cls(opening, _shared_words(backwards)[::-1])

    def fits(self, prompt: str) -> bool:
        return prompt.startswith(self.opening) and prompt.endswith(self.closing)

    def body(self, prompt: str) -> str:
        return prompt.removeprefix(self.opening).removesuffix(self.closing)

    def around(self, body: str) -> str:
        return self.opening + body + self.closing


def _shared_words(texts: Sequence[str]) -> str:
    """What all the texts start with, up to the last white space in it."""
    shared = os.path.commonprefix(list(texts))  # noqa: RUF071
    return shared if not shared or shared[-1].isspace() else shared.removesuffix(shared.split()[-1])


@cache
def _slips() -> dict[str, list[str]]:
    slips: dict[str, list[str]] = {}
    for wrong, right in lexicon.misspellings().items():
        slips.setdefault(right, []).append(wrong)
    return slips


def misspelt(prompt: str) -> str:
    """The prompt with the usual slip in each word that has one."""

    def slip(match: re.Match[str]) -> str:
        options = _slips().get(match[0].lower())
        if options is None:
            return match[0]
        wrong = options[zlib.crc32(prompt.encode()) % len(options)]
        return wrong.capitalize() if match[0][0].isupper() else wrong

    return _LETTERS.sub(slip, prompt)


def unpunctuated(prompt: str) -> str:
    return prompt.rstrip(".?! ")


# Changes of manner that keep the words.
STYLES: tuple[Callable[[str], str], ...] = (
    str.lower,
    str.upper,
    str.capitalize,
    misspelt,
    unpunctuated,
    lambda prompt: unpunctuated(prompt) + "?",
    lambda prompt: unpunctuated(prompt) + "!",
    lambda prompt: _MARKS.sub("", prompt),
)


def without_each_word(prompt: str) -> list[str]:
    """The prompt less one word at a time or, if it is long, less one stretch of words."""
    words = _WORD.findall(prompt)
    size = -(-len(words) // _MOST_DROPS) or 1
    return ["".join(words[:at] + words[at + size :]).strip() for at in range(0, len(words), size)]


def resized(prompt: str, words: int, filler: str) -> str:
    """The prompt cut to a number of words, or continued with `filler` until it has them."""
    return "".join(_WORD.findall(f"{prompt} " + f"{filler} " * words)[:words]).strip()


def with_text(prompt: str, text: str) -> list[str]:
    """The prompt with some text after it, and with that text before it."""
    return [f"{prompt} {text}", f"{text} {prompt}"]


def swapped(prompt: str, word: str, replacement: str) -> str:
    return re.sub(rf"(?<!\w){re.escape(word)}(?=s?\b)", lambda _: replacement, prompt, flags=re.IGNORECASE)
