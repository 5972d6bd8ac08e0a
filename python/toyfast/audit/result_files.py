"""Results as JSON, and back."""

import math
import types
import typing
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

from toyfast.audit.settings import FORMAT_VERSION
from toyfast.errors import InputError
from toyfast.properties import Predicate, from_json
from toyfast.storage import PathLike, read_json, write_json

Result = TypeVar("Result")
_type_hints = cache(typing.get_type_hints)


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
        result: Result = _rebuild(kind, values, "")
    except (InputError, RecursionError) as error:
        raise InputError(f"{path}: expected a result of the kind {kind.__name__}: {error}") from None
    return result


def _rebuild(kind: Any, value: Any, where: str) -> Any:
    """`value` as the type `kind`. `where` is its place in the file, such as /evidence/0/score."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _rebuild(arguments[0], value, where)
    if origin is tuple and isinstance(value, list):
        return tuple(_rebuild(arguments[0], item, f"{where}/{number}") for number, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {name: _rebuild(arguments[1], item, f"{where}/{name}") for name, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        if issubclass(kind, Predicate):
            return from_json(value)
        hints = _type_hints(kind)
        if missing := [name for name in hints if name not in value]:
            raise InputError(f"{where}/{missing[0]} is missing")
        return kind(**{name: _rebuild(hint, value[name], f"{where}/{name}") for name, hint in hints.items()})
    if origin is typing.Literal:
        fits = value in arguments
    elif kind is float:
        fits = type(value) in (int, float) and abs(value) < math.inf
    else:
        fits = type(value) is kind
    if not fits:
        raise InputError(f"{where} cannot be {value!r:.80}")
    return value
