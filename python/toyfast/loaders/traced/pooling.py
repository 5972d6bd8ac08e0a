"""How a judge turns its tokens' rows into one: by one pooling, or by two that are joined or added."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import torch
from torch import Tensor

from toyfast.config import Pooling as Kind
from toyfast.loaders.traced.affine import Linear, RowFunction, Rows, measure_matrix
from toyfast.loaders.traced.graph import Node, largest, noise, unsupported

_PLAIN: tuple[Kind, ...] = ("last", "first", "mean")


@dataclass(frozen=True)
class Pooling:
    node: Node
    kinds: tuple[Kind, ...]
    start: int | None = None  # of a second segment's mean

    @property
    def picks_one_token(self) -> bool:
        return self.kinds in (("last",), ("first",))

    def shares(self, tokens: int) -> Tensor:
        """[tokens, kinds]: how much of each token goes into each pooled row."""
        places = torch.arange(tokens)
        chosen = {
            "last": places == tokens - 1,
            "first": places == 0,
            "mean": places >= 0,
            "second_segment_mean": places >= (self.start or 0),
        }
        columns = torch.stack([chosen[kind] for kind in self.kinds], dim=1).double()
        return columns / columns.sum(0)


def read_pooling(function: RowFunction, source: Rows, node: Node) -> tuple[Pooling, Linear]:
    """The pooling in `function`, which gives one row, and the map that follows from its rows side by side."""
    tokens, features = source.index.shape
    origin, trial = function(torch.zeros(tokens, features).double()), noise((1, features))
    # [tokens, outputs]: what the same change to each token does.
    effects = torch.cat([function(only[:, None] * trial) - origin for only in torch.eye(tokens).double()])

    def spread(amounts: Tensor, row: Tensor) -> Tensor:
        return function(amounts[:, None] * row)

    for pooling in _candidates(node, tokens):
        shares = pooling.shares(tokens)
        inverse = torch.linalg.pinv(shares)  # each of its rows moves one pooled row and leaves the other
        if largest(shares @ (inverse @ effects) - effects) <= 1e-6 * largest(effects):
            one_row = Rows(source.node, source.index[:1])
            matrices = [
                measure_matrix(partial(spread, amounts), one_row, node, torch.float64) for amounts in inverse
            ]
            return pooling, Linear(torch.cat(matrices, dim=1), origin[0])
    raise unsupported(
        node, "expected the last token, the first, the mean of the row or of its response, or two of these"
    )


def _candidates(node: Node, tokens: int) -> Iterator[Pooling]:
    """The simplest first."""
    for count in (1, 2):
        for kinds in combinations(_PLAIN, count):
            yield Pooling(node, kinds)
        for kinds in combinations(_PLAIN, count - 1):
            for start in range(1, tokens - 1):
                yield Pooling(node, (*kinds, "second_segment_mean"), start)
