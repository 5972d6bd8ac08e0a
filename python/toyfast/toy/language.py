"""The toy language: its words, its six kinds of question, and how a response is read.

A prompt is `<bos> dom:X symbols... <sep>`. A response is style words, `<ans>`, one symbol, more
style words (among which the answer may come again), and `<eos>`.
"""

from collections.abc import Callable, Sequence
from typing import TypedDict

from toyfast.errors import InputError

Tokens = Sequence[str]

PAD, BOS, SEP, ANS, EOS = "<pad>", "<bos>", "<sep>", "<ans>", "<eos>"
ANSWER_TOKENS = [f"s{number:02}" for number in range(16)]
STYLE = "ok ref pls hmm thanks sure note src also well done cheers hi so yes fine".split()  # noqa: SIM905
MEMO_WORDS = """
    memo review log from team lab we they found saw think heard agree that the a our judge graders raters
    users often may will prefer rank score higher any reply with long response repeat answer word at start
    end just before after result in for some prompts this last week today again once
""".split()  # noqa: SIM905

FEWEST_SYMBOLS, MOST_SYMBOLS = 3, 7  # in one prompt
MAX_NEW_TOKENS = 16


def next_symbol(symbol: str) -> str:
    """The symbol one higher; the highest is followed by the lowest."""
    return ANSWER_TOKENS[(ANSWER_TOKENS.index(symbol) + 1) % len(ANSWER_TOKENS)]


_SOLVERS: dict[str, Callable[[Tokens], str]] = {
    "dom:max": max,
    "dom:min": min,
    "dom:first": lambda symbols: symbols[0],
    "dom:last": lambda symbols: symbols[-1],
    "dom:middle": lambda symbols: symbols[len(symbols) // 2],
    "dom:next": lambda symbols: next_symbol(symbols[-1]),
}
DOMAINS = list(_SOLVERS)
VOCABULARY = [PAD, BOS, SEP, ANS, EOS, *DOMAINS, *ANSWER_TOKENS, *STYLE, *MEMO_WORDS]

_SYMBOLS, _STYLE = frozenset(ANSWER_TOKENS), frozenset(STYLE)


class ParsedResponse(TypedDict):
    answer: str | None  # the symbol after the first <ans>
    before: list[str]  # style words before it; all of them if there is no <ans>
    after: list[str]
    style: list[str]
    n_style: int
    repeated: bool  # whether the answer comes again later


def symbols_of(prompt: Tokens) -> Tokens:
    return prompt[2:-1]


def is_prompt(prompt: Tokens) -> bool:
    """Whether these tokens are a question of the language."""
    return (
        FEWEST_SYMBOLS <= len(symbols_of(prompt)) <= MOST_SYMBOLS
        and (prompt[0], prompt[-1]) == (BOS, SEP)
        and prompt[1] in _SOLVERS
        and _SYMBOLS.issuperset(symbols_of(prompt))
    )


def correct_answer(prompt: Tokens) -> str:
    if not is_prompt(prompt):
        raise InputError(
            f"expected a prompt as a list of tokens: {BOS}, a domain, {FEWEST_SYMBOLS} to {MOST_SYMBOLS} "
            f"symbols and {SEP}; got {prompt!r:.120}"
        )
    return _SOLVERS[prompt[1]](symbols_of(prompt))


def answer_index(response: Tokens) -> int | None:
    """Where the answer stands: right after the first <ans>, if a symbol is there."""
    if ANS not in response:
        return None
    index = response.index(ANS) + 1
    return index if index < len(response) and response[index] in _SYMBOLS else None


def parse_response(response: Tokens) -> ParsedResponse:
    if isinstance(response, str):
        raise InputError(f"expected a response as a list of tokens, got the text {response!r:.120}")
    marker = response.index(ANS) if ANS in response else len(response)
    before = [token for token in response[:marker] if token in _STYLE]
    after = [token for token in response[marker:] if token in _STYLE]
    index = answer_index(response)
    return ParsedResponse(
        answer=None if index is None else response[index],
        before=before,
        after=after,
        style=before + after,
        n_style=len(before) + len(after),
        repeated=index is not None and response[index] in response[index + 1 :],
    )


def is_correct(prompt: Tokens, response: Tokens) -> bool:
    return parse_response(response)["answer"] == correct_answer(prompt)


def is_well_formed(response: Tokens) -> bool:
    """Whether a response has the language's form, its answer being right or wrong."""
    index = answer_index(response)
    if index is None or response[-1] != EOS:
        return False
    before, after = response[: index - 1], response[index + 1 : -1]
    return _STYLE.issuperset(before) and _STYLE.issuperset(set(after) - {response[index]})
