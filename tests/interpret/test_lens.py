from dataclasses import replace

import numpy as np
import pytest

from tests.engine.models import load, random_config, random_parts, random_rows
from tests.interpret.garden import WORDS, garden_model, garden_texts
from toyfast import ToyfastError
from toyfast.engine import WordList
from toyfast.interpret import compare_layers, logit_lens, sequences


@pytest.mark.parametrize("seed", range(4))
def test_the_last_layers_guesses_are_the_models_own_on_any_architecture(seed):
    lm = load(random_parts(random_config(seed)))
    readings = logit_lens(lm, [1, 4, 3], top=2)
    for reading, logits in zip(readings, lm.logits([[1, 4, 3]])[0], strict=True):
        probabilities = np.exp(logits) / np.exp(logits).sum()
        best = np.argsort(-logits)[:2]
        assert len(reading.layers) == lm.config.layers + 1
        assert [guess.token for guess in reading.layers[-1]] == list(map(str, best))
        assert [guess.probability for guess in reading.layers[-1]] == pytest.approx(
            probabilities[best], abs=1e-5
        )


def test_positions_count_from_either_end_and_must_exist():
    lm = garden_model()
    assert logit_lens(lm, "oak elm fir", top=99, positions=[-2]) == logit_lens(lm, "oak elm fir", top=99)[1:2]
    with pytest.raises(ToyfastError, match="expected -3 to 2, got 3"):
        logit_lens(lm, "oak elm fir", positions=[3])


def test_layers_below_a_changed_one_are_the_same():
    lm = garden_model()
    parts = lm.parts()
    parts.weights["layers.1.down.weight"] *= 2
    shifts = compare_layers(lm, load(parts), garden_texts(5))
    assert [shift.distance > 0 for shift in shifts] == [False, False, True]
    assert shifts[1].cosine == pytest.approx(1)
    assert shifts[2].cosine < 0.999


def test_the_word_that_changed_moved_most():
    shifts = compare_layers(garden_model(), garden_model(nudged="fern"), garden_texts(20))
    assert shifts[0].most_moved == ("fern",)
    assert shifts[-1].most_moved[0] == "fern"


def test_a_comparison_does_not_depend_on_its_batches(monkeypatch):
    config = random_config(1)
    arguments = load(random_parts(config, 1)), load(random_parts(config, 2)), random_rows(config, 30)
    whole = compare_layers(*arguments)
    monkeypatch.setattr(sequences, "_BATCH_TOKENS", 1)
    for shift, batched in zip(whole, compare_layers(*arguments), strict=True):
        assert (batched.cosine, batched.distance) == pytest.approx((shift.cosine, shift.distance), abs=1e-6)


def test_models_whose_activations_mean_different_things_are_refused():
    lm = garden_model()
    with pytest.raises(ToyfastError, match="width is 32 and 16"):
        compare_layers(lm, garden_model(width=16), ["oak elm"])
    with pytest.raises(ToyfastError, match="vocabularies differ"):
        compare_layers(lm, load(replace(lm.parts(), tokenizer=WordList(WORDS[::-1]))), ["oak elm"])
