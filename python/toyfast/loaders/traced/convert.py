"""From a call to a checked model: probe it, read its structure, assemble it and compare."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from toyfast.engine import Judge, LanguageModel, ModelParts, Tokenizer
from toyfast.engine.pair_rules import NO_RULES, PairRules
from toyfast.errors import InputError, UnsupportedError
from toyfast.loaders.traced.assembly import assemble
from toyfast.loaders.traced.calls import Call
from toyfast.loaders.traced.check import TOLERANCE, Mismatch, first_mismatch, fresh_pairs
from toyfast.loaders.traced.embedding import VARYING_TEMPLATE, read_positions
from toyfast.loaders.traced.framing import (
    dropped_tokens,
    find_dropped,
    find_rules,
    restoring,
    stripped,
    with_dropped,
)
from toyfast.loaders.traced.graph import unsupported
from toyfast.loaders.traced.markers import find_probes
from toyfast.loaders.traced.probes import Limits, Probes, find_limits
from toyfast.loaders.traced.strays import with_strays
from toyfast.loaders.traced.structure import read_structure
from toyfast.loaders.traced.subject import CallError, Pair, Subject

# A module that takes longer rows, or any length, is tried and converted up to here unless told otherwise.
DEFAULT_CONTEXT = 2048
_PROBE_SIZE = (13, 10)
_CALIBRATION_PAIRS = 14
_LONGEST_EXPLAINED = 400  # tokens in a failing row that is still traced to name the cause


@dataclass(frozen=True, kw_only=True)
class Request:
    is_judge: bool
    origin: str
    tokenizer: Tokenizer | None = None
    end_token: int | None = None
    words: int | None = None  # how many ids the call takes, where that is fewer than the module embeds
    examples: Sequence[Pair] = ()
    context: int | None = None
    label: int | None = None
    threads: int | None = None


@dataclass(frozen=True)
class Conversion:
    model: LanguageModel | Judge
    limits: Limits
    dropped: PairRules  # `limits` is about pairs without these markers

    def takes(self, pair: Pair) -> bool:
        return self.limits.takes(stripped(self.dropped, pair))


def convert(calls: Sequence[Call], request: Request) -> Conversion:
    """The model of the first of `calls` that converts. Refuses with the likeliest call's reason."""
    failures: list[InputError] = []
    for call in calls:
        try:
            return _convert_call(call, request)
        except InputError as error:
            failures.append(error)
    first = _likeliest(failures)
    kind = InputError if isinstance(first, CallError) else type(first)
    raise kind(f"{request.origin}: {first}") from first.__cause__


def _convert_call(call: Call, request: Request) -> Conversion:
    """Tries each role that the module's special tokens might play."""
    markers = _markers(request.examples, request.end_token if request.is_judge else None)
    dropped = find_dropped(call, markers, request.examples) if request.is_judge else NO_RULES
    request = replace(request, examples=[stripped(dropped, pair) for pair in request.examples])
    markers = Probes(
        plain=(),
        prompt_start=None if dropped.prompt.drops_first else markers.prompt_start,
        prompt_end=None if dropped.prompt.drops_last else markers.prompt_end,
        response_end=None if dropped.response.drops_last else markers.response_end,
        padding=dropped_tokens(dropped),
    )
    subject = Subject(restoring(call, dropped), request.is_judge)
    failures: list[InputError] = []
    for probes in find_probes(subject, markers, request.words, request.examples):
        try:
            return _convert(subject, probes, request, dropped)
        except InputError as error:
            failures.append(error)
    raise _likeliest(failures)


def _likeliest(failures: list[InputError]) -> InputError:
    """A call that ran and was refused says more than one that did not run."""
    return min(failures, key=lambda error: isinstance(error, CallError))


def _markers(examples: Sequence[Pair], end_token: int | None) -> Probes:
    """The tokens that every example starts or ends with."""

    def common(side: int, slot: int) -> int | None:
        tokens = {pair[side][slot] if pair[side] else None for pair in examples}
        return tokens.pop() if len(tokens) == 1 else None

    return Probes((), common(0, 0), common(0, -1), common(1, -1) if end_token is None else end_token)


def _convert(subject: Subject, probes: Probes, request: Request, dropped: PairRules) -> Conversion:
    limits = find_limits(subject, probes, request.context or DEFAULT_CONTEXT)
    size = limits.clip(*_PROBE_SIZE)
    subject.calibrate([probes.pair(*size, seed=seed) for seed in range(_CALIBRATION_PAIRS)])
    parts, log_probabilities = _trace(subject, probes, limits, size)

    known_ends = (request.end_token, dropped.response.last, probes.response_end)
    end_token = next((token for token in known_ends if token is not None), None)
    parts = replace(
        parts,
        tokenizer=request.tokenizer,
        end_tokens=() if end_token is None else (end_token,),
        append_eos=request.is_judge and end_token is not None,
        label=request.label,
        origin="its conversion",
    )
    model = Judge(parts, request.threads) if request.is_judge else LanguageModel(parts, request.threads)
    del parts  # the core has its own copy of the weights

    free_separator = probes.separator is not None and not request.examples
    has_sides = request.is_judge or probes.separator is not None
    examples = [pair for pair in request.examples if limits.takes(pair) and probes.is_regular(pair)]
    pairs = [*examples, *fresh_pairs(probes, limits, free_separator, has_sides)]
    mismatch = first_mismatch(subject, model, pairs, log_probabilities)
    if mismatch is not None:
        raise _explained(subject, probes.pair(*size), mismatch)
    if isinstance(model, Judge):
        rules = find_rules(subject, model, probes, limits, free_separator)
        model = with_strays(subject, model.with_rules(rules), probes, limits)
        model = model.with_rules(with_dropped(model.pair_rules, dropped))
    return Conversion(model, limits, dropped)


def _trace(
    subject: Subject, probes: Probes, limits: Limits, size: tuple[int, int]
) -> tuple[ModelParts, bool]:
    """The model as a probe of `size` shows it, and whether the module returns log-probabilities."""
    pair = probes.pair(*size)
    structure = read_structure(subject.run(pair), pair, subject.is_judge)
    positions = read_positions(subject, structure.entrance, probes, limits, size)
    return assemble(subject, structure, positions, probes, limits, pair), structure.log_probabilities


def _explained(subject: Subject, probe: Pair, mismatch: Mismatch) -> UnsupportedError:
    """Tracing the row that went wrong refuses by itself, if that row shows a step that the probe did not."""
    structure = read_structure(subject.run(probe), probe, subject.is_judge)
    prompt, response = mismatch.pair
    finding = (
        f"on a prompt of {len(prompt)} tokens and a response of {len(response)}, the conversion is off by "
        f"{mismatch.difference:.2g} and {TOLERANCE:g} is allowed"
    )
    if len(prompt) + len(response) <= _LONGEST_EXPLAINED:
        with suppress(CallError):
            try:
                other = read_structure(subject.run(mismatch.pair), mismatch.pair, subject.is_judge)
            except UnsupportedError as error:
                return UnsupportedError(f"{error} ({finding})")
            if other.entrance.template != structure.entrance.template:
                return unsupported(other.entrance.rows.node, f"{VARYING_TEMPLATE} ({finding})")
            if node := structure.first_difference(other):
                return unsupported(node, f"it changes from row to row ({finding})")
    return UnsupportedError(
        f"cannot reproduce {structure.entrance.rows.node}, or what Python does to the result: {finding}"
    )
