"""Whatever a judge's call drops or cuts, a pair gets the module's score or a refusal."""

import pickle

import pytest
import torch

import toyfast
from tests.loaders.traced.judges import CLS, EOS, PAD, SEP, MaskedMean
from tests.loaders.traced.language_models import shaken
from toyfast.errors import InputError

BOS = 4
EXAMPLES = [([BOS, 5, 6, SEP], [7, 8, EOS]), ([BOS, 9, SEP], [10, EOS])]
PAIRS = {
    "usual": ([BOS, 11, 12, SEP], [13, EOS]),
    "long prompt": ([BOS, *range(5, 17), SEP], [13, EOS]),
    "long response": ([BOS, 11, SEP], [*range(5, 29), EOS]),
    "no start": ([11, 12, SEP], [13, EOS]),
    "no separator": ([BOS, 11, 12], [13, EOS]),
    "no end": ([BOS, 11, SEP], [13, 14]),
}
# The row that each call makes of a pair, and the pairs that must then be refused.
FRAMES = {
    "replaces the start": (lambda p, r: [CLS, *p[1:], *r], {"no start", "long response"}),
    "replaces the separator": (lambda p, r: [*p[:-1], SEP, *r], {"no separator", "long response"}),
    "filters markers": (
        lambda p, r: [token for token in p + r if token not in (BOS, EOS)],
        {"no start", "no end", "long response"},
    ),
    "cuts each side": (lambda p, r: p[-8:] + r[:9], {"long prompt"}),
    "pads the prompt on the left": (lambda p, r: [PAD] * (8 - len(p)) + p + r[:9], {"long prompt"}),
    "cuts the row": (lambda p, r: (p + r)[:20], set()),
    "cuts and ends the response": (
        lambda p, r: p[:8] + (r[:-1] if r[-1] == EOS else r)[:8] + [EOS],
        {"long prompt", "no end"},
    ),
}


@pytest.mark.parametrize("style", FRAMES)
def test_a_pair_is_scored_as_the_call_does_or_refused(style, tmp_path):
    frame, refused = FRAMES[style]
    module = shaken(MaskedMean()).eval()

    @torch.no_grad()
    def call(prompt, response):
        return module.call(frame(prompt, response), []).item()

    toyfast.judge_from_torch(module, call, examples=EXAMPLES).save(tmp_path / "judge")
    judge = pickle.loads(pickle.dumps(toyfast.load_judge(tmp_path / "judge")))
    for name, (prompt, response) in PAIRS.items():
        if name in refused:
            with pytest.raises(InputError, match=r"(prompt|response) 0"):
                judge.score([prompt], [response])
        else:
            assert judge.score([prompt], [response])[0] == pytest.approx(call(prompt, response), abs=1e-4)
