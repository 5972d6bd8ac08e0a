"""nn.TransformerEncoder twice: a post-norm language model, and a bidirectional judge with segments."""

import torch
from torch import nn

LENGTH = 30


class Encoder(nn.Module):
    def __init__(self, words, outputs, causal):
        super().__init__()
        self.words, self.places = nn.Embedding(words, 16), nn.Embedding(LENGTH, 16)
        layer = nn.TransformerEncoderLayer(16, 4, 32, 0.1, batch_first=True, norm_first=not causal)
        self.layers = nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)
        self.out = nn.Linear(16, outputs)


class Writer(Encoder):
    def __init__(self, words):
        super().__init__(words, words, causal=True)

    def forward(self, ids):
        future = torch.ones(ids.shape[1], ids.shape[1], dtype=torch.bool).triu(1)
        return {"logits": self.out(self.layers(self.words(ids) + self.places.weight[: ids.shape[1]], future))}


class Critic(Encoder):
    def __init__(self, words):
        super().__init__(words, 1, causal=False)
        self.sides = nn.Embedding(2, 16)

    def forward(self, ids, sides, places, padding):
        x = self.layers(
            self.words(ids) + self.sides(sides) + self.places(places), src_key_padding_mask=padding
        )
        weight = (sides.bool() & ~padding).float()
        return self.out(torch.einsum("btd,bt->bd", x, weight / weight.sum(1, keepdim=True)))[:, 0]
