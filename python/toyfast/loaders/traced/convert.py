"""From a call to a checked model: probe it, read its structure, assemble it and compare."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from toyfast.engine import Judge, LanguageModel, Tokenizer
from toyfast.errors import InputError, UnsupportedError
from toyfast.loaders.traced.assembly import assemble
from toyfast.loaders.traced.calls import Call
from toyfast.loaders.traced.check import TOLERANCE, Mismatch, first_mismatch, fresh_pairs
from toyfast.loaders.traced.embedding import read_positions
from toyfast.loaders.traced.markers import find_probes
from toyfast.loaders.traced.probes import Limits, Probes, find_limits
from toyfast.loaders.traced.structure import Structure, read_structure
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
    probes: Probes
    limits: Limits


def convert(calls: Sequence[Call], request: Request) -> Conversion:
    """The model of the first of `calls` that converts. Refuses with the likeliest call's reason."""
    failures: list[InputError] = []
    for call in calls:
        subject = Subject(call, request.is_judge)
        try:
            roles = find_probes(subject, _markers(request), request.words)
        except InputError as error:
            failures.append(error)
            continue
        for probes in roles:
            try:
                return _convert(subject, probes, request)
            except InputError as error:
                failures.append(error)
    first = min(failures, key=lambda error: isinstance(error, CallError))
    kind = InputError if isinstance(first, CallError) else type(first)
    raise kind(f"{request.origin}: {first}") from first.__cause__


def _markers(request: Request) -> Probes:
    """The tokens that every example starts or ends with."""

    def common(side: int, slot: int) -> int | None:
        tokens = {pair[side][slot] if pair[side] else None for pair in request.examples}
        return tokens.pop() if len(tokens) == 1 else None

    end = request.end_token if request.is_judge else None
    return Probes((), common(0, 0), common(0, -1), common(1, -1) if end is None else end)


def _convert(subject: Subject, probes: Probes, request: Request) -> Conversion:
    limits = find_limits(subject, probes, request.context or DEFAULT_CONTEXT)
    size = limits.clip(*_PROBE_SIZE)
    pair = probes.pair(*size)
    subject.calibrate([probes.pair(*size, seed=seed) for seed in range(_CALIBRATION_PAIRS)])
    structure = read_structure(subject.run(pair), pair, request.is_judge)
    positions = read_positions(subject, structure.entrance, probes, limits, size)
    parts = assemble(subject, structure, positions, probes, limits, pair)

    end_token = probes.response_end if request.end_token is None else request.end_token
    parts = replace(
        parts,
        tokenizer=request.tokenizer,
        end_tokens=() if end_token is None else (end_token,),
        append_eos=request.is_judge and end_token is not None,
        label=request.label,
        origin="its conversion",
    )
    model = Judge(parts, request.threads) if request.is_judge else LanguageModel(parts, request.threads)
    free_separator = probes.separator is not None and not request.examples
    examples = [pair for pair in request.examples if limits.takes(pair) and probes.is_regular(pair)]
    pairs = [*examples, *fresh_pairs(probes, limits, free_separator)]
    mismatch = first_mismatch(subject, model, pairs, structure.log_probabilities)
    if mismatch is not None:
        raise _explained(subject, structure, mismatch)
    return Conversion(model, probes, limits)


def _explained(subject: Subject, structure: Structure, mismatch: Mismatch) -> UnsupportedError:
    """Tracing the row that went wrong refuses by itself, if that row shows a step that the probe did not."""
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
            if node := structure.first_difference(other):
                return UnsupportedError(f"cannot reproduce {node}: it changes from row to row ({finding})")
    return UnsupportedError(
        f"cannot reproduce {structure.entrance.rows.node}, or what Python does to the result: {finding}"
    )
