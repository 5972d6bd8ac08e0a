"""A Hugging Face folder's tensors, under names without wrappers or the body's prefix."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toyfast.engine.files import read_model_json
from toyfast.engine.settings import blaming, required
from toyfast.errors import FileError, InputError, UnsupportedError
from toyfast.loaders.huggingface.families import Family
from toyfast.weights import Tensor, read_weights

WEIGHTS_FILE = "model.safetensors"
INDEX_FILE = "model.safetensors.index.json"

# What torch.compile, DistributedDataParallel and PEFT put into names.
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.|base_model\.model\.)+|(?<=\.)(_orig_mod|base_layer)\.")
# Masks and tables that older versions of transformers saved, and every version computes for itself.
_BUFFERS = re.compile(
    r"\.(attn|attention)\.(masked_)?bias$|rotary_emb\.(inv_freq|cos_cached|sin_cached)$"
    r"|^embeddings\.(position|token_type)_ids$"
)
_OLDER_NAMES = {
    "LayerNorm.gamma": "LayerNorm.weight",
    "LayerNorm.beta": "LayerNorm.bias",
    "embed_out.": "lm_head.",
}


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Tensor]
    origin: Path


def unwrapped(name: str) -> str:
    return _WRAPPERS.sub("", name)


def plain_name(name: str, family: Family) -> str:
    plain = unwrapped(name).removeprefix(f"{family.prefix}.")
    for older, newer in _OLDER_NAMES.items():
        plain = plain.replace(older, newer)
    return plain


def has_weights(folder: Path) -> bool:
    return (folder / WEIGHTS_FILE).exists() or (folder / INDEX_FILE).exists()


def read_checkpoint(folder: Path, family: Family) -> Checkpoint:
    if not has_weights(folder):
        raise missing_weights(folder / WEIGHTS_FILE, "pytorch_model*.bin")
    if (folder / WEIGHTS_FILE).exists():
        origin, files = folder / WEIGHTS_FILE, [folder / WEIGHTS_FILE]
    else:
        origin, files = folder / INDEX_FILE, _shards(folder / INDEX_FILE)
    tensors: dict[str, Tensor] = {}
    for file in files:
        for name, tensor in read_weights(file).items():
            plain = plain_name(name, family)
            if plain in tensors:
                raise InputError(f"{file}: tensor {name} is a second copy of {plain}")
            if not _BUFFERS.search(plain):
                tensors[plain] = tensor.astype(np.float32) if tensor.dtype == np.float64 else tensor
    return Checkpoint(tensors, origin)


def missing_weights(file: Path, pickles: str) -> FileError | UnsupportedError:
    advice = "toyfast reads only safetensors, which transformers' save_pretrained writes"
    for pickle in file.parent.glob(pickles):
        return UnsupportedError(f"{pickle}: this is a pickle, which can run code; {advice}")
    return FileError(f"{file}: no such file; {advice}")


def _shards(index_file: Path) -> list[Path]:
    index = read_model_json(index_file)
    with blaming(index_file):
        places = required(index, "weight_map", dict)
        names = sorted({required(places, tensor, str) for tensor in places})
        for name in names:
            if Path(name).name != name or not name.isprintable():
                raise InputError(f"expected each shard to be a file in this folder, got {name!r:.80}")
    return [index_file.parent / name for name in names]
