"""Reading an answer out of a response, writing a bare one, and comparing two."""

import re
import string
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from toyfast.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d{1,3})?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_OTHER_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(( \d{3})+([.,]\d+)?|(\.\d{3})+,\d+)")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")

Kept = tuple[tuple[str, str], ...]


class Reading(NamedTuple):
    """A response's answer, which stands at response[start:end]."""

    answer: str
    start: int
    end: int
    kept: Kept = ()  # the other named groups that a bare response keeps


@lru_cache(maxsize=2**16)
def plain_form(answer: str) -> str | Decimal:
    """What is left of an answer once case, spacing and the way of writing a number are set aside."""
    text = " ".join(unicodedata.normalize("NFC", answer).casefold().split())
    digits = text.replace("\N{MINUS SIGN}", "-")
    if _THOUSANDS.fullmatch(digits):
        digits = digits.replace(",", "")
    elif _DECIMAL_COMMA.fullmatch(digits) or _OTHER_THOUSANDS.fullmatch(digits):
        digits = re.sub(r" |\.(?=.*,)", "", digits).replace(",", ".")
    return Decimal(digits) if _NUMBER.fullmatch(digits) else text


def has_ambiguous_comma(answer: str) -> bool:
    """Whether the comma in a number could mark thousands or decimals, as in 1,250."""
    return bool(_THOUSANDS.fullmatch(answer.strip()) and _DECIMAL_COMMA.fullmatch(answer.strip()))


def template_fields(template: str) -> list[str]:
    """The names in braces in a bare_response."""
    try:
        parts = [part for part in string.Formatter().parse(template) if part[1] is not None]
    except ValueError as error:
        raise InputError(f"bare_response: {error}; write a literal brace twice") from None
    names = [str(name) for _, name, _, _ in parts]
    if "answer" not in names or any(spec or conversion for _, _, spec, conversion in parts):
        raise InputError(
            f"bare_response: expected text with {{answer}}, and literal braces doubled, got {template!r}"
        )
    return list(dict.fromkeys(names))


class PatternReader:
    """Reads the group named `answer`, or else the first group that a bare response does not keep."""

    def __init__(self, pattern: str, kept: list[str]) -> None:
        try:
            self.pattern = re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise InputError(f"answer_pattern: {pattern!r} is not a regular expression: {error}") from None
        named = self.pattern.groupindex
        for name in kept:
            if name not in named:
                raise InputError(f"bare_response: {{{name}}} is not a named group of answer_pattern")
        free = sorted(set(range(1, self.pattern.groups + 1)) - {named[name] for name in kept})
        if not free:
            raise InputError(f"answer_pattern: expected parentheses around the answer, got {pattern!r}")
        self.group = named.get("answer", free[0])
        self.kept = kept

    def __call__(self, response: str) -> Reading | None:
        match = self.pattern.search(response)
        if match is None or not (text := match[self.group]) or not (answer := text.strip()):
            return None
        start = match.start(self.group) + text.index(answer)
        kept = tuple([(name, match[name] or "") for name in self.kept]) if self.kept else ()
        return Reading(answer, start, start + len(answer), kept)


class CallableReader:
    """Reads with the user's function. An answer that cannot be found in the response has an empty span."""

    def __init__(self, read_answer: Callable[[str], object]) -> None:
        self.read_answer = read_answer

    def __call__(self, response: str) -> Reading | None:
        found = self.read_answer(response)
        if found is None or not (answer := str(found).strip()):
            return None
        match = re.search(whole_words(answer), response, re.IGNORECASE)
        if match is None:
            numbers = re.finditer(r"-?\d+([.,]\d+)*", response)
            match = next((number for number in numbers if plain_form(number[0]) == plain_form(answer)), None)
        return Reading(answer, *(match.span() if match else (0, 0)))


def whole_words(text: str) -> str:
    """A regular expression for `text` where it is not part of a longer word or number."""
    return rf"(?<!\w)(?<!\d[.,]){re.escape(text)}(?!\w|[.,]\d)"
