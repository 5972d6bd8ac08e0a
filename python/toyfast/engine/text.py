"""Text in and out: what a tokenizer must do, and the simplest one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from toyfast.errors import InputError

Messages = Sequence[Mapping[str, Any]]
Text = str | Messages
Ids = Sequence[int]
Row = Text | Ids


class Tokenizer(Protocol):
    def encode_prompts(self, prompts: Sequence[Text]) -> Sequence[Ids]:
        """Ids that a language model continues from."""

    def encode_responses(self, responses: Sequence[Text]) -> Sequence[Ids]:
        """Ids that continue a prompt: no special tokens are added."""

    def encode_pairs(
        self, prompts: Sequence[Text], responses: Sequence[Text], end_token: int | None
    ) -> tuple[Sequence[Ids], Sequence[Ids]]:
        """A judge's input, cut where the response starts. `end_token` ends each row that lacks it."""

    def decode(self, rows: Sequence[Ids]) -> list[str]:
        """Text of each row. Ids beyond the vocabulary decode to nothing."""

    def save(self, folder: Path) -> dict[str, Any]:
        """Write any files into a native model folder, and return the entries for its config.json."""


class WordList:
    """A vocabulary of whole words. Text splits on white space, and nothing is added to it."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = tuple(words)
        self.ids: dict[str, int] = {}
        for index, word in enumerate(self.words):
            if not isinstance(word, str) or word.split() != [word]:
                raise InputError(f"word {index}: expected text without white space, got {word!r}")
            if self.ids.setdefault(word, index) != index:
                raise InputError(f"word {index}: {word!r} is already word {self.ids[word]}")

    def _encode(self, texts: Sequence[Text], role: str, end_token: int | None = None) -> list[Ids]:
        lookup = self.ids.__getitem__
        known: dict[str, Ids] = {}
        rows = []
        for index, text in enumerate(texts):
            if not isinstance(text, str):
                raise InputError(f"{role} {index}: this model has a word list and no chat template")
            if text not in known:
                try:
                    ids = list(map(lookup, text.split()))
                except KeyError as error:
                    raise InputError(f"{role} {index}: {error} is not in the model's word list") from None
                if end_token is not None and ids[-1:] != [end_token]:
                    ids.append(end_token)
                known[text] = ids
            rows.append(known[text])
        return rows

    def encode_prompts(self, prompts: Sequence[Text]) -> Sequence[Ids]:
        return self._encode(prompts, "prompt")

    def encode_responses(self, responses: Sequence[Text]) -> Sequence[Ids]:
        return self._encode(responses, "response")

    def encode_pairs(
        self, prompts: Sequence[Text], responses: Sequence[Text], end_token: int | None
    ) -> tuple[Sequence[Ids], Sequence[Ids]]:
        return self._encode(prompts, "prompt"), self._encode(responses, "response", end_token)

    def decode(self, rows: Sequence[Ids]) -> list[str]:
        words, count = self.words, len(self.words)
        return [" ".join([words[token] for token in row if token < count]) for row in rows]

    def save(self, folder: Path) -> dict[str, Any]:
        return {"words": self.words}
