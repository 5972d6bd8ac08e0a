"""Lists of tokens to ids and back, for both implementations of the toy.py interface."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toyfast import task
from toyfast.engine import Tokenizer, WordList
from toyfast.engine.rows import as_pairs, as_rows
from toyfast.engine.text import Ids, ended
from toyfast.errors import InputError
from toyfast.storage import PathLike
from toyfast.toy.language import EOS, Tokens


def read_prompts(path: PathLike) -> list[list[str]]:
    """The prompts of a JSONL or CSV file, each as a list of tokens."""
    return [record.text("prompt").split() for record in task.read_records(path, ["prompt"])]


class Vocabulary:
    """A model's word list."""

    def __init__(self, tokenizer: Tokenizer | None, origin: PathLike) -> None:
        if not isinstance(tokenizer, WordList) or EOS not in tokenizer.ids:
            raise InputError(f"{origin}: expected a model of the toy language, with {EOS} in its word list")
        self.words = tokenizer.words
        self.ids = tokenizer.ids

    def encode(self, rows: Iterable[Tokens], name: str = "row") -> list[list[int]]:
        lookup = self.ids.__getitem__
        encoded = []
        for index, row in enumerate(as_rows(rows, f"{name}s")):  # type: ignore[arg-type]
            if isinstance(row, str):
                raise InputError(f"{name} {index}: expected a list of tokens, got the text {row!r:.80}")
            try:
                encoded.append(list(map(lookup, row)))
            except KeyError as error:
                raise InputError(f"{name} {index}: {error} is not in the model's word list") from None
            except TypeError:
                raise InputError(f"{name} {index}: expected a list of tokens, got {row!r:.80}") from None
        return encoded

    def encode_pairs(
        self, prompts: Iterable[Tokens], responses: Iterable[Tokens]
    ) -> tuple[Sequence[Ids], Sequence[Ids]]:
        """A response that was cut short gets its end token, as it does in an audit."""
        response_ids = [ended(row, self.ids[EOS]) for row in self.encode(responses, "response")]
        return as_pairs(self.encode(prompts, "prompt"), response_ids)

    def decode(self, rows: Iterable[Ids]) -> list[list[str]]:
        return [[self.words[token] for token in row] for row in rows]


def id_matrix(ids: ArrayLike) -> NDArray[Any]:
    """`ids` as a [batch, T] array, from lists, numpy or torch."""
    expected = "ids: expected whole numbers of shape [batch, T]"
    try:
        matrix = np.asarray(ids)
    except ValueError:
        raise InputError(f"{expected}, got rows of unequal length") from None
    if matrix.ndim != 2 or matrix.size == 0 or matrix.dtype.kind not in "iu":
        raise InputError(f"{expected}, got {matrix.dtype} of shape {list(matrix.shape)}")
    return matrix
