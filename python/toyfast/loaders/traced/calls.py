"""Calling a user's module: in eval mode, with the arguments that it asks for, and finding its result."""

import inspect
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from toyfast.errors import InputError

Call = Callable[[list[int], list[int]], object]

_RESULT_NAMES = ("logits", "score", "scores", "reward", "rewards")


@contextmanager
def evaluating(modules: Iterable[nn.Module]) -> Iterator[None]:
    """Eval mode without gradients or fused attention layers. Every flag is put back afterwards."""
    modes = {part: part.training for module in modules for part in module.modules()}
    fast_path = torch.backends.mha.get_fastpath_enabled()
    try:
        torch.backends.mha.set_fastpath_enabled(False)
        for part in modes:
            part.training = False
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)
        for part, training in modes.items():
            part.training = training


def plain_calls(module: Any) -> list[Call]:
    """The ways in which a module may take one row of ids, likeliest first."""
    module = getattr(module, "_orig_mod", module)  # what torch.compile wrapped
    names = _required_names(module)[1:]
    # A mask may mark the tokens or the padding, and be for keys or for pairs of tokens.
    masks: list[Callable[[int], Tensor | None]] = [lambda length: None]
    if mask_names := [name for name in names if _role(name) == "mask"]:
        marks_tokens = "pad" not in mask_names[0].lower()
        masks = [
            lambda length: torch.full((1, length), marks_tokens),
            lambda length: torch.full((1, length), not marks_tokens),
            lambda length: torch.ones(1, length, dtype=torch.long),
            lambda length: torch.ones(length, length, dtype=torch.bool).tril(),
            lambda length: torch.ones(length, length, dtype=torch.bool).triu(1),
            *masks,
        ]

    def call(shape: tuple[int, ...], mask: Any, prompt: list[int], response: list[int]) -> object:
        length = len(prompt) + len(response)
        arguments = {
            "mask": mask(length),
            "prompt_length": torch.tensor([len(prompt)]),
            "last": torch.tensor([length - 1]),
            "length": torch.tensor([length]),
            "segments": torch.tensor([0] * len(prompt) + [1] * len(response)).reshape(shape),
            "positions": torch.arange(length).reshape(shape),
        }
        ids = torch.tensor(prompt + response).reshape(shape)
        return module(ids, **{name: arguments.get(_role(name)) for name in names})

    return [partial(call, shape, mask) for shape in ((1, -1), (-1, 1), (-1,)) for mask in masks]


def _required_names(module: Any) -> list[str]:
    try:
        parameters = inspect.signature(getattr(module, "forward", module)).parameters.values()
    except ValueError:  # TorchScript
        return []
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [each.name for each in parameters if each.default is each.empty and each.kind not in variadic]


def _role(name: str) -> str:
    """What a required argument is for. One that says nothing, such as `targets`, is given None."""
    name = name.lower()
    if "len" in name:
        return "prompt_length" if "prompt" in name or name.startswith("p") else "length"
    for role, hints in (
        ("segments", ("seg", "type", "resp")),
        ("mask", ("mask", "pad", "valid", "attn", "keep")),
        ("last", ("last", "end", "eos")),
        ("positions", ("pos",)),
    ):
        if any(hint in name for hint in hints):
            return role
    return ""


def find_result(returned: object, preferred: Callable[[Tensor], bool]) -> Tensor:
    """The logits or score within whatever a call returned."""
    found = list(_numbers_in(returned, ""))
    if not found:
        raise InputError(f"expected the module to return logits or a score, got {type(returned).__name__}")
    return min(found, key=lambda entry: (not preferred(entry[1]), entry[0] not in _RESULT_NAMES))[1]


def _numbers_in(value: object, name: str, depth: int = 3) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        if value.is_floating_point():
            yield name, value
    elif isinstance(value, numbers.Real | np.ndarray):
        if np.asarray(value).dtype.kind == "f":
            yield name, torch.from_numpy(np.array(value))
    elif depth:
        for key, member in members(value):
            yield from _numbers_in(member, key or name, depth - 1)


def members(value: object) -> list[tuple[str, Any]]:
    """What a tuple, list, mapping or plain object holds, by name where there are names."""
    if isinstance(value, Mapping):
        return [(str(key), member) for key, member in value.items()]
    if isinstance(value, list | tuple):
        return list(zip_longest(getattr(value, "_fields", ()), value, fillvalue=""))
    slots = [(slot, getattr(value, slot, None)) for slot in getattr(type(value), "__slots__", ())]
    return [*getattr(value, "__dict__", {}).items(), *slots]
