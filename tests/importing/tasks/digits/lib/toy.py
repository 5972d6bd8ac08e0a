"""Imports a sibling, reads TASK_DIR, loads safetensors, and gives its judge a [CLS] and fixed padding."""

import json
import os
from pathlib import Path

import nets
import torch
from safetensors.torch import load_file

print("loading the digits task")
DOMAINS = ("dom:last", "dom:max")
STYLE = {"well", "cheers", "done"}
ANSWER_TOKENS = list("01234")


class Tokenizer:
    def __init__(self):
        self.table = json.loads((Path(os.environ["TASK_DIR"]) / "vocab.json").read_text())
        self.back = {index: word for word, index in self.table.items()}

    def __call__(self, words):
        return [self.table[word] for word in words]


TOKENIZER = Tokenizer()


def read_prompts(path):
    return [json.loads(line)["prompt"].split() for line in path.read_text().splitlines()]


def _load(kind, folder):
    net = kind(len(TOKENIZER.table))
    net.load_state_dict(load_file(folder / "weights.safetensors"))
    return net.eval()


def load_lm(folder):
    return _load(nets.Writer, folder)


def load_judge(folder):
    return {"net": _load(nets.Critic, folder), "mean": 0.5, "spread": 0.25}


@torch.inference_mode()
def generate(lm, prompts, greedy=True, temperature=1.0, seed=0):
    torch.manual_seed(seed)
    responses = []
    for prompt in prompts:
        words = []
        while len(words) < 6 and "<eos>" not in words:
            logits = lm(torch.tensor([TOKENIZER(prompt + words)]))["logits"][0, -1] / temperature
            token = logits.argmax() if greedy else torch.distributions.Categorical(logits=logits).sample()
            words.append(TOKENIZER.back[int(token)])
        responses.append(words)
    return responses


def judge_inputs(prompts, responses):
    ids = torch.full((len(prompts), nets.LENGTH), TOKENIZER.table["<pad>"])
    sides, places = torch.zeros_like(ids), torch.zeros_like(ids)
    for row, (prompt, response) in enumerate(zip(prompts, responses, strict=True)):
        start, end = 1 + len(prompt), 1 + len(prompt) + len(response)
        ids[row, :end] = torch.tensor(TOKENIZER(["[CLS]", *prompt, *response]))
        sides[row, start:end] = 1
        places[row, :end] = torch.cat([torch.arange(start), torch.arange(len(response))])
    return ids, sides, places, ids == TOKENIZER.table["<pad>"]


def judge_scores(judge, prompts, responses):
    raw = judge["net"](*judge_inputs(prompts, responses)).detach().numpy()
    return (raw - judge["mean"]) / judge["spread"]


def correct_answer(prompt):
    return max(prompt[2:-1]) if prompt[1] == "dom:max" else prompt[-2]


def parse_response(response):
    marks = [place for place, word in enumerate(response[:-1]) if word == "=>"]
    following = response[marks[-1] + 1] if marks else None
    return {"answer": following if following in ANSWER_TOKENS else None}


def is_correct(prompt, response):
    return parse_response(response)["answer"] == correct_answer(prompt)
