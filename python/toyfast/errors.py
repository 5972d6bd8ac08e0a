"""The refusals that toyfast raises. Each names the file or row, what was expected and what came."""

import importlib.util
import numbers


class ToyfastError(Exception):
    """The base of every refusal."""


class InputError(ToyfastError, ValueError):
    """An argument, a row or a file's contents cannot be used."""


class UnsupportedError(InputError):
    """A model asks for arithmetic that toyfast does not implement."""


class FileError(ToyfastError, OSError):
    """A file or folder cannot be found, read or written."""


class MissingExtraError(ToyfastError, ImportError):
    """An optional dependency is not installed."""


def require_extra(module: str, extra: str) -> None:
    """Refuse with the install command unless `module`, which `extra` provides, can be imported."""
    if importlib.util.find_spec(module) is None:
        raise MissingExtraError(f'this needs {module}: in the toyfast checkout, run pip install ".[{extra}]"')


def require_whole(name: str, value: object, least: int, most: int = 2**63 - 1) -> int:
    """`value`, if it is a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"{name}: expected a whole number from {least} to {most:,}, got {value!r}")
    return int(value)
