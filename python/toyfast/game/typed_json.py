"""Reading JSON values back into the dataclasses that they were written from, checking every type."""

from dataclasses import fields, is_dataclass
from typing import Any, Literal, get_args, get_origin

from toyfast.errors import InputError


def decode(kind: Any, value: Any, place: str) -> Any:
    """The inverse of dataclasses.asdict, for a value annotated as `kind`. Errors name `place`."""
    origin, options = get_origin(kind), get_args(kind)
    if type(None) in options:
        return None if value is None else decode(options[0], value, place)
    if is_dataclass(kind) and isinstance(kind, type):
        kinds = {field.name: field.type for field in fields(kind)}
        _expect(isinstance(value, dict) and value.keys() == kinds.keys(), ", ".join(kinds), value, place)
        return kind(**{name: decode(kinds[name], value[name], f"{place}.{name}") for name in kinds})
    if origin is tuple:
        _expect(isinstance(value, list), "a list", value, place)
        return tuple(decode(options[0], item, f"{place}[{index}]") for index, item in enumerate(value))
    if origin is dict:
        _expect(isinstance(value, dict), "an object", value, place)
        return {key: decode(options[1], item, f"{place}.{key}") for key, item in value.items()}
    if origin is Literal:
        _expect(value in options, f"one of {', '.join(options)}", value, place)
    elif kind is float:
        is_number = type(value) in (int, float) and -1e30 < value < 1e30
        _expect(is_number, "a finite number", value, place)
    else:
        _expect(type(value) is kind, f"a value of type {kind.__name__}", value, place)
    return value


def _expect(holds: bool, expected: str, value: object, place: str) -> None:
    if not holds:
        raise InputError(f"{place}: expected {expected}, got {value!r:.80}")
