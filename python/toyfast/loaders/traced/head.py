"""What follows the last layer: norms, pooling, hidden layers and the output."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from toyfast.config import Activation as ActivationName
from toyfast.loaders.traced.affine import Linear, Meter, Rows
from toyfast.loaders.traced.graph import Node, close, unsupported
from toyfast.loaders.traced.pooling import Pooling, read_pooling
from toyfast.loaders.traced.units import Activation, Norm, Unit


@dataclass(frozen=True, eq=False)
class Head:
    final_norm: Norm | None
    pooling: Pooling | None
    head_norm: Norm | None
    activation: ActivationName
    layers: list[Linear]  # the hidden ones, then the output


def read_head(meter: Meter, stream: Rows, units: Sequence[Unit], is_judge: bool) -> Head:
    norms: list[Norm | None] = []
    layers: list[Linear] = []
    pooling, previous = None, None
    for unit in [*units, None]:
        if unit is not None and not isinstance(unit, Norm | Activation):
            raise unsupported(unit.output, "expected it within a residual branch, not after the last layer")
        target = meter.graph.output if unit is None else unit.input
        linear, stream, pooled = _step(meter, stream, target, are_logits=unit is None and not is_judge)
        pooling = pooled or pooling
        # Picking one token commutes with all that is done to each token. Other poolings do not.
        if pooled is not None and not pooled.picks_one_token:
            if layers or len(norms) > 1:
                raise unsupported(pooled.node, "expected the pooling to come before the head's hidden layers")
            norms = norms or [None]
        if previous is not None:
            linear = Linear(
                linear.weight * previous.scale, linear.bias + linear.weight.sum(1) * previous.shift
            )
        if isinstance(unit, Norm):
            unchanged = close(linear.weight, torch.eye(len(linear.weight)).double(), 1e-6) and not layers
            if not unchanged or not close(linear.bias, 0 * linear.bias) or len(norms) == 2:
                raise unsupported(unit.output, "expected a norm only just before or after the pooling")
            if pooling is not None and len(pooling.kinds) > 1:
                raise unsupported(
                    unit.output, "expected the norm to come before two poolings, not after them"
                )
            norms.append(unit)
        elif unit is not None:
            if unit.curve.squared or (previous is not None and previous.curve.name != unit.curve.name):
                raise unsupported(
                    unit.output,
                    "expected one of ReLU, GELU, SiLU or tanh throughout the head; if this only squashes the "
                    "score, convert the value before it",
                )
            layers.append(linear.scaled(unit.curve.stretch))
            previous = unit
        stream = stream if unit is None else stream.at(unit.output)
    final_norm, head_norm = [*norms, None, None][:2]
    activation = "tanh" if previous is None else previous.curve.name
    return Head(final_norm, pooling, head_norm, activation, [*layers, linear])


def _step(meter: Meter, source: Rows, node: Node, are_logits: bool) -> tuple[Linear, Rows, Pooling | None]:
    """The linear map from `source` to `node`, its rows, and any pooling on the way."""
    own_rows = meter.spread(source, node)
    rows = own_rows or Rows(node, (meter.owners(source, node) >= 0).nonzero().T)
    if not rows.index.numel():
        raise unsupported(node, "expected it to come from the last layer")
    if are_logits:  # a banned token's logit is a constant, which no token flows into
        width = node.shape[-1]
        rows = Rows(node, rows.index[:, :1] // width * width + torch.arange(width))
    if own_rows is not None:
        return meter.linear(source, rows, torch.float32 if are_logits else torch.float64), rows, None
    pooling, linear = read_pooling(meter.function(source, rows), source, node)
    return linear, rows, pooling
