"""What enters the first layer: token embeddings, tokens that the call adds, positions and segments."""

from dataclasses import dataclass

import torch
from torch import Tensor

from toyfast.loaders.traced.affine import Meter, Rows
from toyfast.loaders.traced.graph import VIEW, Graph, Node, close, unsupported
from toyfast.loaders.traced.probes import Limits, Probes
from toyfast.loaders.traced.recording import Recorder
from toyfast.loaders.traced.subject import Pair, Run, Subject, align

# The id of a row that is a parameter of its own, like a learned [CLS] vector, until it is given a token.
LEARNED = -1
VARYING_TEMPLATE = "the tokens that are added to a row change with its length, as when padding is not masked"
MOVING_POSITIONS = (
    "expected positions to count from the start of the row or of its second segment, but they depend on its "
    "length, as after padding on the left"
)
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Template:
    """The tokens that a call puts around a prompt and a response."""

    before: tuple[int, ...]
    between: tuple[int, ...]
    after: tuple[int, ...]

    def row(self, pair: Pair) -> list[int]:
        return [*self.before, *pair[0], *self.between, *pair[1], *self.after]


@dataclass(frozen=True, eq=False)
class Entrance:
    """The node where the residual stream starts, and the part of it that the tokens make."""

    rows: Rows
    operation: int  # its place among the operations of any recording
    template: Template
    projection: Tensor  # [width, features of the table]


@dataclass(frozen=True, eq=False)
class Positions:
    table: Tensor  # [rows, width]
    start: int | None = None  # of the second segment in the probe's row, if there is one
    segment: Tensor | None = None  # added from there on
    restart: int | None = None  # or the row of `table` that positions go on from
    reverses_prompt: bool = False  # whether the prompt's rows of `table` run from its last token to its first


def read_entrance(run: Run, pair: Pair, first_unit: Node, is_judge: bool) -> Entrance:
    """`first_unit` is the node that the first nonlinear step starts from."""
    graph, recording = run.graph, run.recording
    spine = graph.dominators(graph.output)
    node = next(node for node in spine if node.index <= first_unit.index and node.operation != VIEW)
    if node is recording.embeddings:
        raise unsupported(first_unit, "expected prompt and response to be joined in one row before this")
    origins, ids = _origins(graph, recording, node)
    places = align(pair[0] + pair[1], ids)
    if places is None:
        raise unsupported(node, "expected a row of features for each token")

    # Any other row is an added token if the score depends on it, and padding if not.
    others = {row: token for row, token in enumerate(ids) if row not in places}
    added = []
    for token in set(others.values()) if is_judge else ():
        rows = [row for row in others if others[row] == token]
        if run.depends_on(node, torch.isin(torch.arange(len(ids)), torch.tensor(rows))):
            added += [row for row in rows if run.depends_on(node, torch.arange(len(ids)) == row)]
    added.sort()
    prompt_end, response_start = places[len(pair[0]) - 1], places[min(len(pair[0]), len(places) - 1)]
    template = Template(
        before=tuple(ids[row] for row in added if row < places[0]),
        between=tuple(ids[row] for row in added if prompt_end < row < response_start),
        after=tuple(ids[row] for row in added if row > places[-1]),
    )
    real = sorted(places + added)
    if [ids[row] for row in real] != template.row(pair):
        raise unsupported(node, "expected tokens to be added only around the prompt and the response")

    every_row, table_rows = _all_rows(graph, node), _all_rows(graph, recording.embeddings)
    projection = Meter(graph, ()).matrix(
        Rows(recording.embeddings, table_rows.index[origins[places]]),
        Rows(node, every_row.index[places]),
        torch.float64,
    )
    return Entrance(Rows(node, every_row.index[real]), recording.operations.index(node), template, projection)


def _all_rows(graph: Graph, node: Node) -> Rows:
    value = graph.values[node]
    return Rows(node, torch.arange(value.numel()).reshape(-1, value.shape[-1]))


def _origins(graph: Graph, recording: Recorder, node: Node) -> tuple[Tensor, list[int]]:
    """For each row of `node`, which look-up it comes from, and that token."""
    owners = Meter(graph, ()).owners(_all_rows(graph, recording.embeddings), node)
    origins = owners.reshape(-1, node.shape[-1]).amax(1)
    count = len(recording.ids)
    return origins, [recording.ids[origin] if 0 <= origin < count else LEARNED for origin in origins.tolist()]


def offsets(subject: Subject, entrance: Entrance, pair: Pair) -> Tensor:
    """What is added to each token's embedding in a row, [tokens, width]."""
    recording = subject.start(pair, entrance.operation + 1)
    node, width = recording.operations[-1], entrance.rows.index.shape[1]
    graph = Graph(node)
    places = align(entrance.template.row(pair), _origins(graph, recording, node)[1])
    if places is None or node.shape[-1] != width:
        raise unsupported(entrance.rows.node, VARYING_TEMPLATE)
    blank = torch.zeros_like(graph.values[recording.embeddings])
    return graph.function(recording.embeddings, node)(blank).reshape(-1, width)[places]


def read_positions(
    subject: Subject, entrance: Entrance, probes: Probes, limits: Limits, size: tuple[int, int]
) -> Positions:
    """Moving the end of the prompt shows whether there is a second segment, and what it does."""

    def at(prompt_length: int, response_length: int) -> Tensor:
        return offsets(subject, entrance, probes.pair(prompt_length, response_length))

    probe, moved = at(*size), at(size[0] - 1, size[1])
    changed = ((probe[:-1] - moved).abs().amax(1) > _ROUNDING).nonzero().flatten()
    long_prompt = at(*limits.long_prompt)
    if not len(changed):
        longer = sum(limits.long_response) > sum(limits.long_prompt)
        return _checked(Positions(at(*limits.long_response) if longer else long_prompt), probe, entrance)

    long_response = at(*limits.long_response)
    first = len(entrance.template.before)
    if subject.is_judge and _is_left_padded(probe[first:], moved[first:], at(size[0], size[1] - 1)[first:]):
        prompt_end, response_start = first + limits.long_prompt[0], first + limits.long_response[0]
        table = torch.cat(
            [probe[:first], long_prompt[first:prompt_end].flip(0), long_response[response_start:]]
        )
        return Positions(table, first + size[0], restart=prompt_end, reverses_prompt=True)

    start = int(changed[0]) + 1
    late_start, early_start = (
        start + length[0] - size[0] for length in (limits.long_prompt, limits.long_response)
    )
    if len(changed) > 1:
        table = torch.cat([long_prompt[:late_start], long_response[early_start:]])
        return _checked(Positions(table, start, restart=late_start), probe, entrance)
    segment = moved[start - 1] - probe[start - 1]
    table, table_start = max(
        (long_prompt, late_start), (long_response, early_start), key=lambda row: len(row[0])
    )
    table = torch.cat([table[:table_start], table[table_start:] - segment])
    return _checked(Positions(table, start, segment=segment), probe, entrance)


def _is_left_padded(probe: Tensor, shorter_prompt: Tensor, shorter_response: Tensor) -> bool:
    """Whether a shorter prompt starts at a later position, and the response stays where it is."""
    starts_later = not close(probe[0], shorter_prompt[0], _ROUNDING)
    stays = close(probe[1:], shorter_prompt, _ROUNDING) and close(probe[:-1], shorter_response, _ROUNDING)
    return starts_later and stays


def _checked(positions: Positions, probe: Tensor, entrance: Entrance) -> Positions:
    rows = torch.arange(len(probe))
    second = rows >= (len(probe) if positions.start is None else positions.start)
    if positions.restart is not None:
        rows = torch.where(second, positions.restart + second.cumsum(0) - 1, rows)
    if int(rows.max()) < len(positions.table):
        segments = 0 if positions.segment is None else second[:, None] * positions.segment
        if close(positions.table[rows] + segments, probe, _ROUNDING):
            return positions
    raise unsupported(entrance.rows.node, MOVING_POSITIONS)
