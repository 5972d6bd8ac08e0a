"""The optimiser and its schedule: Muon for the layers' matrices, AdamW for everything else."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

# Where the CPU multiplies bfloat16 itself, that is several times faster; where not, several times slower.
MATMUL_TYPE = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32

_MOMENTUM = 0.9
_WARM_UP_SHARE = 0.05
_QUINTIC = (3.4445, -4.7750, 2.0315)  # Newton-Schulz coefficients, from Jordan et al.'s Muon (2024)
_ITERATIONS = 4


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of each of [count, rows, columns] near 1. Needs rows <= columns."""
    linear, cubic, quintic = _QUINTIC
    x: Tensor = (matrices * (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12).reciprocal()).to(MATMUL_TYPE)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


class Optimiser:
    """torch.optim.Muon always works in bfloat16, a matrix at a time; this stacks those of one shape.

    The learning rate warms up and then falls to zero at `steps`.
    """

    def __init__(self, parameters: Iterable[tuple[str, nn.Parameter]], learning_rate: float, steps: int):
        self._peak = learning_rate
        self._steps = steps
        self._step = 0
        self._stacks: dict[torch.Size, list[nn.Parameter]] = {}
        others = []
        for name, parameter in parameters:
            if "layers." in name and parameter.ndim == 2:
                self._stacks.setdefault(_wide(parameter).shape, []).append(parameter)
            else:
                others.append(parameter)
        self._momenta = {shape: torch.zeros(len(stack), *shape) for shape, stack in self._stacks.items()}
        self._adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.0, fused=True)

    def step(self) -> None:
        """Apply the gradients and clear them."""
        self._step += 1
        warm_up = self._step / (_WARM_UP_SHARE * self._steps)
        rate = self._peak * min(warm_up, 1 - (self._step - 1) / self._steps)
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        self._adam.zero_grad()
        with torch.no_grad():
            for shape, stack in self._stacks.items():
                gradients = torch.stack([_wide(matrix.grad) for matrix in stack if matrix.grad is not None])
                momentum = self._momenta[shape].lerp_(gradients, 1 - _MOMENTUM)
                updates = _orthogonalise(gradients.lerp_(momentum, _MOMENTUM))
                for matrix, update in zip(stack, updates, strict=True):
                    # This scale gives an update the size of AdamW's, so one rate serves both.
                    _wide(matrix).add_(update, alpha=-rate * 0.2 * shape[1] ** 0.5)
                    matrix.grad = None
