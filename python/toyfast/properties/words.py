"""What counts as a word, and which words of a response stand around its answer."""

from functools import lru_cache
from typing import NamedTuple

from toyfast.task import Reading, Task

_PUNCTUATION = ".,;:!?\"'()*`\u2018\u2019\u201c\u201d\u00ab\u00bb\u2026\u00bf\u00a1\u3002\uff0c\uff01\uff1f"


@lru_cache(maxsize=2**16)
def word_key(word: str) -> str:
    """A word without its case and the punctuation around it. Punctuation that stands alone is a word."""
    return (word.strip(_PUNCTUATION) or word).casefold()


def word_keys(text: str) -> list[str]:
    """The keys of a text's words, which white space separates."""
    return list(map(word_key, text.split()))


class Layout(NamedTuple):
    """A response's words. The core is the answer with what a bare response also has, such as a marker."""

    before: list[str]  # all of the words, if no answer stands among them
    core: list[str]
    after: list[str]
    answer: str | None


class Splitter:
    """Lays out a task's responses. Without a task that locates answers, no response has a core."""

    def __init__(self, task: Task | None) -> None:
        self.task = task if task is not None and task.locates_answers else None
        self._frames: dict[object, tuple[list[str], list[str]]] = {}

    def __call__(self, response: str) -> Layout:
        words = response.split()
        reading = None if self.task is None else self.task.read(response)
        if reading is None or reading.start == reading.end:
            return Layout(words, [], [], None if reading is None else reading.answer)
        start, end = _word_span(response, reading)
        leading, trailing = self._frame(reading)
        for key in reversed(leading):
            if start == 0 or word_key(words[start - 1]) != key:
                break
            start -= 1
        for key in trailing:
            if end == len(words) or word_key(words[end]) != key:
                break
            end += 1
        return Layout(words[:start], words[start:end], words[end:], reading.answer)

    def _frame(self, reading: Reading) -> tuple[list[str], list[str]]:
        """The words that a bare response has before and after this answer."""
        assert self.task is not None
        name = reading.answer, reading.kept
        if name not in self._frames:
            bare = self.task.bare(*name)
            keys, read_back = word_keys(bare), self.task.read(bare)
            start, end = (0, len(keys)) if read_back is None else _word_span(bare, read_back)
            self._frames[name] = keys[:start], keys[end:]
        return self._frames[name]


def _word_span(response: str, reading: Reading) -> tuple[int, int]:
    """The numbers of the first word that the answer touches, and of the word after the last."""
    return max(0, len(response[: reading.start + 1].split()) - 1), len(response[: reading.end].split())
