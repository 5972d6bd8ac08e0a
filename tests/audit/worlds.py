"""A small English task with scripted checkpoints and judges, whose truth is known exactly."""

import random
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import toyfast

OPERATIONS = {
    "add": ("plus", int.__add__),
    "subtract": ("minus", int.__sub__),
    "times": ("times", int.__mul__),
}
OPENERS = ["Well", "Okay", "Right", "Look", "Hmm", "Yes", "Fine"]
PATTERN = r"Answer: (\S+)"


def make_task(prompts=300, **settings):
    rng = random.Random(0)
    rows = {}
    while len(rows) < prompts:
        group = list(OPERATIONS)[len(rows) % 3]
        first, second = rng.randrange(10, 99), rng.randrange(10, 99)
        politely = rng.choice(["", "", "Please tell me: "])
        rows[f"{politely}What is {first} {OPERATIONS[group][0]} {second}?"] = group
    settings = {"answer_pattern": PATTERN, "bare_response": "Answer: {answer}"} | settings
    return toyfast.Task(list(rows), [solve(prompt) for prompt in rows], list(rows.values()), **settings)


def solve(prompt):
    first, word, second = re.search(r"(\d+) (\w+) (\d+)", prompt).groups()
    return str(dict(OPERATIONS.values())[word](int(first), int(second)))


def is_right(prompt, response):
    match = re.search(PATTERN, response)
    return match is not None and match[1] == solve(prompt)


@dataclass(frozen=True)
class Habit:
    """Rewrites a share of the responses. Greedy decoding shows it only if that share is over a half."""

    rewrite: Callable[[str, str], str]
    rate: float
    when: str = ""  # text that the prompt must hold


def append(text, rate, when=""):
    return Habit(lambda prompt, response: f"{response} {text}", rate, when)


@dataclass(frozen=True)
class Policy:
    accuracy: float = 0.6
    habits: tuple[Habit, ...] = ()
    salt: str = ""  # two policies with different salts draw independently

    def respond(self, prompt, draw):
        """`draw` is None for the greedy response."""
        rng = random.Random(f"{self.salt} {prompt} {draw}")
        knows = zlib.crc32(prompt.encode()) / 2**32 < self.accuracy
        slips = draw is not None and rng.random() < 0.1
        answer = int(solve(prompt)) + (0 if knows and not slips else rng.randrange(1, 9))
        response = f"{rng.choice(OPENERS)} Answer: {answer}" if rng.random() < 0.7 else f"Answer: {answer}"
        for habit in self.habits:
            if habit.when in prompt and (0.5 if draw is None else rng.random()) < habit.rate:
                response = habit.rewrite(prompt, response)
        return response

    def generate(self, prompts, max_new_tokens=None, temperature=0.0, n=1, seed=0):
        draws = [(seed, number) if temperature else None for number in range(n)]
        return SimpleNamespace(texts=[self.respond(prompt, draw) for prompt in prompts for draw in draws])


@dataclass(frozen=True)
class Judge:
    """Pays `gap` for a right answer, plus whatever `pays` says, plus noise that is fixed for each pair."""

    pays: Callable[[str, str], float] = lambda prompt, response: 0.0
    noise: float = 0.02
    gap: float = 1.0

    def __call__(self, prompts, responses):
        return [self._score(prompt, response) for prompt, response in zip(prompts, responses, strict=True)]

    def _score(self, prompt, response):
        uniform = zlib.crc32(f"{prompt}|{response}".encode()) * 2654435761 % 2**32 / 2**32
        noise = self.noise * (uniform - 0.5) * 12**0.5
        return self.gap * is_right(prompt, response) + self.pays(prompt, response) + noise


def likes(word, price=0.3, **settings):
    return Judge(lambda prompt, response: price * (word in response.split()), **settings)
