"""Named tensors as numpy arrays, and the safetensors files that hold them."""

import json
import math
import mmap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from toyfast.config import Config, tensor_shapes
from toyfast.errors import InputError
from toyfast.storage import PathLike, atomic_file, naming

Tensor = NDArray[Any]
Weights = Mapping[str, Tensor]

# numpy has no bfloat16, so an array of uint16 stands for one: each value is a float32's upper half.
BFLOAT16 = np.dtype(np.uint16)

_DTYPES: dict[str, np.dtype[Any]] = {
    "F64": np.dtype(np.float64),
    "F32": np.dtype(np.float32),
    "F16": np.dtype(np.float16),
    "BF16": BFLOAT16,
    "I64": np.dtype(np.int64),
    "I32": np.dtype(np.int32),
    "U8": np.dtype(np.uint8),
    "BOOL": np.dtype(np.bool_),
}
_HEADER_LENGTH_BYTES = 8
MAX_HEADER_BYTES = 2**24


def to_float32(tensor: Tensor) -> NDArray[np.float32]:
    if tensor.dtype == BFLOAT16:
        return (tensor.astype(np.uint32) << 16).view(np.float32)
    return tensor.astype(np.float32, copy=False)


def from_float32(tensor: NDArray[np.float32], dtype: np.dtype[Any]) -> Tensor:
    """The inverse of to_float32, for values that `dtype` holds exactly."""
    if dtype == BFLOAT16:
        return (tensor.view(np.uint32) >> 16).astype(BFLOAT16)
    return tensor.astype(dtype, copy=False)


def check_weights(config: Config, weights: Weights) -> None:
    """Refuse unless `weights` are exactly the tensors that `config` calls for."""
    shapes = tensor_shapes(config)
    for problem, names in (
        ("missing", shapes.keys() - weights.keys()),
        ("unused", weights.keys() - shapes.keys()),
    ):
        if names:
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            raise InputError(f"{problem} tensor {min(names)}{more}")
    for name, shape in shapes.items():
        tensor = weights[name]
        if tensor.shape != shape:
            raise InputError(f"tensor {name}: the config calls for shape {shape}, got {tensor.shape}")
        if tensor.dtype not in (np.float32, np.float16, BFLOAT16):
            raise InputError(f"tensor {name}: expected float32, float16 or bfloat16, got {tensor.dtype}")


def read_weights(path: PathLike) -> dict[str, Tensor]:
    """A safetensors file's tensors, as read-only views of the mapped file."""
    with naming(path), Path(path).open("rb") as file:
        start = file.read(64)
        if not start:
            raise InputError(f"{path}: the file is empty; the save or download probably failed")
        if start.startswith(b"version https://git-lfs"):
            raise InputError(f"{path}: this is a Git LFS pointer, not the weights; run git lfs pull")
        header_bytes = int.from_bytes(start[:_HEADER_LENGTH_BYTES], "little")
        if header_bytes > MAX_HEADER_BYTES:
            raise InputError(
                f"{path}: not a safetensors file, or a damaged one: "
                f"expected a header of at most {MAX_HEADER_BYTES:,} bytes, got {header_bytes:,}"
            )
        try:
            safetensors.safe_open(path, framework="numpy")
        except safetensors.SafetensorError as error:
            raise InputError(f"{path}: cut short, or not a safetensors file ({error})") from error
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    body = _HEADER_LENGTH_BYTES + header_bytes
    header = json.loads(data[_HEADER_LENGTH_BYTES:body])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        if entry["dtype"] not in _DTYPES:
            raise InputError(f"{path}: tensor {name} is {entry['dtype']}; expected F32, F16 or BF16")
        offset = body + entry["data_offsets"][0]
        values = np.frombuffer(data, _DTYPES[entry["dtype"]], math.prod(entry["shape"]), offset)
        tensors[name] = values.reshape(entry["shape"])
    return tensors


def write_weights(path: PathLike, weights: Weights) -> None:
    """Write a safetensors file. Its numpy back end cannot name bfloat16, so the header is made here."""
    codes = {dtype: code for code, dtype in _DTYPES.items()}
    # Wide types go first, which keeps every tensor aligned.
    names = sorted(weights, key=lambda name: (-weights[name].itemsize, name))
    entries, offset = {}, 0
    for name in names:
        tensor = weights[name]
        span = [offset, offset + tensor.nbytes]
        entries[name] = {"dtype": codes[tensor.dtype], "shape": tensor.shape, "data_offsets": span}
        offset += tensor.nbytes
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % _HEADER_LENGTH_BYTES)
    with atomic_file(path) as draft, draft.open("wb") as file:
        file.write(len(header).to_bytes(_HEADER_LENGTH_BYTES, "little") + header)
        for name in names:
            file.write(np.ascontiguousarray(weights[name]).data)
