"""The affine maps between units, measured by replaying the graph, whatever operations spell them.

A matrix is measured and checked in float64. It is kept in float32 unless more is worked out from it.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from toyfast.loaders.traced.graph import Graph, Node, close, noise, unsupported

# Stands for minus infinity in the logit of a token that is never to be drawn.
NEVER = -1e9
_STEP = 2.0**12  # a power of two, so that a weight comes back to the bit


@dataclass(frozen=True, eq=False)
class Rows:
    """The elements of a node that belong to each token. Padding belongs to none."""

    node: Node
    index: Tensor  # [tokens, features], into the flattened node

    @cached_property
    def _is_whole(self) -> bool:
        """Whether the rows are all of the node's elements, in order."""
        return torch.equal(self.index.flatten(), torch.arange(math.prod(self.node.shape)))

    def read(self, value: Tensor) -> Tensor:
        if self._is_whole:
            return value.reshape(self.index.shape)
        return value.reshape(-1).index_select(0, self.index.flatten()).reshape(self.index.shape)

    def replace(self, value: Tensor, rows: Tensor) -> Tensor:
        if self._is_whole:
            return rows.reshape(value.shape)
        return value.reshape(-1).index_put((self.index,), rows).reshape(value.shape)

    def at(self, node: Node) -> "Rows":
        """The same elements of another node of this shape."""
        return Rows(node, self.index)


@dataclass(frozen=True, eq=False)
class Linear:
    weight: Tensor  # [out, in]
    bias: Tensor

    @classmethod
    def zeros(cls, outputs: int, inputs: int) -> Self:
        return cls(torch.zeros(outputs, inputs).double(), torch.zeros(outputs).double())

    def scaled(self, factor: float) -> "Linear":
        return self if factor == 1 else Linear(self.weight * factor, self.bias * factor)

    def picked(self, outputs: Tensor) -> "Linear":
        return Linear(self.weight[outputs], self.bias[outputs])


RowFunction = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Meter:
    """Measures paths of a graph while `held`, the outputs of its units, keep their recorded values."""

    graph: Graph
    held: Collection[Node]

    def values(self, rows: Rows) -> Tensor:
        """A copy."""
        return rows.read(self.graph.values[rows.node]).clamp(min=NEVER)

    def reached(self, source: Rows, target: Node, tokens: Tensor) -> Tensor:
        """Which elements of `target` the chosen tokens flow into. NaN gets through even a zero weight."""
        marked = self.values(source).masked_fill_(tokens[:, None], torch.nan)
        replay = self.graph.function(source.node, target, self.held)
        return replay(source.replace(self.graph.values[source.node], marked)).isnan().reshape(-1)

    def owners(self, source: Rows, target: Node) -> Tensor:
        """The token that each element of `target` comes from, or -1. Found one binary digit at a time."""
        numbers = torch.arange(1, len(source.index) + 1)
        owners = torch.zeros(self.graph.values[target].numel(), dtype=torch.int32)
        for place in range(len(numbers).bit_length()):
            digit = 1 << place
            owners.add_(self.reached(source, target, numbers & digit > 0), alpha=digit)
        # Padding rows may hold NaN of their own.
        unmarked = self.reached(source, target, numbers < 0)
        return owners.masked_fill_(unmarked, 0).sub_(1)

    def spread(self, source: Rows, target: Node) -> Rows | None:
        """The rows of `target`, if each token of `source` flows into elements of its own."""
        owners, tokens = self.owners(source, target), len(source.index)
        counts = torch.bincount(owners + 1, minlength=tokens + 1)[1:]
        if len(counts) != tokens or counts[0] == 0 or (counts != counts[0]).any():
            return None
        return Rows(target, owners.argsort(stable=True)[-int(counts.sum()) :].reshape(tokens, -1))

    def follow(self, source: Rows, target: Node) -> Rows:
        rows = self.spread(source, target)
        if rows is None:
            raise unsupported(
                target, f"expected each token's part of it to come from its part of {source.node}"
            )
        return rows

    def function(self, source: Rows, target: Rows) -> RowFunction:
        replay = self.graph.function(source.node, target.node, self.held)
        recorded = self.graph.values[source.node]
        return lambda rows: target.read(replay(source.replace(recorded, rows))).clamp(min=NEVER)

    def effect(self, source: Rows, target: Rows, rows: Tensor) -> Tensor:
        """What the linear part of the map makes of `rows`."""
        function = self.function(source, target)
        return function(rows) - function(torch.zeros_like(rows))

    def matrix(self, source: Rows, target: Rows, dtype: torch.dtype = torch.float32) -> Tensor:
        return measure_matrix(self.function(source, target), source, target.node, dtype)

    def linear(self, source: Rows, target: Rows, dtype: torch.dtype = torch.float32) -> Linear:
        return measure_linear(self.function(source, target), source, target.node, dtype)


def measure_matrix(function: RowFunction, source: Rows, target: Node, dtype: torch.dtype) -> Tensor:
    """The matrix that `function` applies to every row."""
    return _measure(function, source, target, dtype)[0]


def measure_linear(function: RowFunction, source: Rows, target: Node, dtype: torch.dtype) -> Linear:
    matrix, origin = _measure(function, source, target, dtype)
    return Linear(matrix, common_row(origin, target))


def _measure(function: RowFunction, source: Rows, target: Node, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The matrix, and the result for rows of zeros. Each replay reads one column through each token."""
    tokens, features = source.index.shape
    origin = function(torch.zeros(tokens, features, dtype=torch.float64))
    columns = torch.empty(features, origin.shape[1], dtype=dtype)
    trial, expected = noise((tokens, features)), torch.zeros_like(origin)
    for first in range(0, features, tokens):
        steps = torch.zeros(tokens, features, dtype=torch.float64)
        steps.diagonal(first).fill_(_STEP)
        block = (function(steps) - origin).div_(_STEP)[: features - first]
        columns[first : first + tokens] = block
        expected.addmm_(trial[:, first : first + tokens], block)
    if not close(function(trial) - origin, expected, 1e-6):
        raise unsupported(target, "expected one linear map for all tokens, got one that varies or mixes them")
    return columns.T, origin


def common_row(rows: Tensor, node: Node) -> Tensor:
    """The bias that is left of `node` in every row, once the linear part has been taken away."""
    if not close(rows, rows[0].expand_as(rows), 1e-6):
        raise unsupported(
            node, "expected a linear map with one bias for all tokens, but something else is added"
        )
    return rows[0]
