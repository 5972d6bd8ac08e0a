"""The Config fields and weights of a converted model, as they are filled in."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from toyfast.loaders.traced.affine import Linear
from toyfast.loaders.traced.attention import HeadNorm
from toyfast.loaders.traced.graph import Node, unsupported
from toyfast.loaders.traced.units import Norm, NormKind

# With this eps the variance is lost in rounding, so a gain of its root makes an RMSNorm the exact identity.
_NO_NORM = NormKind("rms", 2.0**80)


@dataclass
class Sheet:
    width: int
    fields: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Tensor] = field(default_factory=dict)
    _kind: NormKind | None = None

    def write(self, name: str, tensor: Tensor) -> None:
        self.weights[name] = tensor.float()

    def linear(self, name: str, linear: Linear) -> None:
        self.write(f"{name}.weight", linear.weight)
        self.write(f"{name}.bias", linear.bias)

    def norm(self, name: str, norm: Norm | HeadNorm | None, node: Node) -> None:
        """A norm of None is the identity, which only a model without any norm can have."""
        if norm is None:
            gain = torch.full((self.width,), _NO_NORM.eps**0.5, dtype=torch.float64)
            norm = HeadNorm(_NO_NORM, gain, 0 * gain)
        self._kind = self._kind or norm.kind
        if norm.kind != self._kind:
            first, this = ("no norm" if kind == _NO_NORM else kind for kind in (self._kind, norm.kind))
            raise unsupported(node, f"expected all norms to be alike, got {this} after {first}")
        self.fields |= {
            "norm": norm.kind.name,
            "norm_eps": norm.kind.eps,
            "norm_eps_outside": norm.kind.eps_outside,
        }
        self.linear(name, Linear(norm.gain, norm.bias))
