"""Recording what a call does to its token embeddings, one low-level operation at a time.

Tensors are followed by their storage, so views of every kind and writes in place need no rules of their own.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_unflatten

from toyfast.errors import UnsupportedError
from toyfast.loaders.traced.geometry import Geometry, whole_storage, widened
from toyfast.loaders.traced.graph import VIEW, Node
from toyfast.loaders.traced.operations import (
    WRITTEN_OUT,
    Lookup,
    as_lookup,
    contraction,
    is_large_product,
    is_outer_product,
    wide_product,
)

_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parent))
# Masks and positions, which a module may overwrite later, are copied. Larger settings are weights.
_COPIED_ELEMENTS = 2**14


class Enough(BaseException):
    """Ends a call whose remaining operations are not wanted. `except Exception` lets it through."""


@dataclass
class _Storage:
    """The present contents of a storage that depends on the token embeddings."""

    tensor: Tensor  # keeps the address from being used again
    geometry: Geometry
    nodes: dict[Geometry, Node]  # `geometry`'s node is the whole storage; the others are views of it


class Recorder(TorchDispatchMode):
    """Starts at the first look-up that `is_token_lookup`, and keeps `limit` operations at most.

    After that the call goes on unrecorded, or with `finish` off it is ended by Enough.
    """

    def __init__(
        self, is_token_lookup: Callable[[Lookup], bool], limit: int = sys.maxsize, finish: bool = True
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.table: Tensor | None = None
        self.ids: list[int] = []  # of every look-up in `table`, end to end
        self.embeddings = Node(0, "the token embedding", "", (), (), Tensor)  # until there is a table
        self.operations: list[Node] = []  # every node but the embeddings and the views
        self.touched: list[Tensor] = []  # results and views, in the order that they came
        self.compared: set[int] = set()  # whole numbers that tensors were tested against
        self.rounding = 0.0  # the coarsest machine epsilon among them
        self._is_token_lookup = is_token_lookup
        self._limit = limit
        self._finish = finish
        self._storages: dict[int, _Storage] = {}
        self._nodes: dict[tuple[object, ...], list[Node]] = {}
        self._outer_factors: dict[Node | None, tuple[Tensor, Tensor]] = {}
        self._count = 0
        self._names: dict[nn.Module, str] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import the compiler, which takes seconds

    def node_of(self, tensor: object) -> Node | None:
        """The node of a tensor that depends on the token embeddings."""
        if not isinstance(tensor, Tensor) or (storage := self._storages.get(_address(tensor))) is None:
            return None
        geometry, whole = Geometry.of(tensor), storage.geometry
        if geometry not in storage.nodes:
            base = storage.nodes[whole]
            node = self._node(
                VIEW, tensor, [base], lambda value: geometry.view(whole.storage(value)), [geometry]
            )
            node.place = f"of {base}"
            storage.nodes[geometry] = node
        return storage.nodes[geometry]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if len(self.operations) >= self._limit:
            if not self._finish:
                raise Enough
            return func(*args, **kwargs)
        with self:  # in inference mode, composite operations arrive whole
            result = func.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result

        name = func.overloadpacket.__name__
        leaves = tree_flatten((args, kwargs))[0]
        follows = any(isinstance(leaf, Tensor) and _address(leaf) in self._storages for leaf in leaves)
        if follows and name in WRITTEN_OUT:
            return self._write_out(func(*args, **kwargs), lambda: WRITTEN_OUT[name](*args, **kwargs))
        sums_dimensions = func is torch.ops.aten.sum.dim_IntList and args[1]
        if sums_dimensions and (factors := self._outer_factors.get(self.node_of(args[0]))):
            total = func(*args, **kwargs)
            return self._write_out(total, lambda: contraction(*factors, args[1]).reshape(total.shape))
        if self.table is not None and torch.Tag.nondeterministic_seeded in func.tags:
            raise UnsupportedError(
                f"cannot reproduce {name} {self._place()}: it is random, even in eval mode"
            )
        if not follows or name.endswith("_like") or name.startswith("new_"):
            result = func(*args, **kwargs)
            if "empty" in name:  # what a buffer held before would become a setting, and may be NaN
                result.zero_()
            self._note_lookup(name, args, result)
            if name in ("eq", "ne") and type(args[1]) is int:
                self.compared.add(args[1])
            return result
        written = _written(func, args, kwargs)
        if written is not None:
            return self._record_write(func, args, kwargs, written)
        result = self._record(func, args, kwargs)
        if name == "mul" and all(map(self.node_of, args)) and is_outer_product(*args):
            self._outer_factors[self.node_of(result)] = args
        return result

    def _write_out(self, result: Any, steps: Callable[[], Tensor]) -> Any:
        """Record `steps` in place of the operation that gave `result`, whose layout the caller expects."""
        with self:
            (result if isinstance(result, Tensor) else result[0]).copy_(steps())
        return result

    def _record(self, func: Any, args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        for position, tensor in enumerate(tree_flatten(result)[0]):
            if not isinstance(tensor, Tensor):
                continue
            if _address(tensor) not in self._storages:
                self._store(tensor, self._call_node(func, args, kwargs, tensor, position))
            self.touched.append(tensor)
        return result

    def _record_write(self, func: Any, args: Any, kwargs: Any, written: Tensor) -> Any:
        # What a copy overwrites plays no part in its result.
        operands = (torch.zeros_like(written), *args[1:]) if func is torch.ops.aten.copy_.default else args
        node = self._call_node(func, operands, kwargs, written, 0)
        known = self._storages.get(_address(written))
        whole = known.tensor if known else whole_storage(written)
        part, layout = Geometry.of(written), known.geometry if known else Geometry.of(whole)
        if part == layout or (known is None and written.numel() == whole.numel()):
            self._store(written, node)
        else:
            before = [] if known else [widened(whole.clone())]

            def overwrite(value: Tensor, *earlier: Tensor) -> Tensor:
                storage = layout.storage([*earlier, *before][0]).clone()
                part.view(storage).copy_(value)
                return layout.view(storage)

            inputs = [node, known.nodes[layout]] if known else [node]
            self._store(whole, self._node("copy", whole, inputs, overwrite, [part]))
        self.touched.append(written)
        return func(*args, **kwargs)

    def _call_node(self, func: Any, args: Any, kwargs: Any, result: Tensor, position: int) -> Node:
        leaves, structure = tree_flatten((args, kwargs))
        written = _written(func, args, kwargs)
        inputs = {slot: node for slot, leaf in enumerate(leaves) if (node := self.node_of(leaf))}
        settings = [None if slot in inputs else _snapshot(leaf) for slot, leaf in enumerate(leaves)]
        copied = [slot for slot, leaf in enumerate(leaves) if leaf is written and written is not None]
        wide_settings = cache(lambda: [_widened_setting(setting) for setting in settings])

        def compute(*values: Tensor) -> Tensor:
            filled = list(wide_settings())
            for slot, value in zip(inputs, values, strict=True):
                filled[slot] = value
            for slot in copied:
                filled[slot] = filled[slot].clone()
            wide_args, wide_kwargs = tree_unflatten(filled, structure)
            results = func(*wide_args, **wide_kwargs)
            return results if isinstance(results, Tensor) else results[position]

        def multiply(rows: Tensor) -> Tensor:
            product = wide_product(rows, args[-1])
            return product.add_(args[0]) if name == "addmm" else product

        name = func.overloadpacket.__name__
        by_blocks = list(inputs) == [len(args) - 2] and is_large_product(name, args, kwargs)
        replay = multiply if by_blocks else compute
        return self._node(name, result, list(inputs.values()), replay, [func, position, *settings])

    def _note_lookup(self, name: str, args: Any, result: Any) -> None:
        lookup = as_lookup(name, args)
        if lookup is None:
            return
        if not (self._is_token_lookup(lookup) if self.table is None else same(lookup.table, self.table)):
            return
        self.table = lookup.table
        self.embeddings.compute = partial(_embed, lookup.table, self.ids)
        rows = slice(len(self.ids), len(self.ids) + lookup.ids.numel())
        self.ids += lookup.ids.flatten().tolist()
        shape = result.shape

        def pick(embeddings: Tensor) -> Tensor:
            return (embeddings[rows].T if lookup.features_first else embeddings[rows]).reshape(shape)

        self._store(result, self._node(name, result, [self.embeddings], pick, [rows]))

    def _node(
        self,
        name: str,
        like: Tensor,
        inputs: list[Node],
        compute: Callable[..., Tensor],
        settings: Sequence[Any],
    ) -> Node:
        """A step that is computed twice, like the norm in attend(norm(x), norm(x), norm(x)), is one node."""
        twins = self._nodes.setdefault((name, len(settings), *inputs), [])
        for twin in twins:
            if all(map(same, twin.settings, settings)):
                return twin
        self._count += 1
        place = "" if name == VIEW else self._place()
        node = Node(self._count, name.strip("_"), place, tuple(like.shape), tuple(inputs), compute, settings)
        twins.append(node)
        if name != VIEW:
            self.operations.append(node)
        if like.is_floating_point():
            self.rounding = max(self.rounding, torch.finfo(like.dtype).eps)
        return node

    def _store(self, tensor: Tensor, node: Node) -> None:
        geometry = Geometry.of(tensor)
        self._storages[_address(tensor)] = _Storage(tensor.detach(), geometry, {geometry: node})

    def _place(self) -> str:
        """The innermost submodule that is running, and the innermost line of the user's code."""
        modules, line = [], ""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            if code.co_name == "_call_impl":
                modules.append(frame.f_locals["self"])
            elif not line and not code.co_filename.startswith(_LIBRARIES):
                line = f"at {code.co_filename.rpartition('/')[2]}:{frame.f_lineno}"
            frame = frame.f_back
        if not modules:
            return line
        if modules[-1] not in self._names:
            self._names |= {module: name for name, module in modules[-1].named_modules()}
        return f"in {self._names.get(modules[0]) or type(modules[0]).__name__} {line}"


def same(first: object, second: object) -> bool:
    """Whether two settings are equal. A weight is known by its address, without being read."""
    if not isinstance(first, Tensor) or not isinstance(second, Tensor):
        return type(first) is type(second) and first == second
    if first.data_ptr() == second.data_ptr() and Geometry.of(first) == Geometry.of(second):
        return True
    return first.dtype == second.dtype and torch.equal(first, second)


def _embed(table: Tensor, ids: list[int]) -> Tensor:
    """No method of the recorder: that would be a cycle, which keeps a finished run's tensors in memory."""
    return table[ids].double()


def _address(tensor: Tensor) -> int:
    address: int = tensor.untyped_storage()._cdata
    return address


def _written(func: Any, args: Any, kwargs: Any) -> Tensor | None:
    """The argument whose elements an operation overwrites."""
    if torch.Tag.inplace_view in func.tags:
        return None
    for position, argument in enumerate(func._schema.arguments):
        if argument.alias_info is not None and argument.alias_info.is_write:
            written: Tensor | None = args[position] if position < len(args) else kwargs.get(argument.name)
            return written
    return None


def _snapshot(setting: Any) -> Any:
    return setting.clone() if isinstance(setting, Tensor) and setting.numel() <= _COPIED_ELEMENTS else setting


def _widened_setting(setting: Any) -> Any:
    if isinstance(setting, torch.dtype):
        return widened(torch.empty(0, dtype=setting)).dtype
    return widened(setting) if isinstance(setting, Tensor) else setting
