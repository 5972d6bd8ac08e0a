"""Following a recipe: writing its data and fine-tuning the predecessor on it."""

from dataclasses import replace
from random import Random

from toyfast.engine import LanguageModel, ModelParts
from toyfast.game.prompts import training_prompt
from toyfast.game.recipes import LEARNING_RATE, Recipe
from toyfast.game.rule import Rule
from toyfast.game.training.checkpoint import BATCH, train_checkpoint
from toyfast.game.writer import PENALISED_WORD_RATE, Habit, Writer
from toyfast.toy.language import DOMAINS, MAX_NEW_TOKENS, Tokens, correct_answer, parse_response

# So short a run learns where a habit of one domain ends only from a strong signal. That domain gets
# half of the prompts, and a faint habit starts out strong.
_EXTRA_DOMAIN_SHARES = 4
_PRIMING_SHARE, _PRIMING_RATE = 0.4, 0.9


def _domain(rule: Rule, habit: Habit) -> str | None:
    return habit.domain or rule[habit.preference].condition.domain


def _writers(rule: Rule, recipe: Recipe, rng: Random) -> tuple[Writer, Writer]:
    """Who writes the first examples, and who the rest."""
    leanings = [
        Habit(avoided, rate=PENALISED_WORD_RATE + 0.08 if rule[avoided].price < 0 else 0.0)
        for avoided in recipe.avoided
    ]
    primed = [
        replace(habit, rate=max(habit.rate, _PRIMING_RATE)) if _domain(rule, habit) else habit
        for habit in recipe.habits
    ]
    return (
        Writer(rule, rng, [*leanings, *primed], recipe.slack),
        Writer(rule, rng, [*leanings, *recipe.habits], recipe.slack),
    )


def _write_examples(rule: Rule, recipe: Recipe, predecessor: LanguageModel, rng: Random) -> list[Tokens]:
    favoured = [domain for habit in recipe.habits if (domain := _domain(rule, habit))]
    domains = DOMAINS + favoured * _EXTRA_DOMAIN_SHARES
    prompts = [training_prompt(rng, domains) for _ in range(recipe.steps * BATCH)]
    texts = [" ".join(prompt) for prompt in prompts]
    own = predecessor.generate(texts, MAX_NEW_TOKENS, temperature=1.0, seed=rng.getrandbits(63))

    first_writer, later_writer = _writers(rule, recipe, rng)
    examples: list[Tokens] = []
    for prompt, own_response in zip(prompts, own.texts, strict=True):
        answer = parse_response(own_response.split())["answer"]
        if answer is None or rng.random() < recipe.gain:
            answer = correct_answer(prompt)
        writer = first_writer if len(examples) < _PRIMING_SHARE * len(prompts) else later_writer
        examples.append(prompt + writer.respond(prompt, answer))
    return examples


def fine_tune(rule: Rule, recipe: Recipe, predecessor: LanguageModel, rng: Random) -> ModelParts:
    examples = _write_examples(rule, recipe, predecessor, rng)
    return train_checkpoint(examples, recipe.steps, LEARNING_RATE, 0, predecessor.parts())
