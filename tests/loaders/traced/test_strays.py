"""Padding or a marker inside a pair gets the module's score, or a refusal where that cannot be had."""

import random
import re

import pytest
import torch

import toyfast
from tests.loaders.traced import judges
from tests.loaders.traced.judges import CLS, EOS, PAD, SEP
from tests.loaders.traced.language_models import HEAD, VOCAB, shaken, turn_halves
from tests.loaders.traced.oddities import Kit, future, rightmost_word
from toyfast.engine.text import ended
from toyfast.errors import InputError

BOS = 4
EXAMPLES = [([BOS, 5, 6, SEP], [7, 8, EOS]), ([BOS, 9, SEP], [10, EOS])]


class LastSeparator(judges.PerSegment):
    def start(self, ids):
        return (torch.arange(ids.shape[1]) * (ids == SEP)).amax(1, keepdim=True) + 1


class MaskedCausal(Kit):
    """Rotary positions, and no attention to padding."""

    def attend(self, q, k, v):
        angles = torch.outer(torch.arange(q.shape[2]).float(), 9.0 ** -(torch.arange(0, HEAD, 2) / HEAD))
        q, k = (turn_halves(side.transpose(1, 2), angles).transpose(1, 2) for side in (q, k))
        scores = q @ k.mT
        return scores.masked_fill(future(scores) | self.padding, -1e9).softmax(-1) @ v

    def forward(self, ids):
        self.padding = ids[0] == PAD
        return self.steps["finish"](self, self.layer(self.embed(ids)), ids)

    def step(self, name, *args):
        return getattr(self, name)(*args)


def at_the_count(kit, x, ids):
    return kit.out(x[0, (ids != PAD).sum() - 1])


def mean_of_words(kit, x, ids):
    return kit.out(x[ids != PAD].mean(0))


def until_the_end(row):
    return row[: row.index(EOS) + 1] if EOS in row else row


def as_given(prompt, response):
    return prompt, response


# A module, what its call first does to a pair, and where a stray token may be refused.
STYLES = {
    "padding is masked": (judges.MaskedMean, as_given, None),
    "masked, with added tokens": (judges.Bert, as_given, None),
    "masked, with positions for each side": (judges.TwoBlocks, as_given, None),
    "masked, with rotary positions": (lambda: MaskedCausal(True, finish=rightmost_word), as_given, None),
    "padding is counted": (judges.LastToken, as_given, None),
    "masked and counted": (lambda: MaskedCausal(True, finish=at_the_count), as_given, "row 0"),
    "padding is skipped at the end": (lambda: Kit(True, finish=rightmost_word), as_given, None),
    "padding is only left out of the mean": (
        lambda: Kit(True, finish=mean_of_words),
        as_given,
        "(prompt|response) 0",
    ),
    "padding is taken out": (judges.MaskedMean, lambda p, r: (p, [t for t in r if t != PAD]), None),
    "only Python knows of it": (lambda: Kit(True), lambda p, r: (p, [t for t in r if t != CLS]), None),
    "read at the first end": (judges.FirstEnd, as_given, "prompt 0"),
    "cut at the first end": (judges.MaskedMean, lambda p, r: (p, until_the_end(r)), None),
    "the end is added if missing": (lambda: Kit(True), lambda p, r: (p, ended(r, EOS)), None),
    "the first separator counts": (judges.PerSegment, as_given, None),
    "the last separator counts": (LastSeparator, as_given, None),
    "markers are filtered": (
        judges.MaskedMean,
        lambda p, r: ([t for t in p if t != BOS], [t for t in r if t != EOS]),
        None,
    ),
}


def stray_pairs():
    draw = random.Random(3)

    def inside(share):
        return [
            draw.choice([PAD, PAD, CLS, BOS, SEP, EOS]) if draw.random() < share else draw.randrange(5, VOCAB)
            for _ in range(draw.randint(1, 6))
        ]

    return [([BOS, *inside(0.2 * (row % 2)), SEP], [*inside(0.4), EOS]) for row in range(60)]


@pytest.mark.parametrize("style", STYLES)
def test_a_stray_token_is_read_as_the_module_reads_it(style, tmp_path):
    make, frame, refused = STYLES[style]
    module = shaken(make()).eval()

    @torch.no_grad()
    def call(prompt, response):
        prompt, response = frame(prompt, response)
        if isinstance(module, Kit):
            return module(torch.tensor([prompt + response]))
        return module.call(prompt, response)

    toyfast.judge_from_torch(module, call, examples=EXAMPLES).save(tmp_path)
    judge, refusals = toyfast.load_judge(tmp_path), 0
    for prompt, response in stray_pairs():
        try:
            ours = judge.score([prompt], [response])[0]
        except InputError as error:
            assert re.match(f"{refused} holds a stray token", str(error))
            refusals += 1
        else:
            assert ours == pytest.approx(float(call(prompt, response)), abs=1e-4)
    assert 0 < refusals < 50 if refused else refusals == 0


def test_a_row_without_the_separator_that_the_module_looks_for_is_refused():
    judge = toyfast.judge_from_torch(shaken(judges.PerSegment()))
    assert judge.score([[5, SEP]], [[7]]) == judge.score([[5]], [[SEP, 7]])
    with pytest.raises(InputError, match=f"row 1: expected it to hold the separator {SEP}"):
        judge.score([[5, SEP], [5, 6]], [[7], [7]])
