"""Heads, masks and rotary positions, from the mixing units of one layer."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from toyfast.loaders.traced.affine import Linear, Meter, Rows, measure_linear
from toyfast.loaders.traced.graph import Graph, Node, close, noise, unsupported
from toyfast.loaders.traced.rotary import NO_ROTATION, Rotation, measure_rotation
from toyfast.loaders.traced.units import Mixing, Norm, NormKind


@dataclass(frozen=True, eq=False)
class HeadNorm:
    kind: NormKind
    gain: Tensor
    bias: Tensor


@dataclass(frozen=True, eq=False)
class Projection:
    """From a token's row to its queries or keys: a linear map, perhaps a norm, then a rotation."""

    linear: Linear
    norm: HeadNorm | None
    rotation: Rotation


@dataclass(frozen=True, eq=False)
class Heads:
    """The heads of one mixing unit. A module with a list of heads has one unit for each."""

    node: Node
    count: int
    causal: bool
    scale: float
    query: Projection
    key: Projection
    value: Linear
    mixed: Rows


def read_heads(meter: Meter, source: Rows, unit: Mixing, norms: Sequence[Norm], rounding: float) -> Heads:
    """`norms` are those of the layer that lie after `source`."""
    graph, tokens = meter.graph, len(source.index)
    through_norms = Meter(graph, set(meter.held) - {norm.output for norm in norms})
    swapped, scale, resting = _softmax(graph, unit)

    # Each side as [batch, vectors, features].
    left, right = unit.scores.inputs
    sides = [Rows(left, _numbered(left)), Rows(right, _numbered(right).mT)]
    queries, keys = sides[::-1] if swapped else sides
    values, mixed = _numbered(unit.values), _numbered(unit.output)
    if unit.weights is unit.output.inputs[1]:
        values, mixed = values.mT, mixed.mT

    # [tokens, heads]: the query vector, counted across the batch, of each head of each token.
    query_owners = through_norms.owners(source, queries.node)[queries.index[..., 0]].flatten()
    own_queries = [(query_owners == token).nonzero().flatten() for token in range(tokens)]
    if len({len(vectors) for vectors in own_queries}) != 1 or not len(own_queries[0]):
        raise unsupported(unit.scores, "expected every token to have a query in every head")
    vectors = torch.stack(own_queries)
    key_batches, value_batches = vectors[0] // queries.index.shape[1], vectors[0] // mixed.shape[1]

    key_owners = through_norms.owners(source, keys.node)[keys.index[int(key_batches[0]), :, 0]]
    slots = torch.stack([(key_owners == token).int().argmax() for token in range(tokens)])
    if not torch.equal(key_owners[slots], torch.arange(tokens)):
        raise unsupported(unit.scores, "expected every token to have a key in every head")

    def rows(node: Node, index: Tensor) -> Rows:
        return Rows(node, index.flatten(1))

    count = vectors.shape[1]
    query_rows = rows(queries.node, queries.index.flatten(0, 1)[vectors])
    key_rows = rows(keys.node, keys.index[key_batches[None], slots[:, None]])
    return Heads(
        node=unit.scores,
        count=count,
        causal=_is_causal(resting[vectors.T][..., slots], unit),
        scale=scale,
        query=_projection(meter, source, query_rows, count, norms, rounding),
        key=_projection(meter, source, key_rows, count, norms, rounding),
        value=meter.linear(source, rows(unit.values, values[value_batches[None], slots[:, None]])),
        mixed=rows(unit.output, mixed.flatten(0, 1)[vectors]),
    )


def _numbered(node: Node) -> Tensor:
    """The index of each element of a matrix or a batch of them, as [batch, rows, columns]."""
    return torch.arange(torch.Size(node.shape).numel()).reshape(-1, *node.shape[-2:])


def _softmax(graph: Graph, unit: Mixing) -> tuple[bool, float, Tensor]:
    """Whether the scores are keys by queries, their scale, and the weights [queries, keys] at zero scores."""
    replay = graph.function(unit.scores, unit.weights)

    def weights(scores: Tensor) -> Tensor:
        result = replay(scores)
        return (result.mT if unit.weights is unit.output.inputs[1] else result).flatten(0, -2)

    resting = weights(torch.zeros(unit.scores.shape, dtype=torch.float64))
    visible = resting > 1e-30
    # Rows of padding may be masked whole, or by their query.
    usable = ((resting.sum(1) - 1).abs() < 1e-6) & (visible.sum(1) > 1)
    if not usable.any() and resting.shape[1] == 1:
        raise unsupported(unit.scores, "each token attends to itself alone")
    trial = noise(unit.scores.shape)
    got, got_wide = weights(trial), weights(30 * trial)
    usable &= (got != resting).any(1)
    for swapped in (False, True):
        scores = (trial.mT if swapped else trial).flatten(0, -2)
        if scores.shape != resting.shape or not usable.any():
            continue
        row = int(usable.int().argmax())
        seen, rise = scores[row, visible[row]], (got / resting)[row, visible[row]].log()
        scale = float((rise[1] - rise[0]) / (seen[1] - seen[0]))
        if all(
            close(result[usable], (stretch * scale * scores + resting.log()).softmax(1)[usable], 1e-5)
            for stretch, result in ((1, got), (30, got_wide))
        ):
            return swapped, scale, resting
    steps = ", ".join(dict.fromkeys(node.operation for node in graph.between(unit.scores, unit.weights)))
    raise unsupported(unit.scores, f"expected a softmax of these scaled and masked scores, got {steps}")


def _is_causal(resting: Tensor, unit: Mixing) -> bool:
    """`resting` is [heads, tokens, tokens]: the weights when all scores are equal."""
    everything = torch.ones_like(resting)
    for causal, visible in ((True, everything.tril()), (False, everything)):
        if close(resting, visible / visible.sum(-1, keepdim=True), 1e-5):
            return causal
        if not close(resting.sum(-1), everything[..., 0], 1e-5):
            raise unsupported(unit.scores, "tokens attend to padding, or to other rows that are not tokens")
        if torch.equal(resting > 0, visible > 0):
            raise unsupported(unit.scores, "a bias is added to the scores, as in ALiBi or relative positions")
    raise unsupported(
        unit.scores, "expected a causal mask or none, got another, such as a window or a prefix"
    )


def _projection(
    meter: Meter, source: Rows, target: Rows, heads: int, norms: Sequence[Norm], rounding: float
) -> Projection:
    norm = next((norm for norm in norms if meter.graph.reaches(norm.output, target.node, meter.held)), None)
    normed = source if norm is None else meter.follow(source, norm.input).at(norm.output)
    function = meter.function(normed, target)
    rotation, unturned = measure_rotation(function, normed, target, heads, rounding)
    linear = measure_linear(unturned, normed, target.node, torch.float32 if norm is None else torch.float64)
    head_dim = len(linear.bias) // heads
    if rotation is not NO_ROTATION:
        linear = linear.picked(torch.arange(heads * head_dim).reshape(heads, -1)[:, rotation.order].flatten())
    if norm is None:
        return Projection(linear, None, rotation)

    # After the norm, features may only be moved, repeated and scaled.
    origins = linear.weight.abs().argmax(1)
    factors = linear.weight.gather(1, origins[:, None])
    moved = functional.one_hot(origins, linear.weight.shape[1]) * factors
    gain = (factors[:, 0] * norm.gain[origins % len(norm.gain)]).reshape(heads, -1)
    bias = (factors[:, 0] * norm.bias[origins % len(norm.gain)] + linear.bias).reshape(heads, -1)
    shared = close(gain, gain[0].expand_as(gain)) and close(bias, bias[0].expand_as(bias))
    if len(norm.gain) != head_dim or not shared or not close(linear.weight, moved):
        raise unsupported(norm.output, "expected a norm of queries or keys to be the same one over each head")
    before = meter.linear(source, normed.at(norm.input)).picked(origins)
    return Projection(before, HeadNorm(norm.kind, gain[0], bias[0]), rotation)
