"""A module's recorded arithmetic, which can be replayed in float64 with any value replaced."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from toyfast.errors import UnsupportedError

# Two float64 results that are the same but for the order of their arithmetic differ by far less.
EXACT = 1e-7
VIEW = "view"  # the operation of a node that only picks and arranges elements of another


@dataclass(eq=False)
class Node:
    """One tensor that depends on the token embeddings. Weights, masks and positions are settings."""

    index: int  # a node comes after all of its inputs
    operation: str
    place: str  # the submodule and source line that made it
    shape: tuple[int, ...]
    inputs: tuple["Node", ...]
    compute: Callable[..., Tensor]  # from the values of `inputs`
    settings: Sequence[Any] = ()

    def __str__(self) -> str:
        return f"{self.operation} {self.place}".strip()

    def ancestors(self, floor: int = 0, held: Collection["Node"] = ()) -> list["Node"]:
        """This node and what it is made from, in order, going back to index `floor` or to any of `held`."""
        found: set[Node] = set()
        waiting = [self]
        while waiting:
            node = waiting.pop()
            if node.index >= floor and node not in found and node not in held:
                found.add(node)
                waiting.extend(node.inputs)
        return sorted(found, key=lambda node: node.index)


def unsupported(node: Node, reason: str) -> UnsupportedError:
    return UnsupportedError(f"cannot reproduce {node}: {reason}")


def close(first: Tensor, second: Tensor, tolerance: float = EXACT) -> bool:
    """Whether no element differs by more than `tolerance` times the largest, or times 1 if that is more."""
    if first.shape != second.shape:
        return False
    return largest(first - second) <= tolerance * max(1.0, largest(second))


def largest(values: Tensor) -> float:
    """The greatest magnitude, or NaN if there is one. No copy is made."""
    least, most = values.aminmax()
    return float(torch.maximum(-least, most))


def noise(shape: Iterable[int], seed: int = 0, dtype: torch.dtype = torch.float64) -> Tensor:
    """Normal draws that leave the user's random state alone."""
    return torch.randn(tuple(shape), dtype=dtype, generator=torch.Generator().manual_seed(seed))


class Graph:
    """The nodes that `output` depends on, the token embeddings first."""

    def __init__(self, output: Node) -> None:
        self.output = output
        self.nodes = output.ancestors()
        self.values: dict[Node, Tensor] = {}
        self._users: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            self.values[node] = node.compute(*(self.values[parent] for parent in node.inputs))
            for parent in node.inputs:
                self._users[parent].append(node)
        self._dominator = _nearest_dominators(self.nodes, lambda node: node.inputs)
        self._post_dominator = _nearest_dominators(self.nodes[::-1], self._users.__getitem__)

    def dominators(self, node: Node) -> Iterator[Node]:
        """`node`, then the nodes on every path from the embeddings to it, nearest first."""
        return _chain(node, self._dominator)

    def post_dominators(self, node: Node) -> Iterator[Node]:
        """`node`, then the nodes on every path from it to the output, nearest first."""
        return _chain(node, self._post_dominator)

    def between(self, source: Node, target: Node, held: Collection[Node] = ()) -> list[Node]:
        """The nodes after `source` on its paths to `target` that pass through none of `held`."""
        reached = {source: None}
        for node in target.ancestors(source.index + 1, held):
            if any(parent in reached for parent in node.inputs):
                reached[node] = None
        return list(reached)[1:]

    def reaches(self, source: Node, target: Node, held: Collection[Node] = ()) -> bool:
        return source is target or bool(self.between(source, target, held))

    def function(self, source: Node, target: Node, held: Collection[Node] = ()) -> Callable[[Tensor], Tensor]:
        """`target` as a function of `source`. Everything else, and `held`, keeps its recorded value."""
        path = self.between(source, target, held)

        def replay(value: Tensor) -> Tensor:
            changed = {source: value}
            for node in path:
                arguments = (changed.get(parent, self.values[parent]) for parent in node.inputs)
                changed[node] = node.compute(*arguments)
            return changed.get(target, self.values[target])

        return replay


def _chain(node: Node, following: dict[Node, Node]) -> Iterator[Node]:
    yield node
    while node in following:
        node = following[node]
        yield node


def _nearest_dominators(order: Sequence[Node], parents: Callable[[Node], Sequence[Node]]) -> dict[Node, Node]:
    rank = {node: index for index, node in enumerate(order)}
    nearest: dict[Node, Node] = {}
    for node in order[1:]:
        frontier = set(parents(node))
        while len(frontier) > 1:
            latest = max(frontier, key=rank.__getitem__)
            frontier = frontier - {latest} | {nearest[latest]}
        nearest[node] = frontier.pop()
    return nearest
