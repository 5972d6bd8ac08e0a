"""What language models and judges share: packed weights in the core, saving and pickling."""

import hashlib
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

from toyfast import _core
from toyfast.engine.machine import choose_isa, choose_threads
from toyfast.engine.native import write_native
from toyfast.engine.parts import ModelParts
from toyfast.engine.settings import blaming
from toyfast.errors import InputError
from toyfast.storage import PathLike
from toyfast.weights import Tensor, check_weights, from_float32


class Model:
    def __init__(self, parts: ModelParts, threads: int | None = None) -> None:
        self.config = parts.config
        self.tokenizer = parts.tokenizer
        self.end_tokens = parts.end_tokens
        self.threads = choose_threads(threads)
        self.isa = choose_isa()
        self._requested_threads = threads
        # The core holds the only copy of the weights, so the source's file may change or go.
        self._parts = replace(parts, weights={})
        self._dtypes = {name: tensor.dtype for name, tensor in sorted(parts.weights.items())}
        with blaming(parts.origin):
            check_weights(parts.config, parts.weights)
            if not all(
                type(token) is int and 0 <= token < self.config.vocab_size for token in self.end_tokens
            ):
                raise InputError(f"expected end tokens below {self.config.vocab_size}, got {self.end_tokens}")
            self._core = _core.Model(parts.config, dict(parts.weights), self.threads, self.isa)

    def _tensor(self, name: str) -> Tensor:
        return from_float32(self._core.tensor(name), self._dtypes[name])

    def parts(self) -> ModelParts:
        """The model as plain data, with its weights in the types that they came in."""
        return replace(self._parts, weights={name: self._tensor(name) for name in self._dtypes})

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the config and the weights' values, wherever and however they were stored."""
        # Fields at their defaults are left out, so that adding one to Config changes no model's hash.
        values = ((field, getattr(self.config, field.name)) for field in fields(self.config))
        settings = sorted((field.name, value) for field, value in values if value != field.default)
        digest = hashlib.sha256(repr(settings).encode())
        for name in self._dtypes:
            digest.update(self._core.tensor(name).data)
        return digest.hexdigest()

    def save(self, folder: PathLike) -> None:
        """Write a native model folder."""
        write_native(folder, self.parts())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.parts(), self._requested_threads)

    def __repr__(self) -> str:
        config = self.config
        size = f"{config.layers} layers, width {config.width}, {config.vocab_size} tokens"
        return f"<{type(self).__name__}: {size}>"
