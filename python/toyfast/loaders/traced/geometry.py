"""Where a tensor's elements lie in its storage. Every way of slicing and reshaping is one of these."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Geometry:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    is_complex: bool

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        return cls(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()), tensor.is_complex())

    def storage(self, value: Tensor) -> Tensor:
        """`value` laid out as this geometry, which fills its storage, has it: flat and real."""
        if value.stride() != self.strides or value.storage_offset():
            value = torch.empty_strided(self.shape, self.strides, dtype=value.dtype).copy_(value)
        return whole_storage(torch.view_as_real(value) if self.is_complex else value)

    def view(self, storage: Tensor) -> Tensor:
        if not self.is_complex:
            return storage.as_strided(self.shape, self.strides, self.offset)
        strides = [2 * stride for stride in self.strides]
        return torch.view_as_complex(storage.as_strided((*self.shape, 2), (*strides, 1), 2 * self.offset))


def whole_storage(tensor: Tensor) -> Tensor:
    return tensor.as_strided((tensor.untyped_storage().nbytes() // tensor.element_size(),), (1,), 0)


def widened(tensor: Tensor) -> Tensor:
    """A tensor of real or complex numbers in double precision; any other as it is."""
    if tensor.is_complex():
        return tensor.to(torch.complex128)
    return tensor.double() if tensor.is_floating_point() else tensor
