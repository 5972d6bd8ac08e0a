"""Merging a PEFT LoRA adapter into the tensors of its base model."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toyfast.engine.files import read_model_json
from toyfast.engine.settings import Settings, blaming, optional, positive, required, unsupported
from toyfast.errors import FileError, InputError
from toyfast.loaders.huggingface.checkpoint import (
    Checkpoint,
    has_weights,
    missing_weights,
    plain_name,
    unwrapped,
)
from toyfast.loaders.huggingface.families import Family
from toyfast.loaders.huggingface.tensors import checked
from toyfast.loaders.sources import find_folder
from toyfast.weights import Tensor, Weights, read_weights, to_float32

ADAPTER_FILE = "adapter_config.json"
_WEIGHTS_FILE = "adapter_model.safetensors"

_FIRST_FACTOR = re.compile(r"(.+)\.lora_(A\.weight|embedding_A)")
# Each variant of LoRA is turned on by one of these. Other starts than those below also change the base.
_VARIANTS = re.compile(
    r"use_(?!rslora).*|(?!eva_|runtime_).*_config"
    r"|alora_invocation_tokens|layer_replication|lora_bias|target_parameters|trainable_token_indices"
)
_STARTS = (True, False, "gaussian", "eva", "orthogonal")


@dataclass(frozen=True)
class Adapter:
    folder: Path
    settings: Settings
    base: Path

    @property
    def is_judge(self) -> bool:
        return self.settings.get("task_type") == "SEQ_CLS"


def read_adapter(folder: Path) -> Adapter:
    settings = read_model_json(folder / ADAPTER_FILE)
    with blaming(folder / ADAPTER_FILE):
        if settings.get("peft_type") != "LORA":
            raise unsupported("peft_type", settings.get("peft_type"), "LORA")
        if settings.get("task_type") not in (None, "CAUSAL_LM", "SEQ_CLS"):
            raise unsupported("task_type", settings["task_type"], "CAUSAL_LM or SEQ_CLS")
        if settings.get("init_lora_weights", True) not in _STARTS:
            raise unsupported(
                "init_lora_weights", settings["init_lora_weights"], "a start that keeps the base"
            )
        for name, value in settings.items():
            if value and _VARIANTS.fullmatch(name):
                raise unsupported(name, value, "plain LoRA; PEFT's merge_and_unload makes a model that loads")
        return Adapter(folder, settings, folder if has_weights(folder) else _find_base(folder, settings))


def _find_base(folder: Path, settings: Settings) -> Path:
    source = required(settings, "base_model_name_or_path", str)
    try:
        base = find_folder(source, optional(settings, "revision", str))
    except FileError as error:
        raise FileError(f"{folder / ADAPTER_FILE}: cannot find base_model_name_or_path: {error}") from error
    if (base / ADAPTER_FILE).exists():
        raise unsupported("base_model_name_or_path", source, "a whole model, not another adapter")
    return base


def merge(adapter: Adapter, base: Checkpoint, family: Family, tied: bool) -> Checkpoint:
    """Changed weights become float32, since a sum rounded to 16 bits would be another model."""
    file = adapter.folder / _WEIGHTS_FILE
    if not file.exists():
        raise missing_weights(file, "adapter_model.bin")
    saved = {unwrapped(name): tensor for name, tensor in read_weights(file).items()}
    whole = {plain_name(name, family): tensor for name, tensor in saved.items() if ".lora_" not in name}
    factors = {name: tensor for name, tensor in saved.items() if ".lora_" in name}
    tensors = base.tensors | whole

    with blaming(adapter.folder):
        if tied and family.lm_head is not None:
            _untie(adapter.settings, base.tensors, tensors, family)
        unused = set(factors)
        for match in filter(None, map(_FIRST_FACTOR.fullmatch, factors)):
            module, first = match[1], match[0]
            second = f"{module}.lora_{match[2].replace('A', 'B')}"
            name = plain_name(f"{module}.weight", family)
            transposed = "embedding_A" in match[2] or _is_transposed(name, family)
            weight = checked(tensors, name)
            outputs, inputs = weight.shape[::-1] if transposed else weight.shape
            rank = len(checked(factors, first))
            down = to_float32(checked(factors, first, (rank, inputs)))
            up = to_float32(checked(factors, second, (outputs, rank)))
            with np.errstate(all="ignore"):  # the core refuses weights that are not finite
                change = _product(up, down, _scale(adapter.settings, module, rank))
                tensors[name] = to_float32(weight) + (change.T if transposed else change)
            unused -= {first, second}
        if unused:
            raise InputError(f"unused tensor {min(unused)} in {_WEIGHTS_FILE}")
    return Checkpoint(tensors, file)


def _product(up: Tensor, down: Tensor, scale: float) -> Tensor:
    """In float64, so that the float32 result hardly depends on the order in which a BLAS sums."""
    change: Tensor = (up.astype(np.float64) * scale) @ down.astype(np.float64)
    return change.astype(np.float32)


def _untie(settings: Settings, base: Weights, tensors: dict[str, Tensor], family: Family) -> None:
    """PEFT adapts or copies an embedding and the output that shares it apart, so each needs its own name."""
    embedding, output = family.body["token_embedding"].name, family.lm_head
    if settings.get("ensure_weight_tying"):
        raise unsupported("ensure_weight_tying", True)
    copied = embedding in (optional(settings, "modules_to_save", list) or [])
    shared = base if copied else tensors
    if f"{embedding}.weight" in shared:
        tensors.setdefault(f"{output}.weight", shared[f"{embedding}.weight"])


def _is_transposed(name: str, family: Family) -> bool:
    general = re.sub(r"\.\d+\.", ".{}.", name).removesuffix(".weight")
    return any(module.transposed and module.name == general for module in family.body.values())


def _scale(settings: Settings, module: str, rank: int) -> float:
    alpha = positive(settings, "lora_alpha", 8)
    patterns = optional(settings, "alpha_pattern", dict) or {}
    for pattern in patterns:
        try:
            applies = re.fullmatch(rf"(.*\.)?({pattern})", module)
        except re.error as error:
            raise InputError(f"alpha_pattern: {pattern!r:.80} is not a regular expression: {error}") from None
        if applies:
            alpha = positive(patterns, pattern)
            break
    return alpha / (math.sqrt(rank) if settings.get("use_rslora") else rank)
