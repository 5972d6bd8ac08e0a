"""From a checkpoint's tensors to ours. Each is a view of its source wherever the layout allows."""

from collections.abc import Iterator

import numpy as np

from toyfast.config import Shape, tensor_shapes
from toyfast.engine.settings import optional, required
from toyfast.errors import InputError
from toyfast.loaders.huggingface.architecture import Architecture, switched
from toyfast.loaders.huggingface.families import PROJECTIONS, Module
from toyfast.weights import BFLOAT16, Tensor, Weights, to_float32


def map_tensors(architecture: Architecture, tensors: Weights, token_types: bool) -> Weights:
    """Without `token_types`, both segments get the first one's embedding."""
    config = architecture.config
    shapes = tensor_shapes(config)
    weights: dict[str, Tensor] = {}
    used: set[str] = set()
    for ours, theirs, module in _modules(architecture):
        for part in ("weight", "bias") if _has_bias(architecture, module) else ("weight",):
            saved_shape = _saved_shape(architecture, ours, module, shapes[f"{ours}.{part}"])
            tensor = checked(tensors, f"{theirs}.{part}", saved_shape)
            weights[f"{ours}.{part}"] = _our_layout(architecture, ours, module, tensor)
            used.add(f"{theirs}.{part}")
    if unused := sorted(tensors.keys() - used):
        more = f" and {len(unused) - 1} more" if len(unused) > 1 else ""
        raise InputError(f"unused tensor {unused[0]}{more}: config.json describes a model without it")

    # The sizes are now known to be those of real tensors.
    for name in shapes.keys() - weights.keys():
        if name.endswith(".bias"):
            weights[name] = np.zeros(shapes[name], np.float32)
    if architecture.rotary is not None and config.rotary_dim:
        weights["rotary_frequencies"] = architecture.rotary.frequencies
    if config.segment_embedding:
        types = weights["segment_embedding.weight"]
        weights["segment_embedding.weight"] = types[[0, 1 if token_types and len(types) > 1 else 0]]
    if switched(architecture.family, architecture.settings, "scale_attn_by_inverse_layer_idx"):
        for index in range(config.layers):
            for name in (f"layers.{index}.query.weight", f"layers.{index}.query.bias"):
                weights[name] = to_float32(weights[name]) / np.float32(index + 1)
    return weights


def checked(tensors: Weights, name: str, shape: Shape | None = None) -> Tensor:
    """A tensor of floats with that shape, or with any shape of a matrix."""
    if name not in tensors:
        raise InputError(f"missing tensor {name}")
    tensor = tensors[name]
    if tensor.dtype not in (np.float32, np.float16, BFLOAT16):
        raise InputError(f"tensor {name}: expected float32, float16 or bfloat16, got {tensor.dtype}")
    if shape is None and (tensor.ndim != 2 or not tensor.size):
        raise InputError(f"tensor {name}: expected a matrix, got shape {tensor.shape}")
    if shape is not None and tensor.shape != shape:
        raise InputError(f"tensor {name}: the config calls for shape {shape}, got {tensor.shape}")
    return tensor


def _modules(architecture: Architecture) -> Iterator[tuple[str, str, Module]]:
    """Our name, the checkpoint's name and the layout of each module of the model."""
    family, config = architecture.family, architecture.config
    modules = dict(family.body)
    if config.is_judge:
        modules |= family.judge_head
    elif family.lm_head is not None and not config.tied:
        modules["output"] = Module(family.lm_head, bias=False)
    for ours, module in modules.items():
        for index in range(config.layers if "{}" in ours else 1):
            yield ours.format(index), module.name.format(index), module


def _has_bias(architecture: Architecture, module: Module) -> bool:
    if isinstance(module.bias, bool):
        return module.bias
    return bool(optional(architecture.settings, module.bias, bool))


def _saved_shape(architecture: Architecture, ours: str, module: Module, shape: Shape) -> Shape:
    rows, *columns = shape
    if ours == "position_embedding":
        rows += architecture.first_position
    elif ours == "segment_embedding":
        rows = max(required(architecture.settings, "type_vocab_size", int), 1)
    elif module.fused:
        rows *= len(PROJECTIONS)
    return (*columns, rows) if module.transposed else (rows, *columns)


def _our_layout(architecture: Architecture, ours: str, module: Module, saved: Tensor) -> Tensor:
    tensor = saved.T if module.transposed else saved
    if ours == "position_embedding":
        return tensor[architecture.first_position :]
    if module.fused is None:
        return tensor
    projection = PROJECTIONS.index(ours.rpartition(".")[2])
    if module.fused == "blocks":
        return np.split(tensor, len(PROJECTIONS))[projection]
    columns = tensor.shape[1:]
    by_head = tensor.reshape(architecture.config.heads, len(PROJECTIONS), -1, *columns)
    return by_head[:, projection].reshape(-1, *columns)
