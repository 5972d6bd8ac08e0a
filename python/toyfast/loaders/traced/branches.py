"""One update of the residual stream: attention, an MLP, or both side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from toyfast.loaders.traced.affine import Linear, Meter, Rows
from toyfast.loaders.traced.attention import Heads, read_heads
from toyfast.loaders.traced.graph import Node, close, unsupported
from toyfast.loaders.traced.units import SIGMOID, Activation, Curve, Mixing, Norm, Product, Unit


@dataclass(frozen=True, eq=False)
class Attention:
    norm: Norm | None
    heads: list[Heads]
    outputs: list[Tensor]  # for each of `heads`, its columns of the output projection


@dataclass(frozen=True, eq=False)
class Mlp:
    node: Node
    norm: Norm | None
    curve: Curve
    gate: Linear | None
    up: Linear
    down: Tensor


@dataclass(frozen=True, eq=False)
class Branch:
    node: Node
    attention: Attention | None
    mlp: Mlp | None
    bias: Tensor


def carry(meter: Meter, stream: Rows, node: Node) -> Rows:
    """The residual stream at a later node, which may only have copied or rearranged it."""
    rows = meter.follow(stream, node)
    if not close(meter.values(rows), meter.values(stream)):
        raise unsupported(node, "it changes the residual stream outside attention and the MLP")
    return rows


def read_branch(meter: Meter, stream: Rows, units: Sequence[Unit], result: Rows, rounding: float) -> Branch:
    """The branch made of `units`, which takes `stream` to `result`."""
    graph = meter.graph
    norms = [unit for unit in units if isinstance(unit, Norm)]
    entering = [norm for norm in norms if graph.reaches(stream.node, norm.input, meter.held)]
    inner = [norm for norm in norms if norm not in entering]
    if result.index.shape != stream.index.shape:
        raise unsupported(result.node, "the residual stream changes its width")
    for norm in norms:
        if graph.reaches(norm.output, result.node, meter.held):
            raise unsupported(norm.output, "a norm's output is added to the residual stream")

    def source_of(node: Node) -> tuple[Norm | None, Rows]:
        for norm in entering:
            if graph.reaches(norm.output, node, meter.held):
                return norm, carry(meter, stream, norm.input).at(norm.output)
        if not graph.reaches(stream.node, node, meter.held):
            raise unsupported(node, "expected it to read the residual stream, or a norm of it")
        return None, stream

    update = meter.values(result) - meter.values(stream)
    attention = mlp = None
    if mixings := [unit for unit in units if isinstance(unit, Mixing)]:
        norm_before, source = source_of(mixings[0].values)
        heads = [read_heads(meter, source, mixing, inner, rounding) for mixing in mixings]
        attention = Attention(norm_before, heads, [meter.matrix(group.mixed, result) for group in heads])
        for group in heads:
            update = update - meter.effect(group.mixed, result, meter.values(group.mixed))

    activations = [unit for unit in units if isinstance(unit, Activation)]
    products = [unit for unit in units if isinstance(unit, Product)]
    extra: list[Unit] = [*activations[1:], *products[2 * len(activations) :], *([] if mixings else inner)]
    if extra:
        raise unsupported(extra[0].output, "expected an MLP with one hidden layer, plain or gated")
    if activations:
        mlp, added = _read_mlp(meter, *source_of(activations[0].input), activations[0], products, result)
        update = update - added
    if not close(update, update[0].expand_as(update), 1e-6):
        raise unsupported(
            result.node, "expected the residual stream plus a projection of attention or an MLP"
        )
    return Branch(result.node, attention, mlp, update[0])


def _read_mlp(
    meter: Meter,
    norm: Norm | None,
    source: Rows,
    activation: Activation,
    products: list[Product],
    result: Rows,
) -> tuple[Mlp, Tensor]:
    """The MLP, and what it adds to the stream apart from a bias."""
    curve, inputs = activation.curve, meter.follow(source, activation.input)
    first = meter.linear(source, inputs)
    hidden, outputs = curve(meter.values(inputs)), inputs.at(activation.output)
    gate, up = (first, first) if curve.squared else (None, first.scaled(curve.stretch))
    scale = activation.scale
    if products:
        product, graph = products[-1].output, meter.graph
        made = [activation.output, *(unit.output for unit in products)]
        operands = [operand for unit in products for operand in unit.output.inputs]
        factors = [
            meter.follow(source, operand)
            for operand in operands
            if not any(graph.reaches(node, operand) for node in made)
        ]
        others = [factor for factor in factors if not close(meter.values(factor), meter.values(inputs))]
        is_spelt_out_silu = curve == SIGMOID and len(factors) == 2 and len(others) == 1
        if is_spelt_out_silu:  # as in up * gate * sigmoid(gate)
            curve, up, scale, factors = Curve("silu"), first, 2 * scale, others
        elif len(factors) != 1 or curve.squared or abs(activation.shift) > 1e-9:
            raise unsupported(product, "expected a gate of ReLU, GELU, SiLU or tanh times a linear map")
        gate, up = up, meter.linear(source, factors[0])
        hidden, outputs = curve(meter.values(inputs)) * meter.values(factors[0]), factors[0].at(product)
    down = meter.matrix(outputs, result).mul_(scale)
    return Mlp(activation.output, norm, curve, gate, up, down), meter.effect(outputs, result, scale * hidden)
