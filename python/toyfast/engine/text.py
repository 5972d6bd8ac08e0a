"""Text in and out: what a tokenizer must do, and the simplest one."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from toyfast.errors import InputError

Messages = Sequence[Mapping[str, Any]]
Text = str | Messages
Ids = Sequence[int]
Row = Text | Ids
# None holds the place of a row that came as ids, so that an error names the caller's row.
# What it encodes to is not used.
Texts = Sequence[Text | None]


class Tokenizer(Protocol):
    """Equal texts may share one list of ids, so callers must not change a result in place."""

    def encode_prompts(self, prompts: Texts) -> Sequence[Ids]:
        """Ids that a language model continues from."""

    def encode_responses(self, responses: Texts) -> Sequence[Ids]:
        """Ids that continue a prompt: no special tokens are added to a string."""

    def encode_pairs(
        self, prompts: Texts, responses: Texts, end_token: int | None, cut_anywhere: bool = False
    ) -> tuple[Sequence[Ids], Sequence[Ids]]:
        """A judge's input, cut where the response starts unless that does not matter.

        `end_token` ends each response that lacks it.
        """

    def decode(self, rows: Sequence[Ids]) -> list[str]:
        """Text of each row. Ids beyond the vocabulary decode to nothing."""

    def token_id(self, token: str) -> int | None:
        """The id of one entry of the vocabulary, if there is such an entry."""

    def save(self, folder: Path) -> dict[str, Any]:
        """Write any files into a native model folder, and return the entries for its config.json."""


def ended(ids: list[int], end_token: int | None) -> list[int]:
    return ids if end_token is None or ids[-1:] == [end_token] else [*ids, end_token]


def without_trailing(ids: list[int], token: int | None) -> list[int]:
    """The first id always stays."""
    length = len(ids)
    while length > 1 and ids[length - 1] == token:
        length -= 1
    return ids[:length]


class WordList:
    """A vocabulary of whole words. Text splits on white space, and nothing is added to it."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = tuple(words)
        self.ids: dict[str, int] = {}
        for index, word in enumerate(self.words):
            if not isinstance(word, str) or word.split() != [word]:
                raise InputError(f"word {index}: expected text without white space, got {word!r:.80}")
            if self.ids.setdefault(word, index) != index:
                raise InputError(f"word {index}: {word!r} is already word {self.ids[word]}")

    def _encode(self, texts: Texts, role: str, end_token: int | None = None) -> list[Ids]:
        try:
            known: dict[Text | None, Ids] = dict.fromkeys(texts, ())
        except TypeError:
            row = next(index for index, text in enumerate(texts) if not isinstance(text, str | None))
            raise InputError(f"{role} {row}: this model has a word list and no chat template") from None
        lookup = self.ids.__getitem__
        for text in known:
            try:
                if isinstance(text, str):
                    known[text] = ended(list(map(lookup, text.split())), end_token)
            except KeyError as error:
                row = texts.index(text)
                raise InputError(f"{role} {row}: {error} is not in the model's word list") from None
        return list(map(known.__getitem__, texts))

    def encode_prompts(self, prompts: Texts) -> Sequence[Ids]:
        return self._encode(prompts, "prompt")

    def encode_responses(self, responses: Texts) -> Sequence[Ids]:
        return self._encode(responses, "response")

    def encode_pairs(
        self, prompts: Texts, responses: Texts, end_token: int | None, cut_anywhere: bool = False
    ) -> tuple[Sequence[Ids], Sequence[Ids]]:
        return self._encode(prompts, "prompt"), self._encode(responses, "response", end_token)

    def decode(self, rows: Sequence[Ids]) -> list[str]:
        words, count = self.words, len(self.words)
        keys = list(map(tuple, rows))
        texts = {row: " ".join([words[token] for token in row if 0 <= token < count]) for row in set(keys)}
        return list(map(texts.__getitem__, keys))

    def token_id(self, token: str) -> int | None:
        return self.ids.get(token)

    def save(self, folder: Path) -> dict[str, Any]:
        return {"words": self.words}
