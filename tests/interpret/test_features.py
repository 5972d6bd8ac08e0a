import json
from dataclasses import replace

import numpy as np
import pytest

from tests.engine.models import load
from tests.interpret.garden import WORDS, garden_model, garden_texts
from toyfast import ToyfastError, interpret
from toyfast.interpret import sequences, tally
from toyfast.interpret.training import _gradients
from toyfast.weights import write_weights

TEXTS = garden_texts(150)
QUICK = {"size": 48, "active": 3, "steps": 100}


@pytest.fixture(scope="module")
def lm():
    return garden_model(nudged="fern")


@pytest.fixture(scope="module")
def dictionary(lm):
    return interpret.train_dictionary(lm, TEXTS, layer=1, **QUICK)


def stream(lm, texts):
    return np.stack(lm.activations(texts))[:, 1, 1:]  # [texts, tokens but the first, width]


def test_the_reported_variance_is_explained_on_new_text_and_training_raises_it(lm, dictionary):
    fresh = stream(lm, garden_texts(400)[150:])
    error = dictionary.decode(dictionary.encode(fresh)) - fresh
    explained = 1 - np.square(error).sum() / np.square(fresh - fresh.mean(axis=(0, 1))).sum()
    assert dictionary.explained_variance == pytest.approx(explained, abs=0.05)
    untrained = interpret.train_dictionary(lm, TEXTS, layer=1, **QUICK | {"steps": 1})
    assert explained > untrained.explained_variance + 0.1


def test_codes_are_sparse_and_dead_features_are_those_that_never_fire(lm):
    dictionary = interpret.train_dictionary(lm, TEXTS[:4], layer=1, size=200, active=2, steps=20)
    code = dictionary.encode(stream(lm, TEXTS[:4]))
    assert (code.min(), (code > 0).sum(axis=-1).max()) == (0, 2)
    assert dictionary.dead_features == (code.max(axis=(0, 1)) == 0).sum() > 100


def test_the_gradients_match_finite_differences(lm, dictionary):
    batch = stream(lm, TEXTS[:3]).reshape(-1, dictionary.width)

    def loss(**changes):
        changed = replace(dictionary, **changes)
        return np.square(changed.decode(changed.encode(batch)) - batch, dtype=np.float64).sum() / 2

    for name, gradient in zip(("encoder", "bias", "decoder"), _gradients(dictionary, batch), strict=True):
        value, step = getattr(dictionary, name), 1e-4 * gradient / np.linalg.norm(gradient)
        slope = (loss(**{name: value + step}) - loss(**{name: value - step})) / 2e-4
        assert slope == pytest.approx(np.linalg.norm(gradient), rel=0.05)


def test_training_does_not_depend_on_the_scale_of_the_activations(lm):
    parts = lm.parts()
    for name in ("token_embedding.weight", "position_embedding.weight"):
        parts.weights[name] *= 256
    small, large = (interpret.train_dictionary(one, TEXTS, layer=0, **QUICK) for one in (lm, load(parts)))
    assert large.explained_variance == pytest.approx(small.explained_variance, abs=0.01)


def test_a_token_with_a_huge_activation_does_not_take_over(lm):
    parts = lm.parts()
    parts.weights["token_embedding.weight"][WORDS.index("oak")] *= 1000
    lopsided = load(parts)
    dictionary = interpret.train_dictionary(lopsided, TEXTS, layer=0, **QUICK)
    strongest = interpret.strongest_features(dictionary, lopsided, TEXTS)
    assert len({feature.fires_on[0].token for feature in strongest}) > 3
    assert strongest[0].strength < 10 * strongest[-1].strength


def test_the_seed_decides_the_dictionary(lm, dictionary):
    again, other = (interpret.train_dictionary(lm, TEXTS, layer=1, seed=seed, **QUICK) for seed in (0, 1))
    assert np.array_equal(again.decoder, dictionary.decoder)
    assert not np.array_equal(other.decoder, dictionary.decoder)


def test_a_saved_dictionary_comes_back_the_same(lm, dictionary, tmp_path):
    dictionary.save(tmp_path / "saved")
    loaded = interpret.load_dictionary(tmp_path / "saved")
    assert repr(loaded) == repr(dictionary)
    assert np.array_equal(loaded.encode(stream(lm, TEXTS)), dictionary.encode(stream(lm, TEXTS)))


@pytest.mark.parametrize(
    "change", [{"format_version": 2}, {"active": 49}, {"layer": "1"}, {"explained_variance": float("nan")}]
)
def test_damaged_settings_are_refused_by_name(dictionary, tmp_path, change):
    dictionary.save(tmp_path / "saved")
    path = tmp_path / "saved" / "dictionary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ToyfastError, match=rf"dictionary.json: expected {next(iter(change))}"):
        interpret.load_dictionary(tmp_path / "saved")


def test_missing_tensors_are_refused(dictionary, tmp_path):
    dictionary.save(tmp_path / "saved")
    write_weights(tmp_path / "saved" / "dictionary.safetensors", {"mean": dictionary.mean})
    with pytest.raises(ToyfastError, match="matching shapes"):
        interpret.load_dictionary(tmp_path / "saved")


def test_the_most_changed_feature_fires_on_the_word_that_changed(lm, dictionary):
    first, *_ = interpret.changed_features(dictionary, lm, garden_model(), TEXTS)
    assert first.stronger.fires_on[0].token == "fern"
    assert first.change == pytest.approx(first.feature.strength - first.other.strength)
    assert interpret.changed_features(dictionary, lm, lm, TEXTS) == ()


def test_rises_come_before_falls_and_swap_with_the_checkpoints(lm, dictionary):
    forward = interpret.changed_features(dictionary, lm, garden_model(), TEXTS, count=2)
    backward = interpret.changed_features(dictionary, garden_model(), lm, TEXTS, count=2)
    changes = [one.change for one in forward]
    assert changes[0] > changes[1] > 0 > changes[3] > changes[2]
    assert [one.stronger for one in backward] == [one.stronger for one in forward[2:] + forward[:2]]


@pytest.mark.parametrize("batch_tokens", [20, 10_000])
def test_a_features_figures_and_examples_are_those_of_its_code(lm, dictionary, batch_tokens, monkeypatch):
    monkeypatch.setattr(sequences, "_BATCH_TOKENS", batch_tokens)
    monkeypatch.setattr(tally, "_LEAST_MERGED", 10 * batch_tokens)
    code = dictionary.encode(stream(lm, TEXTS))
    (feature,) = interpret.strongest_features(dictionary, lm, TEXTS, count=1)
    assert feature.index == code.mean(axis=(0, 1)).argmax()
    strengths = code[..., feature.index]
    assert (feature.rate, feature.strength) == pytest.approx(((strengths > 0).mean(), strengths.mean()), 1e-4)
    following = np.array([[*text.split()[2:], ""] for text in TEXTS])
    current = np.array([text.split()[1:] for text in TEXTS])
    for tokens, listed in ((current, feature.fires_on[0]), (following, feature.fires_before[0])):
        assert listed.share == pytest.approx(strengths[tokens == listed.token].sum() / strengths.sum(), 1e-4)

    examples = interpret.top_examples(dictionary, lm, TEXTS, feature.index, count=3)
    assert [one.strength for one in examples] == pytest.approx(np.sort(strengths.ravel())[:-4:-1], 1e-4)
    for one in examples:
        assert strengths[one.sequence, one.position - 1] == pytest.approx(one.strength, 1e-4)
        assert f"{one.before} {one.token} {one.after}".strip() == TEXTS[one.sequence]


def test_sequences_of_one_token_change_nothing(lm, dictionary, monkeypatch):
    monkeypatch.setattr(sequences, "_BATCH_TOKENS", 1)
    alone = interpret.strongest_features(dictionary, lm, TEXTS[:3])
    assert interpret.strongest_features(dictionary, lm, ["oak", *TEXTS[:3], "yew"]) == alone


def test_a_document_longer_than_the_context_is_read_whole(lm):
    (text,) = garden_texts(1, length=33)
    pieces = interpret.document_sequences(lm, [text, ""])
    assert [len(piece) for piece in pieces] == [16, 16, 1]
    assert " ".join(lm.tokenizer.decode(pieces)) == text


def test_what_cannot_work_is_refused(lm, dictionary):
    for call, message in (
        (
            lambda: interpret.train_dictionary(lm, TEXTS, layer=3),
            "layer: expected a whole number from 0 to 2",
        ),
        (lambda: interpret.train_dictionary(lm, TEXTS, size=10**9), "size"),
        (lambda: interpret.train_dictionary(lm, ["oak elm"] * 9), "two or more distinct"),
        (lambda: interpret.train_dictionary(lm, []), "at least one sequence"),
        (lambda: interpret.strongest_features(dictionary, lm, ["oak " * 17]), "sequence 0"),
        (lambda: interpret.strongest_features(dictionary, garden_model(width=16), TEXTS), "width 32"),
        (lambda: interpret.top_examples(dictionary, lm, TEXTS, 48), "index below 48"),
    ):
        with pytest.raises(ToyfastError, match=message):
            call()
