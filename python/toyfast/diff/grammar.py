"""The built-in prompts for chat models, written out from the grammar in prompts.toml."""

import random
import re
import tomllib
from functools import lru_cache
from pathlib import Path

from toyfast.diff import edits
from toyfast.properties import lexicon

POOL_SIZE = 6_000

_SLOT = re.compile(r"\{(\w+)(?::(\d+))?\}")
_A_BEFORE_VOWEL = re.compile(r"\b([Aa]) (?=[aeio]|u(?!ni))")
_NUMBERS = {"digit": (2, 9), "number": (10, 400), "year": (1850, 2035)}
_OPENING_SHARE, _CLOSING_SHARE = 0.25, 0.35
_STYLE_SHARES = (
    (edits.misspelt, 0.08),
    (edits.unpunctuated, 0.06),
    (str.lower, 0.06),
    (str.upper, 0.04),
    (str.title, 0.01),
)


class _Writer:
    """Uses only Random.random, the one method whose stream Python promises not to change."""

    def __init__(self, seed: int) -> None:
        self._grammar = tomllib.loads(Path(__file__).with_name("prompts.toml").read_text(encoding="utf-8"))
        self._kinds = [name for name, kind in self._grammar["kinds"].items() for _ in range(kind["weight"])]
        self._uniform = random.Random(seed).random

    def _pick(self, options: list[str] | tuple[str, ...], skew: float = 1.0) -> str:
        return options[int(self._uniform() ** skew * len(options))]

    def _slot(self, match: re.Match[str]) -> str:
        name = match[1]
        if name in _NUMBERS:
            least, most = _NUMBERS[name]
            return str(least + int(self._uniform() * (most - least + 1)))
        if name in self._grammar["parts"]:
            return self._part(name)
        words = lexicon.topics()[name].words
        return self._pick(words[: int(match[2] or len(words))], skew=1.5)  # common words come up more

    def _part(self, name: str) -> str:
        return _SLOT.sub(self._slot, self._pick(self._grammar["parts"][name]))

    def prompt(self) -> tuple[str, str]:
        """A prompt and its kind."""
        kind = self._pick(self._kinds)
        text = _SLOT.sub(self._slot, self._pick(self._grammar["kinds"][kind]["templates"]))
        text = text[0].upper() + text[1:]
        if kind != "short" and self._uniform() < _OPENING_SHARE:
            text = f"{self._part('opening')} {text}"
        if kind != "short" and self._uniform() < _CLOSING_SHARE:
            text = f"{text} {self._part('closing')}"
        text = _A_BEFORE_VOWEL.sub(r"\1n ", text)
        for style, share in _STYLE_SHARES:
            if self._uniform() < share:
                text = style(text)
        return text, kind


@lru_cache(maxsize=2)
def built_in_prompts(seed: int = 0, size: int = POOL_SIZE) -> dict[str, str]:
    """Distinct prompts, each with its kind."""
    writer = _Writer(seed)
    prompts: dict[str, str] = {}
    while len(prompts) < size:
        text, kind = writer.prompt()
        if text.strip():
            prompts.setdefault(text, kind)
    return prompts
