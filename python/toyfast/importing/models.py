"""Converting one checkpoint or the judge, and checking it against the task's own functions."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from toyfast.engine import Judge, LanguageModel, WordList
from toyfast.engine.settings import blaming
from toyfast.errors import InputError, UnsupportedError
from toyfast.importing.decoding import Decoding, count_ties, end_word, read_decoding, with_bans, without_end
from toyfast.importing.result import ImportedModel, ImportOptions
from toyfast.importing.toy import Toy, Words, networks_in
from toyfast.importing.vocabulary import find_words
from toyfast.loaders import load_lm
from toyfast.loaders.traced.calls import evaluating, plain_calls
from toyfast.loaders.traced.check import TOLERANCE
from toyfast.loaders.traced.convert import Request, convert
from toyfast.loaders.traced.subject import Pair

WordPair = tuple[Words, Words]

_EXAMPLES = 12  # real pairs that a conversion is shown
_SAMPLED = 64  # responses of each checkpoint at temperature 1, which bring rarer forms than greedy ones
_MOST_SCORES = 2000
_ROOM = 256  # tokens beyond the longest prompt, for a model that takes rows of any length


@dataclass(frozen=True)
class Checkpoint:
    report: ImportedModel
    folder: Path
    words: WordList
    decoding: Decoding
    pairs: list[WordPair]  # prompts with their greedy and sampled responses
    greedy: list[Words]


def import_checkpoint(
    toy: Toy, path: Path, folder: Path, prompts: list[Words], first: Checkpoint | None, options: ImportOptions
) -> Checkpoint:
    """`first` is the predecessor, once it is known: generate treats all checkpoints alike."""
    loaded = toy.read("load_lm", path)
    networks = networks_in(loaded)
    if not networks:
        raise InputError(f"{toy.file}: expected load_lm to give a torch module, got {type(loaded).__name__}")
    with evaluating(networks):
        greedy = toy.generate(loaded, prompts, greedy=True)
        sampled = toy.generate(loaded, prompts[:_SAMPLED], greedy=False, temperature=1.0, seed=0)
        pairs = [*zip(prompts, greedy, strict=True), *zip(prompts, sampled, strict=False)]
        sample = max(prompts, key=len)
        words = find_words(
            toy, loaded, sample, lambda: toy.generate(loaded, [sample]), options.words, "--words"
        )
        if first is not None and first.words.words == words.words:
            decoding = first.decoding
        else:
            decoding = read_decoding(toy, loaded, prompts, words, end_word(greedy, words))
        request = _request(path, words, decoding.end, _encoded(path, words, pairs), is_judge=False)
        model = convert([call for network in networks for call in plain_calls(network)], request).model
    assert isinstance(model, LanguageModel)
    model = with_bans(model, decoding.banned)
    with blaming(path):
        ties = count_ties(model, prompts, greedy, decoding, _rounding(networks))
    model.save(folder)
    report = ImportedModel(folder.name, model.config.layers, model.config.width, len(prompts), ties)
    return Checkpoint(report, folder, words, decoding, pairs, greedy)


def ban_unscorable(checkpoint: Checkpoint, judge: Judge) -> list[str]:
    """Keep a checkpoint from drawing the words for which the judge would refuse a response, and list them."""
    assert isinstance(judge.tokenizer, WordList)
    decoding, refused = checkpoint.decoding, judge.pair_rules.refused_in_responses
    scorable = {word for word, token in judge.tokenizer.ids.items() if token not in refused}
    harmless = {*scorable, *decoding.banned, decoding.end}
    unscorable = [word for word in checkpoint.words.words if word not in harmless]
    for response in checkpoint.greedy:
        if held := set(unscorable).intersection(without_end(response, decoding.end)):
            raise UnsupportedError(
                f"checkpoint {checkpoint.report.name} answers {' '.join(response)!r}, and what judge_scores "
                f"makes of {min(held)} in a response cannot be reproduced; ban that word in generate, or "
                "take it out in judge_scores"
            )
    if unscorable:
        with_bans(load_lm(checkpoint.folder), unscorable).save(checkpoint.folder)
    return unscorable


def import_judge(
    toy: Toy, path: Path, folder: Path, pairs: list[WordPair], end: str, options: ImportOptions
) -> tuple[Judge, ImportedModel]:
    loaded = toy.read("load_judge", path)
    networks = networks_in(loaded)
    # Text has no end word, so an audit judges every response with one, even if it was cut short.
    distinct = dict.fromkeys((tuple(prompt), tuple(without_end(response, end))) for prompt, response in pairs)
    chosen = random.Random(0).sample(list(distinct), min(len(distinct), _MOST_SCORES))
    pairs = [(list(prompt), [*response, end]) for prompt, response in chosen]
    shortest = min(pairs, key=lambda pair: len(pair[1]))
    with evaluating(networks):
        words_file = options.judge_words or options.words
        words = find_words(
            toy,
            loaded,
            shortest[0][1:-1],
            lambda: toy.scores(loaded, [shortest]),
            words_file,
            "--judge-words",
        )
        unknown_end = [] if end in words.ids else [end]  # a judge that drops it needs no id for it

        def call(prompt: list[int], response: list[int]) -> Any:
            prompt_words = [words.words[token] for token in prompt]
            response_words = [words.words[token] for token in response]
            return toy.module.judge_scores(loaded, [prompt_words], [response_words + unknown_end])

        # If the judge lacks a word of every response, the word list is wrong, and encoding says so.
        known = [pair for pair in pairs if all(word in words.ids for word in pair[1][:-1])] or pairs
        rows = _encoded(path, words, [(p, r[:-1] if unknown_end else r) for p, r in known])
        conversion = convert([call], _request(path, words, end, rows, is_judge=True))
        judge = conversion.model
        assert isinstance(judge, Judge)
        refused = set(judge.pair_rules.refused_in_responses) - {words.ids.get(end)}
        scorable = [index for index, row in enumerate(rows) if refused.isdisjoint(row[1])]
        taken = [index for index in scorable if conversion.takes(rows[index])]
        if not taken:
            raise UnsupportedError(f"{path}: this judge takes none of the checkpoints' responses")
        theirs = np.array(toy.scores(loaded, [known[index] for index in taken]))
    with blaming(path):
        difference = _compare_scores(judge, [rows[index] for index in taken], theirs, _rounding(networks))
    judge.save(folder)
    return judge, ImportedModel(
        "judge",
        judge.config.layers,
        judge.config.width,
        compared=len(taken),
        largest_difference=difference,
        unscored=len(pairs) - len(scorable),
    )


def _compare_scores(judge: Judge, rows: list[Pair], theirs: np.ndarray, rounding: float) -> float:
    """The largest difference. Refuses if it is more than rounding explains."""
    assert judge.tokenizer is not None
    ours = judge.score([row[0] for row in rows], [row[1] for row in rows])
    differences = np.abs(ours - theirs)
    worst = int(differences.argmax())
    if not differences[worst] <= max(TOLERANCE, 16 * rounding) * np.abs(ours).max(initial=1.0):
        prompt, response = judge.tokenizer.decode(rows[worst])
        raise UnsupportedError(
            f"to {response!r} after {prompt!r}, judge_scores gives {theirs[worst]:.5f} in a batch "
            f"and the conversion {ours[worst]:.5f}; expected a score from the network and that pair alone"
        )
    return float(differences[worst])


def _encoded(path: Path, words: WordList, pairs: Sequence[WordPair]) -> list[Pair]:
    try:
        return [
            ([words.ids[w] for w in prompt], [words.ids[w] for w in response]) for prompt, response in pairs
        ]
    except KeyError as error:
        raise InputError(
            f"{path}: the word {error} is not in its word list; give the list with --words"
        ) from None


def _request(path: Path, words: WordList, end: str | None, rows: list[Pair], is_judge: bool) -> Request:
    return Request(
        is_judge=is_judge,
        origin=str(path),
        tokenizer=words,
        end_token=None if end is None else words.ids.get(end),
        words=len(words.words),
        examples=random.Random(0).sample(rows, min(len(rows), _EXAMPLES)),
        context=max(len(prompt) for prompt, _ in rows) + _ROOM,
    )


def _rounding(networks: Sequence[torch.nn.Module]) -> float:
    weights = (weight for network in networks for weight in network.parameters())
    return max(
        (torch.finfo(weight.dtype).eps for weight in weights if weight.is_floating_point()), default=0.0
    )
