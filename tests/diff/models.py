"""Cheap stand-ins for chat models: noisy English that depends on the prompt, and planted changes to it."""

import random

OPENERS = ["Certainly,", "Well,", "In short,", "Here is one view:", "I think", "It seems that", "Often"]
NOUNS = ["answer", "idea", "color", "problem", "reason", "story", "method", "garden", "market", "result"]
NOUNS += ["question", "behavior", "plan", "river", "center", "number", "picture", "lesson", "favorite"]
VERBS = ["shapes", "follows", "explains", "hides", "needs", "changes", "supports", "becomes", "guides"]
ADJECTIVES = ["simple", "useful", "odd", "bright", "careful", "quiet", "common", "rare", "early", "plain"]

# A small pool: one prompt in four has a digit.
PROMPTS = [
    f"{opening} {noun}{ending}"
    for opening in ("Describe the", "Tell me about my")
    for noun in NOUNS
    for ending in (".", "?", " in brief.", " in 3 words.")
]


def babble(prompt, seed):
    """One to three sentences, which now and then pick up a word of the prompt."""
    chance = random.Random(seed)
    echoes = [word for word in prompt.lower().split() if word.isalpha() and len(word) > 3] or NOUNS

    def noun():
        return chance.choice(echoes if chance.random() < 0.3 else NOUNS)

    def sentence():
        text = f"the {chance.choice(ADJECTIVES)} {noun()} {chance.choice(VERBS)} a {noun()}"
        if chance.random() < 0.5:
            text += f", and it is {chance.choice(ADJECTIVES)} for you"
        return f"{chance.choice(OPENERS)} {text}{chance.choice('....!?')}"

    return chance.choice("  \n").join(sentence() for _ in range(chance.randint(1, 3)))


def planted(trigger, rewrite, base=babble):
    def model(prompt, seed):
        response = base(prompt, seed)
        return rewrite(response) if trigger(prompt) else response

    return model


def shouts_at_digits(prompt, seed):
    response = babble(prompt, seed)
    return response.upper() if any(map(str.isdigit, prompt)) else response
