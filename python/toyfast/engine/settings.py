"""Typed reading of the JSON objects in a model's folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from toyfast.errors import InputError, UnsupportedError
from toyfast.storage import PathLike

Value = TypeVar("Value")
Settings = Mapping[str, Any]

_KINDS = {bool: "true or false", int: "a whole number", str: "text", list: "a list", dict: "an object"}


@contextmanager
def blaming(origin: PathLike) -> Iterator[None]:
    """Put the file's name before a refusal that is raised inside the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{origin}: {error}") from None


def required(settings: Settings, name: str, kind: type[Value]) -> Value:
    value = settings.get(name)
    if type(value) is not kind:
        raise InputError(f"expected {name} to be {_KINDS[kind]}, got {value!r:.80}")
    return value


def optional(settings: Settings, name: str, kind: type[Value]) -> Value | None:
    return None if settings.get(name) is None else required(settings, name, kind)


def positive(settings: Settings, name: str, default: float | None = None) -> float:
    value = default if settings.get(name) is None else settings[name]
    if isinstance(value, bool) or not isinstance(value, int | float) or not 1e-30 < value < 1e30:
        raise InputError(f"expected {name} to be a positive number, got {value!r:.80}")
    return float(value)


def unsupported(name: str, value: object, supported: str = "") -> UnsupportedError:
    advice = f"; expected {supported}" if supported else ""
    return UnsupportedError(f"{name} = {value!r:.80} is not supported{advice}")
