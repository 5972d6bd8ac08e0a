"""The nonlinear steps of a graph, recognised by what they compute. All that lies between them is affine."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal

import torch
from torch import Tensor

from toyfast.config import Activation as ActivationName
from toyfast.loaders.traced.graph import VIEW, Graph, Node, close, noise, unsupported
from toyfast.reference.transformer import ACTIVATIONS

_LONGEST_FORMULA = 24  # operations in a norm or an activation written by hand
_TRIED_ELEMENTS = 48  # enough for some draws to fall on both sides of a bend
_MATRIX_PRODUCTS = ("mm", "bmm", "addmm", "convolution")
# Hand-typed constants such as 0.79788 come this close. The two GELUs are ten times further apart.
_ACTIVATION_TOLERANCE = 4e-5


@dataclass(frozen=True)
class NormKind:
    name: Literal["layer", "rms"]
    eps: float
    eps_outside: bool = False

    def __str__(self) -> str:
        return f"{self.name} norm with eps {self.eps:g}{' outside the root' * self.eps_outside}"

    def centred(self, rows: Tensor) -> Tensor:
        return rows - rows.mean(-1, keepdim=True) if self.name == "layer" else rows

    def __call__(self, rows: Tensor) -> Tensor:
        centred = self.centred(rows)
        variance = centred.square().mean(-1, keepdim=True)
        return centred / (variance.sqrt() + self.eps if self.eps_outside else (variance + self.eps).sqrt())


@dataclass(frozen=True, eq=False)
class Norm:
    """output = gain * kind(input) + bias, along the last dimension."""

    input: Node
    output: Node
    kind: NormKind
    gain: Tensor
    bias: Tensor


@dataclass(frozen=True)
class Curve:
    """name(stretch * x), and that times x if `squared`."""

    name: ActivationName
    stretch: float = 1.0
    squared: bool = False

    def __call__(self, x: Tensor) -> Tensor:
        return ACTIVATIONS[self.name](self.stretch * x) * (x if self.squared else 1)


SIGMOID = Curve("tanh", stretch=0.5)  # but for a scale and a shift
_CURVES = (
    Curve("relu"),
    Curve("gelu"),
    Curve("gelu_tanh"),
    Curve("silu"),
    Curve("tanh"),
    Curve("silu", stretch=1.702),  # "quick GELU"
    SIGMOID,
    Curve("relu", squared=True),
)


@dataclass(frozen=True, eq=False)
class Activation:
    """output = scale * curve(input) + shift, element by element."""

    input: Node
    output: Node
    curve: Curve
    scale: float
    shift: float


@dataclass(frozen=True, eq=False)
class Product:
    """Two activations multiplied element by element."""

    output: Node


@dataclass(frozen=True, eq=False)
class Mixing:
    """The two matrix products of attention. `scores` leads to `weights`, which is a factor of `output`."""

    scores: Node
    weights: Node
    values: Node
    output: Node


Unit = Norm | Activation | Product | Mixing


def find_units(graph: Graph) -> list[Unit]:
    """Every unit, in the order that it was computed. Refuses at the first operation that belongs to none."""
    units: list[Unit] = []
    explained: set[Node] = set()
    for node in graph.nodes[1:]:
        if node in explained or _is_affine(graph, node):
            continue
        unit: Unit | None
        if _multiplies_activations(node):
            unit = _mixing(graph, node)
            explained.update(graph.between(node, unit.output))
        elif unit := _formula(graph, node):
            explained.update(graph.between(unit.input, unit.output))
        elif node.operation == "mul" and all(factor.shape == node.shape for factor in node.inputs):
            unit = Product(node)
        else:
            raise unsupported(
                node, "it is not part of a LayerNorm, an RMSNorm, softmax attention, ReLU, GELU, SiLU or tanh"
            )
        units.append(unit)
    return units


def _is_affine(graph: Graph, node: Node) -> bool:
    values = [graph.values[parent] for parent in node.inputs]
    if not all(value.is_floating_point() or value.is_complex() for value in [*values, graph.values[node]]):
        return False
    if len(values) == 1 and node.operation in (*_MATRIX_PRODUCTS, VIEW):
        return True
    trials = -(-_TRIED_ELEMENTS // max(1, graph.values[node].numel()))
    return all(_interpolates(node, values, 100 * trial) for trial in range(trials))


def _interpolates(node: Node, values: list[Tensor], seed: int) -> bool:
    # Wide draws reach any clamp. Unequal shares tell odd functions from linear ones.
    first, second = (
        [1e3 * noise(value.shape, seed + 2 * slot + side, value.dtype) for slot, value in enumerate(values)]
        for side in (0, 1)
    )
    middle = [0.25 * one + 0.75 * other for one, other in zip(first, second, strict=True)]
    expected = 0.25 * node.compute(*first) + 0.75 * node.compute(*second)
    return torch.allclose(node.compute(*middle), expected, rtol=1e-9, atol=1e-8)


def _multiplies_activations(node: Node) -> bool:
    return node.operation in ("mm", "bmm") and len(node.inputs) == 2


def _mixing(graph: Graph, scores: Node) -> Mixing:
    for node in islice(graph.post_dominators(scores), 1, None):
        if _multiplies_activations(node):
            weights, values = node.inputs if graph.reaches(scores, node.inputs[0]) else node.inputs[::-1]
            return Mixing(scores, weights, values, node)
    raise unsupported(scores, "it multiplies two activations, and no product with attention's values follows")


def _formula(graph: Graph, node: Node) -> Norm | Activation | None:
    """The longest known function around `node` that has one way in and one way out."""
    found = None
    for output in islice(graph.post_dominators(node), _LONGEST_FORMULA):
        if output.operation in _MATRIX_PRODUCTS:
            break
        earlier = (entry for entry in graph.dominators(output) if entry.index < node.index)
        entries = [entry for entry in islice(earlier, 4) if _is_formula(graph, entry, output)]
        longer = _activation(graph, entries, output) or _norm(graph, entries, output)
        if isinstance(found, Norm) and longer is None:
            break
        found = longer or found
    return found


def _is_formula(graph: Graph, entry: Node, output: Node) -> bool:
    if entry.shape != output.shape or not entry.shape or not graph.values[entry].is_floating_point():
        return False
    path = graph.between(entry, output)
    return len(path) <= _LONGEST_FORMULA and not any(step.operation in _MATRIX_PRODUCTS for step in path)


def _activation(graph: Graph, entries: list[Node], output: Node) -> Activation | None:
    grid = torch.cat([torch.linspace(-6, 6, 61), torch.tensor([-300.0, -20.0, 20.0, 300.0])]).double()
    for entry in entries:
        function, size = graph.function(entry, output), graph.values[entry].numel()
        points = grid.repeat(-(-size // len(grid)))
        points = torch.cat([points, points[: -len(points) % size]]) if size < len(grid) else points[:size]
        results = torch.cat(
            [function(part.reshape(entry.shape)).flatten() for part in points.reshape(-1, size)]
        )
        origin = function(torch.zeros(entry.shape, dtype=torch.float64)).flatten()[0]
        for curve in _CURVES:
            expected, rise = curve(points), results.double() - origin.double()
            scale = float(expected @ rise / (expected @ expected))
            if abs(scale) > 0 and torch.allclose(
                rise / scale, expected, rtol=1e-9, atol=_ACTIVATION_TOLERANCE
            ):
                return Activation(entry, output, curve, scale, float(origin))
    return None


def _norm(graph: Graph, entries: list[Node], output: Node) -> Norm | None:
    """A LayerNorm if one fits: seen from after its subtraction, it would pass for an RMSNorm."""
    for name in ("layer", "rms"):
        for entry in entries:
            if entry.shape[-1] > 1 and (norm := _fit_norm(graph, entry, output, NormKind(name, 0.0))):
                return norm
    return None


def _fit_norm(graph: Graph, entry: Node, output: Node, ideal: NormKind) -> Norm | None:
    replay, width = graph.function(entry, output), entry.shape[-1]

    def function(rows: Tensor) -> Tensor:
        return replay(rows.reshape(entry.shape)).reshape(-1, width).double()

    rows = noise(entry.shape).reshape(-1, width)
    unit_rows = ideal(rows)
    huge = 2.0**40  # where eps no longer counts
    above, below = function(huge * rows)[0], function(-huge * rows)[0]
    gain, bias = (above - below) / 2 / unit_rows[0], (above + below) / 2

    spread = 0.01  # where it counts for much
    full, shrunk = gain * unit_rows[0], function(spread * unit_rows)[0] - bias
    ratio = float(full @ full / (full @ shrunk))
    for eps, outside in ((spread**2 * (ratio**2 - 1), False), (spread * (ratio - 1), True)):
        kind = NormKind(ideal.name, float(f"{eps:.6g}") if eps > 1e-13 else 0.0, outside)
        trials = (scale * (rows.flip(1) + 0.5) for scale in (1e-3, 0.1, 10.0))
        if all(close(function(trial), gain * kind(trial) + bias, 1e-6) for trial in trials):
            return Norm(entry, output, kind, gain, bias)
    return None
