"""Rotary positions: which features of a head turn together, and how fast."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from toyfast.loaders.traced.affine import RowFunction, Rows
from toyfast.loaders.traced.graph import close, noise, unsupported


@dataclass(frozen=True, eq=False)
class Rotation:
    order: Tensor  # a head's features as the Config has them: firsts of pairs, seconds, then the rest
    frequencies: Tensor  # radians per position, for each pair

    def matches(self, other: "Rotation") -> bool:
        if not torch.equal(self.order, other.order):
            return False
        return torch.allclose(self.frequencies, other.frequencies, rtol=1e-5, atol=1e-9)


NO_ROTATION = Rotation(torch.zeros(0, dtype=torch.long), torch.zeros(0, dtype=torch.float64))


def measure_rotation(
    function: RowFunction, source: Rows, target: Rows, heads: int, rounding: float
) -> tuple[Rotation, RowFunction]:
    """How `function` turns each head with the position, and `function` as it is at the first token."""
    tokens, features = source.index.shape
    head_dim = target.index.shape[1] // heads

    def same_row_everywhere(seed: int) -> Tensor:
        return function(noise((1, features), seed).expand(tokens, -1)).reshape(tokens, heads, head_dim)

    first = same_row_everywhere(0)
    if close(first, first[0].expand_as(first)):
        return NO_ROTATION, function

    samples = torch.cat([same_row_everywhere(seed) for seed in range(head_dim + 2)], dim=1)
    turns = torch.linalg.pinv(samples[0]) @ samples  # a head's row at token t is its first one @ turns[t]
    firsts, seconds = (turns[1].clone().fill_diagonal_(0) > 1e-10).nonzero().T
    rotation = _rotation(turns, firsts, seconds)
    if rotation is None or not close(turns, _turns(rotation, tokens), max(1e-4, 2 * rounding)):
        raise unsupported(target.node, "it changes with the position, and not as rotary positions do")
    undo = torch.linalg.inv(turns)
    return rotation, lambda rows: (function(rows).reshape(tokens, heads, head_dim) @ undo).flatten(1)


def _rotation(turns: Tensor, firsts: Tensor, seconds: Tensor) -> Rotation | None:
    paired = [*firsts.tolist(), *seconds.tolist()]
    if not paired or len(set(paired)) != len(paired):
        return None
    angles = torch.atan2(turns[:, firsts, seconds], turns[:, firsts, firsts])
    # The whole span gives a frequency more digits than one step does.
    steps = (angles.diff(dim=0) + math.pi) % math.tau - math.pi
    rest = [feature for feature in range(turns.shape[1]) if feature not in paired]
    return Rotation(torch.tensor([*paired, *rest]), steps.mean(0))


def _turns(rotation: Rotation, tokens: int) -> Tensor:
    pairs = len(rotation.frequencies)
    firsts, seconds = rotation.order[:pairs], rotation.order[pairs : 2 * pairs]
    angles = torch.arange(tokens)[:, None] * rotation.frequencies
    turns = torch.eye(len(rotation.order), dtype=torch.float64).repeat(tokens, 1, 1)
    turns[:, firsts, firsts] = turns[:, seconds, seconds] = angles.cos()
    turns[:, firsts, seconds], turns[:, seconds, firsts] = angles.sin(), -angles.sin()
    return turns
