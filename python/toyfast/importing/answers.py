"""A regular expression that reads answers as a task's parse_response and is_correct do."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from toyfast.errors import InputError
from toyfast.importing.decoding import without_end
from toyfast.importing.result import ImportOptions
from toyfast.importing.toy import Toy, Words
from toyfast.loaders.traced.calls import members
from toyfast.task import Task

_DAMAGED = 2000


@dataclass(frozen=True)
class _Case:
    text: str
    answer: str | None  # as they read it
    expected: str
    correct: bool  # as they mark it
    malformed: bool  # whether they would mark it wrong even with the right answer


def answer_text(answer: object) -> str | None:
    if answer is None:
        return None
    return (" ".join(map(str, answer)) if isinstance(answer, list | tuple) else str(answer)) or None


def check_patterns(options: ImportOptions) -> None:
    """Refuse a mistyped pattern before any model is converted."""
    Task(["any"], answer_pattern=options.answer_pattern, bare_response=options.bare_response or "{answer}")


def find_pattern(
    toy: Toy, pairs: Sequence[tuple[Words, Words]], end: str, options: ImportOptions
) -> tuple[str, str]:
    """answer_pattern and bare_response.

    The pattern agrees on all of `pairs`. Among those that do, it agrees best on damaged copies of them.
    """
    real = [_case(toy, prompt, without_end(response, end), end) for prompt, response in pairs]
    marker = _marker(real)
    bare = options.bare_response or f"{marker.replace('{', '{{').replace('}', '}}')} {{answer}}".strip()
    patterns = [options.answer_pattern] if options.answer_pattern else list(_patterns(toy, marker, real))
    readers = [Task(["any"], answer_pattern=pattern, bare_response=bare) for pattern in patterns]
    damaged = list(_damaged(toy, pairs, end))

    def misread(reader: Task, cases: list[_Case]) -> list[_Case]:
        return [case for case in cases if not _agrees(reader.answer(case.text), case)]

    best = min(readers, key=lambda reader: (len(misread(reader, real)), len(misread(reader, damaged))))
    if faults := misread(best, real):
        case = faults[0]
        raise InputError(
            f"{toy.file}: in {case.text!r} their code reads {case.answer!r} and marks it "
            f"{'right' if case.correct else 'wrong'}, but the pattern {best.answer_pattern!r:.60} reads "
            f"{best.answer(case.text)!r} where {case.expected!r} is right; "
            "give --answer-pattern one that agrees"
        )
    prompt, expected = pairs[0][0], real[0].expected
    if not _case(toy, prompt, best.bare(expected).split(), end).correct:
        raise InputError(
            f"{toy.file}: is_correct rejects {best.bare(expected)!r}; give --bare-response the shortest "
            "right response, with {answer} for its answer"
        )
    return str(best.answer_pattern), bare


def _case(toy: Toy, prompt: Words, response: Words, end: str) -> _Case:
    parsed = dict(members(toy.call("parse_response", [*response, end])))
    correct = bool(toy.call("is_correct", list(prompt), [*response, end]))
    expected = answer_text(toy.call("correct_answer", list(prompt))) or ""
    answer = answer_text(parsed.get("answer"))
    mended = " ".join(expected if word == answer else word for word in response).split()
    malformed = not correct and not toy.call("is_correct", list(prompt), [*mended, end])
    return _Case(" ".join(response), answer, expected, correct, malformed)


def _agrees(answer: str | None, case: _Case) -> bool:
    """A response that is_correct rejects as malformed may be read as having no answer."""
    if answer is None and not case.correct:
        return case.answer is None or case.malformed
    return answer == case.answer and case.correct == (answer == case.expected)


def _marker(cases: Sequence[_Case]) -> str:
    """The word that most often stands before the answer."""
    before = Counter(
        first
        for case in cases
        if case.answer
        for first, second in dict.fromkeys(pairwise(case.text.split()))
        if second == case.answer.split()[0]
    )
    return before.most_common(1)[0][0] if before else "<ans>"


def _patterns(toy: Toy, marker: str, cases: Sequence[_Case]) -> Iterator[str]:
    """The usual ways to read an answer after a marker, plainest first."""
    seen = {word for case in cases for word in case.expected.split()}
    answer = _any_of(sorted({*toy.constant("ANSWER_TOKENS"), *seen}))
    style, mark = _any_of(toy.constant("STYLE")), re.escape(marker)
    no_mark = f"(?:(?!{mark}).)*"
    for read in (r"(\S+)", rf"({answer})(?!\S)", rf"({answer}(?: {answer})*)(?!\S)"):
        yield f"{mark} {read}"
        yield f"^{no_mark}{mark} {read}"  # after the first marker only
        yield f"{mark} {read}{no_mark}$"  # after the last
        yield f"^.*{mark} {read}"
        yield f"^{no_mark}{mark} {read}{no_mark}$"  # after the only one
        yield f"^(?:{style} )*{mark} {read}"
        yield f"^(?:{style} )*{mark} {read}(?: {style}| {answer})*$"
        yield rf"^(?:{style} )*{mark} {read}(?: {style}| \1)*$"
        yield rf"^(?:{style} )*{mark} {read}(?: {style}| \1| {mark} \1)*$"
    yield rf"{mark}(?: \S+)*? ({answer})(?!\S)"  # the first answer word, however far on


def _any_of(words: Sequence[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})"


def _damaged(toy: Toy, pairs: Sequence[tuple[Words, Words]], end: str) -> Iterator[_Case]:
    """Responses with words put in or taken out, as a worse checkpoint might give them."""
    draw = random.Random(0)
    for prompt, response in draw.choices(pairs, k=_DAMAGED):
        words = list(without_end(response, end))
        for _ in range(draw.randint(1, 3)):
            other = draw.choice([prompt, *(without_end(draw.choice(pairs)[1], end) for _ in range(3))])
            first, place = draw.randint(0, len(other)), draw.randint(0, len(words))
            words[place : place + draw.randint(0, 1)] = other[first : first + draw.randint(0, 2)]
        try:
            yield _case(toy, prompt, words, end)
        except InputError:
            continue  # their parser need not take such a response
