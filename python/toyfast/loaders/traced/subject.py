"""The module under study, as a function from a prompt and a response to numbers and their graph."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from toyfast.errors import InputError, ToyfastError, UnsupportedError
from toyfast.loaders.traced.calls import Call, find_result
from toyfast.loaders.traced.graph import Graph, Node, close, noise
from toyfast.loaders.traced.operations import Lookup
from toyfast.loaders.traced.recording import Enough, Recorder, same

Pair = tuple[list[int], list[int]]  # a prompt's ids and a response's

_LAST_TENSORS = 6  # how far back to look for a score that left torch
_MOST_LABELS = 8


class CallError(InputError):
    """The user's code raised an exception, or did not read the tokens that it was given."""


@dataclass(frozen=True, eq=False)
class Run:
    recording: Recorder
    output: Node
    result: Tensor  # as the module computed it

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.output)

    def first_other_step(self, other: "Run") -> Node | None:
        """Where two runs first differ in more than their token embeddings, if anywhere."""
        for ours, theirs in zip(self.output.ancestors(), other.output.ancestors(), strict=False):
            if (ours.operation, ours.shape) != (theirs.operation, theirs.shape):
                return ours
            if not all(map(same, ours.settings, theirs.settings)):
                return ours
        return None

    def depends_on(self, node: Node, rows: Tensor) -> bool:
        """Whether the result's last row moves with the chosen rows of `node`."""
        graph = self.graph
        value = graph.values[node]
        nudge = noise((len(rows), value.shape[-1])) * rows[:, None]
        moved = graph.function(node, self.output)(value + nudge.reshape(value.shape))
        change = (moved - graph.values[self.output]).reshape(-1, *moved.shape[-1:])[-1]
        return bool((change.abs() > 1e-12).any())


class Subject:
    def __init__(self, call: Call, is_judge: bool) -> None:
        self.is_judge = is_judge
        self.table: Tensor | None = None  # the token embeddings, once a run has shown them
        self._call = call
        self._finish: tuple[Tensor, Tensor] | None = None  # what Python does to the last tensor: @, then +
        # The longest row is the dearest, and both the search for limits and the check need it.
        self._last_finished: tuple[Pair, Tensor] | None = None

    def result(self, pair: Pair) -> Tensor:
        if self._last_finished is not None and self._last_finished[0] == pair:
            return self._last_finished[1]
        return self._called(pair)

    def _called(self, pair: Pair) -> Tensor:
        try:
            returned = self._call(list(pair[0]), list(pair[1]))
        except ToyfastError:
            raise
        except Exception as error:
            shown = f"the ids {pair[0]} and {pair[1]}"
            raise CallError(f"the module raised {type(error).__name__}: {error} (on {shown:.120})") from error
        return find_result(returned, self._looks_like_the_result)

    def _looks_like_the_result(self, tensor: Tensor) -> bool:
        if self.is_judge:
            return tensor.numel() == 1
        return tensor.dim() > 0 and (self.table is None or tensor.shape[-1] == len(self.table))

    def start(self, pair: Pair, operations: int, finish: bool = False) -> Recorder:
        """The first operations on a pair. With `finish`, the rest is run too, to see that it works."""
        recording = self._recorder(pair, operations, finish)
        if finish:
            self._last_finished = None
        try:
            with suppress(Enough), recording:
                result = self._called(pair)
                if finish:
                    self._last_finished = pair, result
        except CallError:  # TorchScript passes Enough on as an error of its own
            if finish or len(recording.operations) < operations:
                raise
        return self._checked(recording, pair)

    def run(self, pair: Pair) -> Run:
        with self._recorder(pair, sys.maxsize, finish=True) as recording:
            result = self._called(pair)
        output = self._checked(recording, pair).node_of(result) or self._node_behind(recording, result)
        return Run(recording, output, result)

    def try_run(self, pair: Pair) -> Run | None:
        with suppress(CallError):
            return self.run(pair)
        return None

    def _recorder(self, pair: Pair, limit: int, finish: bool) -> Recorder:
        def is_token_lookup(lookup: Lookup) -> bool:
            if self.table is not None:
                return same(lookup.table, self.table)
            return align(pair[0], lookup.ids.flatten().tolist()) is not None

        return Recorder(is_token_lookup, limit, finish)

    def _checked(self, recording: Recorder, pair: Pair) -> Recorder:
        if align(pair[0] + pair[1], recording.ids) is None:
            raise CallError(
                "expected every token of a row to be looked up in one table, in order; if a judge "
                "drops a marker that all real pairs have, pass some as examples"
            )
        self.table = recording.table
        return recording

    def _node_behind(self, recording: Recorder, result: Tensor) -> Node:
        """The node of a score that left torch, by item(), tolist() or numpy()."""
        if not self.is_judge or result.numel() != 1:
            raise UnsupportedError("expected the result to be a tensor computed from the token embeddings")
        floats = [tensor for tensor in reversed(recording.touched) if tensor.is_floating_point()]
        recent = floats[:_LAST_TENSORS]
        for tensor in recent if self._finish is None else ():
            matches = (tensor.double() == float(result)).nonzero()
            if len(matches) and (node := recording.node_of(tensor[tuple(matches[0])])):
                return node
        last = recording.node_of(recent[0]) if recent else None
        if last is None or recent[0].numel() > _MOST_LABELS:
            raise UnsupportedError("cannot tell which tensor the score comes from; make the call return it")
        if self._finish is None:
            return last
        weights, shift = self._finish
        return Node(
            sys.maxsize, "the score", "", (), (last,), lambda value: value.flatten() @ weights + shift
        )

    def calibrate(self, pairs: Sequence[Pair]) -> None:
        """Work out any scaling, shifting or mixing of labels that follows the last torch operation."""
        self._finish = None
        first = self.run(pairs[0])
        if not self.is_judge or first.recording.node_of(first.result):
            return
        runs = [self.run(pair) for pair in pairs]
        last = torch.stack([run.graph.values[run.output].flatten() for run in runs])
        scores = torch.stack([run.result.double().flatten() for run in runs])
        if close(last, scores, 16 * first.recording.rounding):
            return
        design = torch.cat([last, torch.ones_like(scores)], dim=1)
        solution = (torch.linalg.pinv(design) @ scores)[:, 0]
        if not close(design @ solution, scores[:, 0], max(1e-4, 4 * first.recording.rounding)):
            raise UnsupportedError(
                f"cannot reproduce what Python does after {first.output}: expected a scale and a shift"
            )
        self._finish = solution[:-1], solution[-1]


def align(wanted: Sequence[int], ids: Sequence[int]) -> list[int] | None:
    """Where `wanted` lies within `ids`, in order but perhaps with gaps."""
    places: list[int] = []
    for place, token in enumerate(ids):
        if len(places) < len(wanted) and token == wanted[len(places)]:
            places.append(place)
    return places if len(places) == len(wanted) else None
