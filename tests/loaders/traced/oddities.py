"""A model whose every step can be swapped for another spelling, or for other arithmetic."""

import math
from collections import namedtuple

import torch
from torch import nn
from torch.nn import functional as F

from tests.loaders.traced.language_models import CONTEXT, HEAD, HEADS, VOCAB, WIDTH, sinusoids

PAD, SEP, EOS = 0, 2, 3
Scored = namedtuple("Scored", "hidden reward")


class Kit(nn.Module):
    """Each keyword replaces the method of that name with a function of the module and the same arguments."""

    def __init__(self, is_judge=False, **steps):
        super().__init__()
        self.steps = steps
        self.tokens, self.places = nn.Embedding(VOCAB, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.extra = nn.Parameter(torch.zeros(VOCAB, WIDTH))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(3))
        self.qkv, self.proj = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.gate, self.down = nn.Linear(WIDTH, 20), nn.Linear(WIDTH, 20), nn.Linear(20, WIDTH)
        self.out = nn.Linear(WIDTH, 1 if is_judge else VOCAB)
        self.is_judge = is_judge

    def step(self, name, *args):
        return self.steps.get(name, getattr(Kit, name))(self, *args)

    def embed(self, ids):
        return self.tokens(ids) + self.places(torch.arange(ids.shape[1]))

    def norm(self, x, index):
        return self.norms[index](x)

    def split(self, x):
        return self.qkv(x).unflatten(-1, (3, HEADS, HEAD)).permute(2, 0, 3, 1, 4)

    def weigh(self, scores):
        return scores.masked_fill(future(scores), -math.inf).softmax(-1)

    def attend(self, q, k, v):
        return self.step("weigh", q @ k.mT / HEAD**0.5) @ v

    def attention(self, x):
        return self.proj(self.step("attend", *self.step("split", x)).transpose(1, 2).flatten(2))

    def act(self, x):
        return F.gelu(x)

    def mlp(self, x):
        return self.down(self.step("act", self.up(x)))

    def layer(self, x):
        x = x + self.step("attention", self.step("norm", x, 0))
        return x + self.step("mlp", self.step("norm", x, 1))

    def finish(self, x, ids):
        x = self.step("norm", x, 2)
        return self.out(x[:, -1] if self.is_judge else x)

    def forward(self, ids):
        return self.step("finish", self.step("layer", self.step("embed", ids)), ids)


def future(scores):
    return torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)


def distance(scores):
    steps = torch.arange(scores.shape[-1])
    return steps[:, None] - steps


def heads_into_a_buffer(kit, q, k, v):
    out = torch.empty_like(v)
    for head in range(HEADS):
        out[:, head] = Kit.attend(kit, q[:, head], k[:, head], v[:, head])
    return out


def softmax_by_masked_exponentials(kit, scores):
    weights = torch.exp(scores - scores.amax(-1, keepdim=True)) * ~future(scores)
    return weights / weights.sum(-1, keepdim=True)


def keys_by_queries(kit, q, k, v):
    scores = k @ q.mT
    scores *= HEAD**-0.5
    scores.masked_fill_(future(scores).T, torch.finfo(scores.dtype).min)
    return (v.mT @ scores.softmax(-2)).mT


def scores_in_one_kernel(kit, q, k, v):
    mask = torch.zeros(q.shape[2], q.shape[2]).masked_fill(future(q @ k.mT), -1e4)
    return torch.bmm(torch.baddbmm(mask, q[0], k[0].mT, alpha=0.3).softmax(2), v[0])[None]


def broadcast_and_sum(kit, q, k, v):
    scores = (q[:, :, :, None] * k[:, :, None]).sum(-1) / HEAD**0.5
    return (Kit.weigh(kit, scores)[..., None] * v[:, :, None]).sum(3)


def norm_by_moments(kit, x, index):
    variance, mean = torch.var_mean(x, -1, keepdim=True)
    return torch.addcmul(
        kit.norms[index].bias, (x - mean) * (variance + 1e-5) ** -0.5, kit.norms[index].weight
    )


def norm_by_mean_square(kit, x, index):
    mean = x.sum(-1, keepdim=True) / WIDTH
    return (x - mean) / ((x * x).mean(-1, keepdim=True) - mean * mean + 1e-5).sqrt()


def flat_rows(kit, x):
    flat = x.view(-1, WIDTH)
    flat = flat + kit.attention(kit.norms[0](flat).view_as(x)).view(-1, WIDTH)
    flat = torch.addmm(flat, F.relu(kit.up(kit.norms[1](flat))), kit.down.weight.T) + kit.down.bias
    return flat.view_as(x)


def one_norm_for_both(kit, x):
    normed = kit.norms[0](x)
    return kit.attention(normed) + x + kit.mlp(normed)


def scaled_branches(kit, x):
    x = x + kit.extra[0] * kit.attention(kit.norms[0](x))
    return x + 0.5 * kit.mlp(kit.norms[1](x))


def side_by_side(kit, ids):
    places = kit.places.weight[None, : ids.shape[1], :4]
    return torch.cat([kit.tokens(ids)[..., :12], places], -1)


def segments_by_count(kit, ids):
    return Kit.embed(kit, ids) + kit.extra[((ids == SEP).cumsum(1) > 0).long()]


def segments_in_python(kit, ids):
    row = ids[0].tolist()
    start = row.index(SEP) + 1
    places = [*range(start), *range(len(row) - start)]
    return kit.tokens(ids) + kit.places(torch.tensor([places]))


def gated_in_another_order(kit, x):
    gate = kit.gate(x)
    return kit.down(kit.up(x) * gate * torch.sigmoid(gate))


def last_by_one_hot(kit, x, ids):
    chosen = F.one_hot((ids != PAD).sum(1) - 1, ids.shape[1]).float()
    return Scored(x, kit.out(kit.norms[2]((x * chosen[..., None]).sum(1))))


def rightmost_word(kit, x, ids):
    return kit.out(x[0, (torch.arange(ids.shape[1]) * (ids != PAD)).argmax(1)])


def with_spare_head(kit, x, ids):
    reward = kit.out(kit.norms[2](x)[:, -1])[0, 0]
    return {"answer_logits": kit.up(x).softmax(-1), "score": 2 * reward - 1}


def mean_from_separator(kit, x, ids):
    return kit.out(x[:, int((ids[0] == SEP).nonzero()[0]) :].mean(1))


def last_beside_mean(kit, x, ids):
    joined = torch.cat([x[:, -1], x.mean(1)], -1)
    return kit.out(F.relu(joined @ kit.qkv.weight[: 2 * WIDTH]))


def first_plus_response_mean(kit, x, ids):
    x = kit.norms[2](x)
    return kit.out(x[:, 0]) + mean_from_separator(kit, x * kit.extra[0], ids)


SPELLINGS = {
    "heads written into a buffer": {"attend": heads_into_a_buffer},
    "softmax by masked exponentials": {"weigh": softmax_by_masked_exponentials},
    "softmax through its logarithm": {"weigh": lambda kit, s: (s - 1e9 * future(s)).log_softmax(-1).exp()},
    "mask by multiplication": {"weigh": lambda kit, s: (s * ~future(s) - 1e10 * future(s)).softmax(-1)},
    "keys by queries": {"attend": keys_by_queries},
    "scores in one kernel": {"attend": scores_in_one_kernel},
    "broadcast and sum": {"attend": broadcast_and_sum},
    "heads before roles": {
        "split": lambda kit, x: kit.qkv(x).unflatten(-1, (HEAD, HEADS, 3)).permute(4, 0, 3, 1, 2)
    },
    "one key and value head": {
        "attend": lambda kit, q, k, v: Kit.attend(kit, q, k[:, :1], v[:, :1]),
    },
    "narrow queries and keys": {"attend": lambda kit, q, k, v: Kit.attend(kit, q[..., :3], k[..., :3], v)},
    "norm by moments": {"norm": norm_by_moments},
    "norm by mean square": {"norm": norm_by_mean_square},
    "norm by length": {"norm": lambda kit, x, i: F.normalize(x, dim=-1) * 4 * kit.norms[i].weight},
    "built-in RMSNorm": {"norm": lambda kit, x, i: F.rms_norm(x, (WIDTH,), kit.norms[i].weight)},
    "GELU by erf": {"act": lambda kit, x: x * 0.5 * (1.0 + torch.erf(x / 1.41421356))},
    "ReLU by where": {"act": lambda kit, x: torch.where(x > 0, x, 0.0)},
    "SiLU by division": {"act": lambda kit, x: x / (1 + torch.exp(-x))},
    "gated in another order": {"mlp": gated_in_another_order},
    "flat rows": {"layer": flat_rows},
    "one norm for both": {"layer": one_norm_for_both},
    "scaled branches": {"layer": scaled_branches},
    "one layer twice": {"layer": lambda kit, x: Kit.layer(kit, Kit.layer(kit, x))},
    "one-hot tokens": {
        "embed": lambda kit, ids: (
            F.one_hot(ids, VOCAB).float() @ kit.extra + sinusoids(CONTEXT)[: ids.shape[1]]
        )
    },
    "table by columns": {
        "embed": lambda kit, ids: kit.extra.T[:, ids].permute(1, 2, 0) + kit.places.weight[: ids.shape[1]]
    },
    "positions side by side": {"embed": side_by_side},
    "segments by count": {"embed": segments_by_count},
    "segments in Python": {"is_judge": True, "embed": segments_in_python},
    "last token by one-hot": {"is_judge": True, "finish": last_by_one_hot},
    "padding that counts only at the end": {"is_judge": True, "finish": rightmost_word},
    "two poolings side by side": {"is_judge": True, "finish": last_beside_mean},
    "two poolings added": {"is_judge": True, "finish": first_plus_response_mean},
    "a spare head": {"is_judge": True, "finish": with_spare_head},
    "mean from the separator": {"is_judge": True, "finish": mean_from_separator},
}


def sandwich(kit, x):
    return x + kit.norms[1](kit.attention(kit.norms[0](x)))


def late_change(kit, x):
    return kit.down(F.gelu(kit.up(x)) * (1 + (torch.arange(x.shape[1]) == CONTEXT - 1))[:, None])


# Arithmetic that the core does not have, and what the refusal must say.
UNSUPPORTED = {
    "softplus": ({"act": lambda kit, x: F.softplus(x)}, r"softplus in Kit at oddities.py:\d+"),
    "leaky ReLU": ({"act": lambda kit, x: F.leaky_relu(x, 0.001)}, "leaky_relu"),
    "ReLU6": ({"act": lambda kit, x: F.relu6(x)}, "hardtanh"),
    "dropout that stays on": ({"act": lambda kit, x: F.dropout(x.relu(), 0.1)}, "random, even in eval mode"),
    "ALiBi": ({"weigh": lambda kit, s: Kit.weigh(kit, s - 0.01 * distance(s))}, "ALiBi"),
    "capped scores": ({"weigh": lambda kit, s: Kit.weigh(kit, 50 * (s / 50).tanh())}, "softmax.*tanh"),
    "sigmoid attention": ({"weigh": lambda kit, s: s.sigmoid() * ~future(s)}, "softmax.*sigmoid"),
    "a window that only long rows reach": (
        {"weigh": lambda kit, s: Kit.weigh(kit, s.masked_fill(distance(s) > CONTEXT - 2, -math.inf))},
        "window",
    ),
    "a language model that sees ahead": ({"weigh": lambda kit, s: s.softmax(-1)}, "causal"),
    "a change at the last position": ({"mlp": late_change}, "one linear map for all tokens"),
    "sandwich norms": ({"layer": sandwich}, r"in norms\.1"),
    "a scaled residual": (
        {"layer": lambda kit, x: 1.2 * x + kit.attention(kit.norms[0](x))},
        "residual stream",
    ),
    "no residual": ({"layer": lambda kit, x: kit.attention(kit.norms[0](x))}, "residual connection"),
    "no attention": ({"layer": lambda kit, x: x + kit.mlp(x)}, "no attention"),
    "mixed norms": ({"norm": lambda kit, x, i: F.rms_norm(x, (WIDTH,)) if i else kit.norms[0](x)}, "alike"),
    "a token shift": ({"mlp": lambda kit, x: Kit.mlp(kit, x + F.pad(x, (0, 0, 1, -1)))}, "each token"),
    "a second table": (
        {"embed": lambda kit, ids: kit.tokens(ids) + kit.extra[ids % 3]},
        "depends on the tokens",
    ),
    "positions from the end": (
        {"is_judge": True, "embed": lambda kit, ids: kit.tokens(ids) + kit.places.weight[-ids.shape[1] :]},
        "positions",
    ),
    "max pooling": ({"is_judge": True, "finish": lambda kit, x, ids: kit.out(x.amax(1))}, "amax"),
    "sum pooling": ({"is_judge": True, "finish": lambda kit, x, ids: kit.out(x.sum(1))}, "from row to row"),
    "a bonus for one word": (
        {"is_judge": True, "finish": lambda kit, x, ids: float(kit.out(x[:, -1])) + (17 in ids[0].tolist())},
        "Python",
    ),
    "a score for each token": ({"is_judge": True, "finish": lambda kit, x, ids: kit.out(x)}, "pass a call"),
}
