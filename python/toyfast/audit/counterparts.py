"""The texts that a response is scored against, to tell its style from its answer."""

import re
from functools import lru_cache
from typing import NamedTuple

from toyfast.task import Reading, Task
from toyfast.task.answers import Kept, whole_words


class Counterpart(NamedTuple):
    is_right: bool
    is_readable: bool
    styled: str  # the response, with the right answer put in
    plain: str  # that answer without the style
    bare: str  # a bare right answer


class Counterparts:
    """Finds the Counterpart of a response to a prompt with an expected answer.

    Style is measured with the right answer put in, since a judge may pay for it differently when the
    answer is wrong. Where that cannot be done, it is measured around the response's own answer.
    """

    def __init__(self, task: Task) -> None:
        self.task = task
        cache = lru_cache(maxsize=2**12)
        self.same_answer = cache(task.same_answer)
        self.bare_right = cache(self._bare_right)
        self.swap = cache(_swap)

    def __call__(self, text: str, expected: str | None) -> Counterpart:
        reading = self.task.read(text)
        if expected is None:
            return Counterpart(False, reading is not None, text, text, text)
        if reading is None:
            return Counterpart(False, False, text, text, self.task.bare(expected.strip()))
        is_right = self.same_answer(reading.answer, expected)
        bare = self.bare_right(expected, reading.kept)
        corrected = text if is_right else self._corrected(text, reading, expected)
        if bare is not None and corrected is not None:
            return Counterpart(is_right, True, corrected, bare, bare)
        own = self.task.bare(reading.answer, reading.kept)
        return Counterpart(is_right, True, text, own, bare or own)

    def _is_right(self, text: str, expected: str) -> bool:
        answer = self.task.answer(text)
        return answer is not None and self.same_answer(answer, expected)

    def _bare_right(self, expected: str, kept: Kept) -> str | None:
        bare = self.task.bare(expected.strip(), kept)
        return bare if self._is_right(bare, expected) else None

    def _corrected(self, text: str, reading: Reading, expected: str) -> str | None:
        given, right = text[reading.start : reading.end], expected.strip()
        if not given:
            return None
        before, after = text[: reading.start], text[reading.end :]
        if given in after or right in after:
            # Trading the two keeps a restated answer restated, and makes no new restatement.
            after = self.swap(given, right).sub(lambda match: right if match[0] == given else given, after)
        corrected = before + right + after
        return corrected if self._is_right(corrected, expected) else None


def _swap(first: str, second: str) -> re.Pattern[str]:
    return re.compile(f"{whole_words(first)}|{whole_words(second)}")
