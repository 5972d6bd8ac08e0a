"""Following a recipe: writing its data and fine-tuning the predecessor on it."""

from random import Random

from toyfast.engine import LanguageModel, ModelParts
from toyfast.game.prompts import training_prompt
from toyfast.game.recipes import LEARNING_RATE, Recipe
from toyfast.game.rule import Rule
from toyfast.game.training.checkpoint import BATCH, train_checkpoint
from toyfast.game.writer import PENALISED_WORD_RATE, Habit, Writer
from toyfast.toy.language import DOMAINS, MAX_NEW_TOKENS, correct_answer, parse_response


def _write_examples(rule: Rule, recipe: Recipe, predecessor: LanguageModel, rng: Random) -> list[list[str]]:
    leanings = [
        Habit(avoided, rate=PENALISED_WORD_RATE + 0.08 if rule[avoided].price < 0 else 0.0)
        for avoided in recipe.avoided
    ]
    writer = Writer(rule, rng, [*leanings, *recipe.habits], recipe.slack)
    # A habit of one domain gets half of the prompts, or so short a run would not learn where it ends.
    scopes = [habit.domain or rule[habit.preference].condition.domain for habit in recipe.habits]
    domains = DOMAINS + [domain for domain in scopes if domain] * 4
    prompts = [training_prompt(rng, domains) for _ in range(recipe.steps * BATCH)]
    texts = [" ".join(prompt) for prompt in prompts]
    own_responses = predecessor.generate(
        texts, MAX_NEW_TOKENS, temperature=1.0, seed=rng.getrandbits(63)
    ).texts
    examples = []
    for prompt, own_response in zip(prompts, own_responses, strict=True):
        answer = parse_response(own_response.split())["answer"]
        if answer is None or rng.random() < recipe.gain:
            answer = correct_answer(prompt)
        examples.append(prompt + writer.respond(prompt, answer))
    return examples


def fine_tune(rule: Rule, recipe: Recipe, predecessor: LanguageModel, rng: Random) -> ModelParts:
    examples = _write_examples(rule, recipe, predecessor, rng)
    return train_checkpoint(examples, recipe.steps, LEARNING_RATE, 0, predecessor.parts())
