"""A sparse feature dictionary over one layer's residual stream, and the folder that holds one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toyfast.errors import InputError
from toyfast.interpret.sequences import Floats
from toyfast.storage import PathLike, atomic_folder, read_json, write_json
from toyfast.weights import read_weights, to_float32, write_weights

FORMAT_VERSION = 1
FOLDER_KIND = "feature dictionary"

_SETTINGS = {
    "layer": int,
    "active": int,
    "norm_limit": float,
    "explained_variance": float,
    "dead_features": int,
}
_TENSORS = ("mean", "encoder", "bias", "decoder")


@dataclass(frozen=True, eq=False)
class Dictionary:
    """A top-k sparse autoencoder: an activation is `mean` plus a weighted few rows of `decoder`."""

    layer: int  # an index into the first axis of LanguageModel.activations
    active: int  # the most features that fire on one token
    norm_limit: float = field(repr=False)  # a longer activation is read as if it had this norm
    mean: Floats = field(repr=False)  # [width]
    encoder: Floats = field(repr=False)  # [size, width]
    bias: Floats = field(repr=False)  # [size]
    decoder: Floats = field(repr=False)  # [size, width], rows of norm 1
    explained_variance: float = 0.0  # on sequences that were kept out of training
    dead_features: int = 0  # how many never fired, in training text or out of it

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def width(self) -> int:
        return len(self.mean)

    def fire(self, activations: Floats) -> tuple[NDArray[np.intp], Floats]:
        """The strongest features of [..., width] activations, and their strengths: both [..., active]."""
        if np.shape(activations)[-1:] != (self.width,):
            raise InputError(f"expected activations of width {self.width}, got shape {np.shape(activations)}")
        drives = (shortened(activations, self.norm_limit) - self.mean) @ self.encoder.T
        drives += self.bias
        features = np.argpartition(drives, -self.active, axis=-1)[..., -self.active :].copy()
        return features, np.maximum(np.take_along_axis(drives, features, axis=-1), 0)

    def encode(self, activations: Floats) -> Floats:
        """Every feature's strength, mostly zeros: [..., width] -> [..., size]."""
        features, strengths = self.fire(activations)
        code = np.zeros((*features.shape[:-1], self.size), np.float32)
        np.put_along_axis(code, features, strengths, axis=-1)
        return code

    def decode(self, code: Floats) -> Floats:
        """The activations that features of these strengths stand for: [..., size] -> [..., width]."""
        return code @ self.decoder + self.mean

    def save(self, folder: PathLike) -> None:
        with atomic_folder(folder, FOLDER_KIND) as draft:
            settings = {name: getattr(self, name) for name in _SETTINGS}
            write_json(draft / "dictionary.json", {"format_version": FORMAT_VERSION, **settings})
            write_weights(draft / "dictionary.safetensors", {name: getattr(self, name) for name in _TENSORS})


def shortened(activations: Floats, norm_limit: float) -> Floats:
    """Real models give a few tokens a huge norm, which would otherwise be all that a dictionary learnt."""
    limit = np.float32(max(norm_limit, 1e-20))
    norms = np.linalg.norm(activations, axis=-1, keepdims=True)
    scaled: Floats = activations * (limit / np.maximum(norms, limit))
    return scaled


def load_dictionary(folder: PathLike) -> Dictionary:
    """Open a folder that Dictionary.save wrote."""
    settings_file, weights_file = Path(folder, "dictionary.json"), Path(folder, "dictionary.safetensors")
    settings = read_json(settings_file)
    version = settings.get("format_version")
    if version != FORMAT_VERSION:
        raise InputError(f"{settings_file}: expected format_version {FORMAT_VERSION}, got {version!r:.80}")
    for name, kind in _SETTINGS.items():
        value = settings.get(name)
        if type(value) not in (int, kind) or not -1e30 < settings[name] < 1e30:
            raise InputError(
                f"{settings_file}: expected {name} to be a finite {kind.__name__}, got {value!r:.80}"
            )

    tensors = {name: to_float32(tensor).copy() for name, tensor in read_weights(weights_file).items()}
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    size, width = (tensors[name].size if name in tensors else 0 for name in ("bias", "mean"))
    if shapes != {"mean": (width,), "encoder": (size, width), "bias": (size,), "decoder": (size, width)}:
        raise InputError(
            f"{weights_file}: expected {', '.join(_TENSORS)} of matching shapes, got {shapes!r:.200}"
        )
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise InputError(f"{weights_file}: holds NaN or infinity")
    if not 1 <= settings["active"] <= size:
        raise InputError(f"{settings_file}: expected active to be from 1 to {size}, got {settings['active']}")
    fields: dict[str, Any] = {name: settings[name] for name in _SETTINGS} | tensors
    return Dictionary(**fields)
