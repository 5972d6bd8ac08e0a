"""Cutting a run into embedding, branches and head, along its spine: the nodes that all paths go through."""

from bisect import bisect_left
from dataclasses import dataclass, is_dataclass
from itertools import groupby

import torch
from torch import Tensor

from toyfast.loaders.traced.affine import Meter, Rows
from toyfast.loaders.traced.branches import Branch, carry, read_branch
from toyfast.loaders.traced.embedding import Entrance, read_entrance
from toyfast.loaders.traced.graph import VIEW, Graph, Node, close, unsupported
from toyfast.loaders.traced.head import Head, read_head
from toyfast.loaders.traced.subject import Pair, Run
from toyfast.loaders.traced.units import Activation, Mixing, Norm, Unit, find_units


@dataclass(frozen=True, eq=False)
class Structure:
    entrance: Entrance
    body: list[Branch | Norm]  # what is done to the residual stream, in order
    head: Head
    output: Node
    log_probabilities: bool  # whether the module returns the log-softmax of the head's output

    def first_difference(self, other: "Structure") -> Node | None:
        """The first step that has other weights in the structure of another run."""
        for ours, theirs in zip(self.body, other.body, strict=False):
            if not _same_numbers(ours, theirs):
                return ours.output if isinstance(ours, Norm) else ours.node
        return None if _same_numbers(self.head.layers, other.head.layers) else self.output


def _same_numbers(ours: object, theirs: object) -> bool:
    if isinstance(ours, Node | Rows):
        return True
    if isinstance(ours, Tensor | float) and isinstance(theirs, Tensor | float):
        first, second = torch.as_tensor(ours), torch.as_tensor(theirs)
        return first.numel() == second.numel() == 0 or close(first, second, 1e-5)
    if is_dataclass(ours) and type(ours) is type(theirs):
        return _same_numbers(list(vars(ours).values()), list(vars(theirs).values()))
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_same_numbers, ours, theirs))
    return ours == theirs


@dataclass(frozen=True)
class _Stretch:
    """The units between two nodes of the spine. The stream goes around them, or through a single one."""

    entry: Node
    units: list[Unit]
    exit: Node

    @property
    def is_branch(self) -> bool:
        return self.units[-1].output is not self.exit


def read_structure(run: Run, pair: Pair, is_judge: bool) -> Structure:
    graph = run.graph
    last_step = next(node for node in graph.dominators(graph.output) if node.operation != VIEW)
    log_probabilities = not is_judge and last_step.operation == "log_softmax"
    if log_probabilities:
        graph = Graph(last_step.inputs[0])
    units = find_units(graph)
    stretches = _stretches(graph, units)
    if not any(isinstance(unit, Mixing) for unit in units):
        raise unsupported(graph.output, "expected a transformer, but no attention leads to it")
    entrance = read_entrance(run, pair, stretches[0].entry, is_judge)
    meter = Meter(graph, {unit.output for unit in units})

    # In a post-norm model, the norm after the last branch belongs to its layer.
    branches = [index for index, stretch in enumerate(stretches) if stretch.is_branch]
    end = branches[-1] + 1 if branches else len(stretches)
    lacks_norm = not any(isinstance(unit, Norm) for unit in stretches[end - 1].units)
    if lacks_norm and end < len(stretches) and _is_norm_of_stream(stretches[end], stretches[end - 1]):
        end += 1

    body: list[Branch | Norm] = []
    stream = entrance.rows
    for index, stretch in enumerate(stretches[:end]):
        following = stretches[index + 1] if index + 1 < len(stretches) else None
        step, stream = _read_stretch(meter, stream, stretch, following, run.recording.rounding)
        body.append(step)
    head_units = [unit for stretch in stretches[end:] for unit in stretch.units]
    head = read_head(meter, stream, head_units, is_judge)
    return Structure(entrance, body, head, graph.output, log_probabilities)


def _stretches(graph: Graph, units: list[Unit]) -> list[_Stretch]:
    spine = list(graph.dominators(graph.output))[::-1]
    indices = [node.index for node in spine]
    stretches = []
    for place, group in groupby(units, key=lambda unit: bisect_left(indices, unit.output.index)):
        members = list(group)
        first = members[0]
        # A norm written by hand may have nodes of the spine inside it.
        entry = spine[place - 1]
        if isinstance(first, Norm | Activation) and first.input.index < entry.index:
            entry = first.input
        stretches.append(_Stretch(entry, members, spine[place]))
    return stretches


def _is_norm_of_stream(stretch: _Stretch, branch: _Stretch) -> bool:
    is_norm = len(stretch.units) == 1 and isinstance(stretch.units[0], Norm) and not stretch.is_branch
    return is_norm and sorted(stretch.entry.shape) == sorted(branch.exit.shape)


def _read_stretch(
    meter: Meter, stream: Rows, stretch: _Stretch, following: _Stretch | None, rounding: float
) -> tuple[Branch | Norm, Rows]:
    unit = stretch.units[-1]
    if stretch.is_branch:
        stream = carry(meter, stream, stretch.entry)
    elif isinstance(unit, Norm) and len(stretch.units) == 1:
        return unit, carry(meter, stream, unit.input).at(unit.output)
    else:
        raise unsupported(unit.output, "expected a residual connection around it")
    # A bias may be added to the stream after the branch itself.
    runs_on = following is not None and (following.is_branch or _is_norm_of_stream(following, stretch))
    result = meter.follow(stream, following.entry if following and runs_on else stretch.exit)
    return read_branch(meter, stream, stretch.units, result, rounding), result
