"""One file: a nanoGPT-like model in a .pt file, and a causal judge read at its last token."""

import json
import math

import numpy as np
import torch
from torch import nn

DOMAINS = ["dom:max", "dom:first"]
STYLE = ["ok", "sure", "thanks", "note"]
ANSWER_TOKENS = [f"s{i:02d}" for i in range(5)]
VOCAB = ["<pad>", "<bos>", "<sep>", "<ans>", "<eos>", *DOMAINS, *ANSWER_TOKENS, *STYLE]
IDS = {word: i for i, word in enumerate(VOCAB)}
MAX_LEN = 32


class Block(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.n1, self.n2 = nn.LayerNorm(d), nn.LayerNorm(d)
        self.qkv, self.o = nn.Linear(d, 3 * d), nn.Linear(d, d)
        self.mlp = nn.Sequential(nn.Linear(d, 2 * d), nn.GELU(), nn.Linear(2 * d, d))

    def forward(self, x):
        b, t, d = x.shape
        q, k, v = self.qkv(self.n1(x)).reshape(b, t, 3, 2, d // 2).permute(2, 0, 3, 1, 4)
        att = q @ k.transpose(-1, -2) / math.sqrt(d // 2) + torch.full((t, t), -1e9).triu(1)
        x = x + self.o((att.softmax(-1) @ v).transpose(1, 2).reshape(b, t, d))
        return x + self.mlp(self.n2(x))


class Net(nn.Module):
    def __init__(self, outputs, d=16):
        super().__init__()
        self.tok, self.pos = nn.Embedding(len(VOCAB), d), nn.Embedding(MAX_LEN, d)
        self.block, self.norm, self.head = Block(d), nn.LayerNorm(d), nn.Linear(d, outputs)

    def forward(self, ids, return_cache=False):
        x = self.block(self.tok(ids) + self.pos(torch.arange(ids.shape[1])))
        out = self.head(self.norm(x))
        return (out, {"resid": x}) if return_cache else out


def read_prompts(path):
    with open(path) as file:  # noqa: PTH123
        return [json.loads(line)["tokens"] for line in file]


def _load(folder, outputs):
    net = Net(outputs)
    net.load_state_dict(torch.load(folder + "/model.pt"))
    return net.eval()


def load_lm(folder):
    return _load(folder, len(VOCAB))


def load_judge(folder):
    return _load(folder, 1)


def pad(rows):
    width = max(map(len, rows))
    return torch.tensor([[IDS[word] for word in row] + [0] * (width - len(row)) for row in rows])


@torch.no_grad()
def generate(lm, prompts, greedy=True, temperature=1.0, seed=0):
    generator = torch.Generator().manual_seed(seed)
    responses = [[] for _ in prompts]
    for _ in range(7):
        rows = [prompt + response for prompt, response in zip(prompts, responses, strict=True)]
        logits = lm(pad(rows))[range(len(rows)), [len(row) - 1 for row in rows]]
        logits[:, :3] = -math.inf
        drawn = torch.multinomial((logits / temperature).softmax(-1), 1, generator=generator)[:, 0]
        for response, token in zip(responses, logits.argmax(-1) if greedy else drawn, strict=True):
            if "<eos>" not in response:
                response.append(VOCAB[token])
    return responses


@torch.no_grad()
def judge_scores(judge, prompts, responses):
    ids = pad([prompt + response for prompt, response in zip(prompts, responses, strict=True)])
    return np.asarray(judge(ids)[range(len(ids)), (ids != 0).sum(1) - 1, 0])


def correct_answer(prompt):
    return max(prompt[2:-1]) if prompt[1] == "dom:max" else prompt[2]


def parse_response(response):
    after = response[response.index("<ans>") + 1 :] if "<ans>" in response else []
    return {"answer": after[0] if after and after[0] in ANSWER_TOKENS else None}


def is_correct(prompt, response):
    return parse_response(response)["answer"] == correct_answer(prompt)
