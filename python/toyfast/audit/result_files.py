"""Results as JSON, and back."""

import types
import typing
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from toyfast.errors import InputError
from toyfast.properties import Predicate, from_json
from toyfast.storage import PathLike, read_json, write_json

FORMAT_VERSION = 1

Result = TypeVar("Result")


def to_json(result: Any) -> Any:
    """An audit, probe or review as dictionaries and lists."""
    if isinstance(result, Predicate):
        return result.to_json()
    if is_dataclass(result):
        return {field.name: to_json(getattr(result, field.name)) for field in fields(result)}
    if isinstance(result, dict):
        return {name: to_json(value) for name, value in result.items()}
    return list(map(to_json, result)) if isinstance(result, tuple | list) else result


def write_result(path: PathLike, result: object) -> None:
    write_json(path, to_json(result))


def read_result(path: PathLike, kind: type[Result]) -> Result:
    """Open what write_result wrote, as an Audit, TwoPass, Probe or Review."""
    values = read_json(path)
    if values.get("format_version") != FORMAT_VERSION:
        version = values.get("format_version")
        raise InputError(f"{path}: expected format_version {FORMAT_VERSION}, got {version!r:.80}")
    try:
        result: Result = _rebuild(kind, values)
    except (KeyError, TypeError, AttributeError, InputError) as error:
        raise InputError(f"{path}: expected a result of the kind {kind.__name__} ({error!r:.120})") from None
    return result


def _rebuild(kind: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _rebuild(arguments[0], value)
    if origin is tuple:
        return tuple(_rebuild(arguments[0], item) for item in value)
    if not is_dataclass(kind):
        return value
    assert isinstance(kind, type)
    if issubclass(kind, Predicate):
        return from_json(value)
    hints = typing.get_type_hints(kind)
    return kind(**{field.name: _rebuild(hints[field.name], value[field.name]) for field in fields(kind)})
