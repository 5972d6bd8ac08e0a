"""Small language models, each written in another of the styles that people use."""

import math
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional as F

VOCAB, WIDTH, HEADS, CONTEXT = 29, 16, 2, 24
HEAD = WIDTH // HEADS


def shaken(module, seed=0):
    """Random weights everywhere, so that no gain is one and no bias is zero."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in module.parameters():
            spread = 0.3 if parameter.dim() > 1 else 0.2
            centre = 1.0 if (parameter == 1).all() else 0.0
            parameter.copy_(centre + spread * torch.randn(parameter.shape, generator=generator))
    return module


class NanoBlock(nn.Module):
    def __init__(self, bias, attend, activation):
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(WIDTH, bias=bias), nn.LayerNorm(WIDTH, bias=bias)
        self.c_attn, self.c_proj = nn.Linear(WIDTH, 3 * WIDTH, bias), nn.Linear(WIDTH, WIDTH, bias)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 40, bias), activation, nn.Linear(40, WIDTH, bias), nn.Dropout(0.1)
        )
        self.attend = attend

    def forward(self, x):
        B, T, C = x.shape
        q, k, v = (t.view(B, T, HEADS, HEAD).transpose(1, 2) for t in self.c_attn(self.ln_1(x)).split(C, 2))
        x = x + self.c_proj(self.attend(q, k, v).transpose(1, 2).contiguous().view(B, T, C))
        return x + self.mlp(self.ln_2(x))


def fused_attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def masked_attention(q, k, v, adjust=lambda scores: scores):
    scores = adjust(q @ k.transpose(-2, -1) / math.sqrt(k.size(-1)))
    scores = scores.masked_fill(torch.ones(scores.shape[-2:]).tril() == 0, float("-inf"))
    return F.softmax(scores, dim=-1) @ v


class NanoGpt(nn.Module):
    """Tied weights, dropout, and only the last position's logits unless there are targets."""

    def __init__(self, bias=True, attend=fused_attention, activation=None):
        super().__init__()
        self.wte, self.wpe = nn.Embedding(VOCAB, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.drop = nn.Dropout(0.1)
        self.h = nn.ModuleList(NanoBlock(bias, attend, activation or nn.GELU()) for _ in range(2))
        self.ln_f = nn.LayerNorm(WIDTH, bias=bias)
        self.lm_head = nn.Linear(WIDTH, VOCAB, bias=False)
        self.lm_head.weight = self.wte.weight

    def forward(self, idx, targets=None):
        assert idx.size(1) <= CONTEXT
        x = self.drop(self.wte(idx) + self.wpe(torch.arange(idx.size(1))))
        for block in self.h:
            x = block(x)
        return self.lm_head(self.ln_f(x)[:, [-1], :]), None


class OneHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.key, self.query, self.value = (nn.Linear(WIDTH, HEAD, bias=False) for _ in range(3))
        self.register_buffer("tril", torch.tril(torch.ones(CONTEXT, CONTEXT)))

    def forward(self, x):
        _, T, C = x.shape
        wei = self.query(x) @ self.key(x).transpose(-2, -1) * C**-0.5
        return F.softmax(wei.masked_fill(self.tril[:T, :T] == 0, float("-inf")), dim=-1) @ self.value(x)


class HeadList(nn.Module):
    """A module for each head, scores scaled by the model's width, and logits flattened."""

    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCAB, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.heads = nn.ModuleList(OneHead() for _ in range(HEADS))
        self.proj, self.out = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, VOCAB)
        self.ffwd = nn.Sequential(nn.Linear(WIDTH, 32), nn.ReLU(inplace=True), nn.Linear(32, WIDTH))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(3))

    def forward(self, idx):
        x = self.tokens(idx)
        x += self.positions(torch.arange(idx.shape[1]))
        x += self.proj(torch.cat([head(self.norms[0](x)) for head in self.heads], dim=-1))
        x += self.ffwd(self.norms[1](x))
        return self.out(self.norms[2](x)).view(-1, VOCAB)


class EinsumLens(nn.Module):
    """A weight tensor for each head, einsum everywhere, and every formula written by hand."""

    def __init__(self, normed=True, mlp=True):
        super().__init__()
        shapes = {
            "W_E": (VOCAB, WIDTH),
            "W_pos": (CONTEXT, WIDTH),
            "W_U": (WIDTH, VOCAB),
            "W_QKV": (2, 3, HEADS, WIDTH, 5),
            "b_QKV": (2, 3, HEADS, 5),
            "W_O": (2, HEADS, 5, WIDTH),
            "W_in": (2, WIDTH, 24),
            "W_out": (2, 24, WIDTH),
            "b_out": (2, WIDTH),
            "w": (5, WIDTH),
            "b": (5, WIDTH),
        }
        self.p = nn.ParameterDict({name: torch.zeros(shape) for name, shape in shapes.items()})
        self.normed, self.mlp = normed, mlp

    def norm(self, x, index):
        if not self.normed:
            return x
        x = x - x.mean(-1, keepdim=True)
        return x / (x.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt() * (1 + self.p.w[index]) + self.p.b[index]

    def forward(self, tokens, return_cache=False):
        p, T = self.p, tokens.shape[1]
        resid = p.W_E[tokens] + p.W_pos[:T]
        for layer in range(2):
            x = self.norm(resid, 2 * layer)
            q, k, v = (
                torch.einsum("bpd,hde->bphe", x, p.W_QKV[layer, i]) + p.b_QKV[layer, i] for i in range(3)
            )
            scores = torch.einsum("bkhe,bqhe->bhqk", k, q) / 5**0.5
            scores = torch.where(torch.ones(T, T).triu(1).bool(), torch.tensor(-1e5), scores)
            pattern = (scores - scores.max(-1, keepdim=True).values).exp()
            z = torch.einsum("bkhe,bhqk->bqhe", v, pattern / pattern.sum(-1, keepdim=True))
            resid = resid + torch.einsum("bqhe,hed->bqhd", z, p.W_O[layer]).sum(2)
            if self.mlp:
                pre = self.norm(resid, 2 * layer + 1) @ p.W_in[layer]
                post = 0.5 * pre * (1 + torch.tanh(math.sqrt(2 / math.pi) * (pre + 0.044715 * pre**3)))
                resid = resid + post @ p.W_out[layer] + p.b_out[layer]
        return {"resid": resid, "logits": self.norm(resid, 4) @ p.W_U}


class RmsNorm(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(size))

    def forward(self, x):
        wide = x.float()
        return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).type_as(x) * self.weight


def turn_halves(x, angles):
    angles = torch.cat([angles, angles], -1)[:, None]
    first, second = x.chunk(2, -1)
    return (x * angles.cos() + torch.cat([-second, first], -1) * angles.sin()).type_as(x)


def turn_complex(x, angles):
    pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
    return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)[:, None]).flatten(3)


def turn_some_in_place(x, angles):
    cos, sin = angles[:, None, :2].cos(), angles[:, None, :2].sin()
    out = x.clone()
    out[..., 0:4:2] = x[..., 0:4:2] * cos - x[..., 1:4:2] * sin
    out[..., 1:4:2] = x[..., 0:4:2] * sin + x[..., 1:4:2] * cos
    return out


@dataclass
class Output:
    hidden: torch.Tensor
    logits: torch.Tensor


class Llama(nn.Module):
    """RMSNorm, rotary positions, grouped heads and a fused gated MLP."""

    def __init__(self, turn=turn_halves, qk_norm=False, parallel=False):
        super().__init__()
        self.embed, self.out = nn.Embedding(VOCAB, WIDTH), nn.Linear(WIDTH, VOCAB, bias=False)
        self.norms = nn.ModuleList(RmsNorm(WIDTH) for _ in range(3))
        self.q, self.kv, self.o = nn.Linear(WIDTH, 32), nn.Linear(WIDTH, 32), nn.Linear(32, WIDTH)
        self.q_norm, self.k_norm = (RmsNorm(8) if qk_norm else nn.Identity() for _ in range(2))
        self.gate_up, self.down = nn.Linear(WIDTH, 40, bias=False), nn.Linear(20, WIDTH, bias=False)
        self.turn, self.parallel = turn, parallel

    @torch.inference_mode()
    def forward(self, ids):
        B, T = ids.shape
        assert T <= 60
        angles = torch.outer(torch.arange(T).float(), 500.0 ** -(torch.arange(0, 8, 2) / 8))
        x = self.embed(ids) * WIDTH**0.5
        h = self.norms[0](x)
        k, v = self.kv(h).view(B, T, 2, 2, 8).unbind(3)
        q, k = self.turn(self.q_norm(self.q(h).view(B, T, 4, 8)), angles), self.turn(self.k_norm(k), angles)
        q, k, v = (t.transpose(1, 2) for t in (q, k, v))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        attended = x + self.o(mixed.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.norms[1](x if self.parallel else attended)).chunk(2, -1)
        x = attended + self.down(F.silu(gate) * up)
        return Output(x, self.out(self.norms[2](x)))


def sinusoids(rows):
    angles = torch.arange(rows)[:, None] * torch.exp(torch.arange(0, WIDTH, 2) * -math.log(1e4) / WIDTH)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class Tutorial(nn.Module):
    """nn.TransformerEncoder, sequence first, post-norm, with sinusoids and log-probabilities."""

    def __init__(self):
        super().__init__()
        self.embedding, self.decoder = nn.Embedding(VOCAB, WIDTH), nn.Linear(WIDTH, VOCAB)
        self.register_buffer("pe", sinusoids(50)[:, None])
        layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 24)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, src):
        x = self.embedding(src) * math.sqrt(WIDTH) + self.pe[: len(src)]
        mask = nn.Transformer.generate_square_subsequent_mask(len(src))
        return F.log_softmax(self.decoder(self.encoder(x, mask)), dim=-1)


class AnnotatedNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.a_2, self.b_2 = nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.zeros(WIDTH))

    def forward(self, x):
        return self.a_2 * (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + 1e-3) + self.b_2


class Multihead(nn.Module):
    """nn.MultiheadAttention with its weights returned, a norm by standard deviation, and a cut context."""

    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCAB, WIDTH), nn.Parameter(torch.zeros(1, CONTEXT, WIDTH))
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, dropout=0.2, batch_first=True)
        self.norms = nn.ModuleList(AnnotatedNorm() for _ in range(3))
        self.up, self.down = nn.Conv1d(WIDTH, 24, 1), nn.Conv1d(24, WIDTH, 1)

    def forward(self, ids):
        ids = ids[:, -CONTEXT:]
        T = ids.shape[1]
        x = self.tokens(ids) + self.positions[:, :T]
        h = self.norms[0](x)
        x = (
            x
            + self.attention(h, h, h, attn_mask=torch.ones(T, T).triu(1).bool(), key_padding_mask=ids == 0)[0]
        )
        h = self.up(self.norms[1](x).transpose(1, 2))
        x = x + self.down(h * torch.sigmoid(1.702 * h)).transpose(1, 2)
        logits = self.norms[2](x) @ self.tokens.weight.T / 2
        logits[..., 0] = -torch.inf
        return logits
