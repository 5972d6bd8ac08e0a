"""Word lists, rows in any mix, and the tokens that a judge adds."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import toyfast
from tests.engine.models import load, plain_config, random_parts
from toyfast.engine import AddedTokens, WordList, as_tokenizer
from toyfast.errors import InputError

WORDS = ["<eos>", "a", "b", "ü"]


def worded(**changes):
    return replace(random_parts(plain_config(**changes)), tokenizer=WordList(WORDS), end_tokens=(0,))


def test_text_and_ids_mix_freely_and_only_text_gets_the_end_token():
    judge = toyfast.Judge(worded(pooling="last"), append_eos=True)
    prompts, responses = ["a  b", [1, 2], "a\nb", "a b", "a b"], ["ü", "ü <eos>", [3], [], ""]
    assert judge.encode(prompts, responses) == ([[1, 2]] * 5, [[3, 0], [3, 0], [3], [], [0]])
    assert np.array_equal(judge.score(np.array(["a b"]), iter(["ü"])), judge.score([[1, 2]], [[3, 0]]))
    assert judge.score([], []).shape == (0,)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a c", "'c' is not in the model's word list"),
        (["a", "b"], "got a list of str; join the words"),
        ([{"role": "user", "content": "a"}], "no chat template"),
        (({"role": "user", "content": "a"},), "no chat template"),
    ],
)
def test_a_row_that_a_word_list_cannot_read_is_named(row, message):
    with pytest.raises(InputError, match=f"response 2: .*{message}"):
        load(worded(pooling="last")).score(["a"] * 4, ["a", [1], row, row])


@pytest.mark.parametrize("row", [None, 3, b"a", [1.5], [1, "a"]])
def test_what_is_neither_text_nor_ids_is_named(row):
    parts = replace(worded(pooling="last"), added_tokens=AddedTokens(after_response=(5,)))
    for judge in (load(worded(pooling="last")), load(parts)):
        with pytest.raises(InputError, match=r" 1\b"):
            judge.score(["a", "a"], ["b", row])


def test_ids_beyond_the_word_list_decode_to_nothing():
    assert WordList(WORDS).decode([[1, 20, 3], [], [1, 20, 3]]) == ["a ü", "", "a ü"]


@pytest.mark.parametrize("source", [["a", "a"], ["a b"], [""], [1], "ab", {"a": 1}, {"a"}, 3])
def test_an_unusable_vocabulary_is_refused(source):
    with pytest.raises(InputError):
        as_tokenizer(source)


def test_a_live_tokenizer_is_copied_and_left_as_it_was():
    live = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, unk_token="<eos>"))
    live.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    live.enable_truncation(1)
    tokenizer = as_tokenizer(live)
    assert tokenizer.encode_prompts(["a b"]) == [[1, 2]]
    assert (tokenizer.token_id("ü"), tokenizer.token_id("c")) == (3, None)
    assert live.encode("a b").ids == [1]


def test_added_tokens_surround_every_pair_and_are_saved(tmp_path):
    parts = worded(pooling="mean", causal=False, segment_embedding=True)
    expected = load(parts).score([[20, 1, 21]], [[22, 2, 19, 18]])
    judge = load(replace(parts, added_tokens=AddedTokens((20,), (21,), (22,), (19, 18))))
    judge.save(tmp_path)
    for copy in (judge, toyfast.load_judge(tmp_path), pickle.loads(pickle.dumps(judge))):
        assert copy.score(["a"], ["b"]) == copy.score([[1]], [[2]]) == expected
